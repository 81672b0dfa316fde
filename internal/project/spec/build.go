package spec

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strings"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project/placeholder"
)

var (
	// buildNamePattern leaves out what a builder's flags would read as a separator, or as another flag.
	buildNamePattern = regexp.MustCompile(`^\w[\w.-]*$`)
	remoteContext    = regexp.MustCompile(`^(\w+://|git@)`)
)

// Build says how an image is built from a Dockerfile.
type Build struct {
	Source  *yamldoc.Node `doc:"source"`
	Context LocalPath     `json:"context"`
	// Dockerfile starts in Context.
	Dockerfile LocalPath                 `json:"dockerfile"`
	Target     BuildName                 `json:"target"`
	Args       map[BuildName]BuildArg    `json:"args"`
	Secrets    map[BuildName]BuildSecret `json:"secrets"`
}

// Decode reads the short form, a context, or the long one.
func (b *Build) Decode(d *yamldoc.Decoder, n *yamldoc.Node) {
	if n.Kind == yamldoc.Text {
		n = &yamldoc.Node{Kind: yamldoc.Map, At: n.At, Pairs: []yamldoc.Pair{{Key: "context", At: n.At, Value: n}}}
	}
	b.Context = "."
	yamldoc.DecodeFields(d, n, b)
}

// Validate refuses what the lock couldn't pin.
func (b *Build) Validate(_ *yamldoc.Node, faults *yamldoc.Faults) {
	if remoteContext.MatchString(string(b.Context)) {
		faults.Addf(b.Source.Where("context"), "a context is a folder on this machine; check the repository out, and name that folder")
	}
	if _, stated := b.Args["BUILDKIT_SYNTAX"]; stated {
		faults.Addf(b.Source.Where("args"), "BUILDKIT_SYNTAX names an image that the lock can't pin; write `# syntax=` in the Dockerfile")
	}
}

// refuseOutsidePaths is for a shared module, whose Dockerfile may read nothing of its user's.
func (b *Build) refuseOutsidePaths(faults *yamldoc.Faults) {
	context := string(b.Context)
	dockerfile := string(b.Dockerfile)
	if isOutside(context) {
		faults.Addf(b.Source.Where("context"), "%q reaches outside its module", context)
	} else if path.IsAbs(dockerfile) || strings.HasPrefix(dockerfile, "~") || isOutside(path.Join(context, dockerfile)) {
		faults.Addf(b.Source.Where("dockerfile"), "%q reaches outside its module", dockerfile)
	}
	if len(b.Secrets) > 0 {
		faults.Addf(b.Source.Where("secrets"),
			"a shared module can't have build secrets, which would come from the files and environment of whoever uses it")
	}
}

// isOutside reports whether a path as written leaves the folder that it starts in.
func isOutside(written string) bool {
	return !fs.ValidPath(path.Clean(written)) || strings.HasPrefix(written, "~")
}

// BuildName is the name of a stage, a build argument, a build secret or a variable.
type BuildName string

// UnmarshalText validates the name.
func (n *BuildName) UnmarshalText(text []byte) error {
	if !buildNamePattern.Match(text) {
		return fmt.Errorf("the name %q must be letters, digits, _ . and -, and start with neither . nor -", text)
	}
	*n = BuildName(text)
	return nil
}

// BuildArg is the value of a build argument.
type BuildArg string

// UnmarshalText refuses placeholders.
func (a *BuildArg) UnmarshalText(text []byte) error {
	literal, err := placeholder.Fill(string(text), func(ref placeholder.Ref) (string, error) {
		return "", fmt.Errorf("%s can't be filled in a build, because the image is built once for all nodes", ref)
	})
	*a = BuildArg(literal)
	return err
}

// BuildSecret says where the value of a `RUN --mount=type=secret` comes from.
type BuildSecret struct {
	Env  BuildName `json:"env"`
	File LocalPath `json:"file"`
}

// Validate checks that there is one source.
func (s *BuildSecret) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	if n.Has("env") == n.Has("file") {
		faults.Addf(n.At, "a build secret needs exactly one of env and file")
	}
}
