// Package stage is one piece of the operator's work on a digest, as plain values: what
// `outfit stage` is given, and what it reports.
package stage

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/oci"
)

// Kind is a stage.
type Kind string

// The stages.
const (
	Prepare   Kind = "prepare"
	Promotion Kind = "promotion"
	Cleanup   Kind = "cleanup"
)

// Kinds returns the stages in their order.
func Kinds() []Kind { return []Kind{Prepare, Promotion, Cleanup} }

// Subject is one digest of a MirroredImage.
type Subject struct {
	// Registry is the gate's, with any path.
	Registry, Namespace, Name string
	// Upstream has its registry. Only Prepare contacts it.
	Upstream string
	Digest   digest.Digest
	Tag      string
}

// Candidates returns the repository that the digest is copied to.
func (s Subject) Candidates() string { return s.Registry + "/candidates/" + s.Namespace + "/" + s.Name }

// Mirror returns the repository that the digest is served from.
func (s Subject) Mirror() string { return s.Registry + "/mirror/" + s.Namespace + "/" + s.Name }

// Task is a stage for a subject.
type Task struct {
	Kind Kind
	Subject
}

// Parameter is a flag of `outfit stage`, and a parameter of its WorkflowTemplate.
type Parameter struct{ Name, Value string }

// Parameters returns all that a task is given.
func (t Task) Parameters() []Parameter {
	id := Parameter{"digest", t.Digest.String()}
	switch t.Kind {
	case Prepare:
		return []Parameter{id, {"tag", t.Tag}, {"source-repository", t.Upstream}, {"target-repository", t.Candidates()}}
	case Promotion:
		return []Parameter{id, {"tag", t.Tag}, {"source-repository", t.Candidates()}, {"target-repository", t.Mirror()}}
	default:
		return []Parameter{id, {"candidate-repository", t.Candidates()}, {"mirror-repository", t.Mirror()}}
	}
}

var candidatesPattern = regexp.MustCompile(`^(.+)/candidates/([^/]+)/([^/]+)$`)

// candidatesFlag names the parameter in which each stage is given the candidates' repository.
var candidatesFlag = map[Kind]string{Prepare: "target-repository", Promotion: "source-repository", Cleanup: "candidate-repository"}

// ParseTask is the reverse of Parameters. It refuses repositories that aren't one object's own.
func ParseTask(kind Kind, given map[string]string) (Task, error) {
	t := Task{kind, Subject{Digest: digest.Digest(given["digest"]), Tag: given["tag"]}}
	if err := t.Digest.Validate(); err != nil {
		return t, fmt.Errorf("--digest: %q is not a digest", t.Digest)
	}
	if t.Tag != "" && !oci.ValidTag(t.Tag) {
		return t, fmt.Errorf("--tag: %q is not a tag", t.Tag)
	}
	flag := candidatesFlag[kind]
	parts := candidatesPattern.FindStringSubmatch(given[flag])
	if named, err := reference.ParseNamed(given[flag]); err != nil || parts == nil || !reference.IsNameOnly(named) {
		return t, fmt.Errorf("--%s: %q is not REGISTRY/candidates/NAMESPACE/NAME", flag, given[flag])
	}
	t.Registry = parts[1]
	t.Namespace = parts[2]
	t.Name = parts[3]
	if kind == Prepare {
		var err error
		t.Upstream, err = Repository(given["source-repository"])
		if err != nil {
			return t, fmt.Errorf("--source-repository: %w", err)
		}
		return t, nil
	}
	for _, p := range t.Parameters() {
		if given[p.Name] != p.Value {
			return t, fmt.Errorf("--%s must be %s, which goes with --%s", p.Name, p.Value, flag)
		}
	}
	return t, nil
}

// Repository returns an upstream with Docker's defaults filled in.
func Repository(written string) (string, error) {
	named, err := reference.ParseNormalizedNamed(written)
	if err != nil || !reference.IsNameOnly(named) {
		return "", fmt.Errorf("%q is not a repository such as docker.io/library/nginx", written)
	}
	return named.Name(), nil
}

// NamePart returns an object's name as it fits into that of a Job, which is one DNS label.
func NamePart(name string) string {
	return strings.TrimRight(strings.ReplaceAll(fmt.Sprintf("%.30s", name), ".", "-"), "-")
}
