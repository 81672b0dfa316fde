// Package lockfile is outfit.lock: the versions and digests that a project is pinned to.
package lockfile

import (
	"bytes"
	_ "crypto/sha256" // go-digest only knows the hashes that are linked in
	_ "crypto/sha512"
	"encoding/json"
	"fmt"
	"regexp"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/module/resolver"
	"github.com/outfit/outfit/internal/oci"
)

// Version is the lock format that this build writes and reads.
const Version = 1

// The repositories that every project has. No other can have such a name.
const (
	LocalRepository   = "./modules"
	BuiltinRepository = "(built in)"
)

var commitPattern = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

// Lock is the file. Fields stand in alphabetical order, so that keys are sorted.
type Lock struct {
	// Components has the hashes of Kubernetes' official programs, by URL.
	Components map[string]digest.Digest `json:"components,omitempty"`
	Images     map[string]Image         `json:"images"`
	Version    int                      `json:"lock" doc:"required"`
	Modules    map[string]Module        `json:"modules"`
	// Overruled are the requirements that a conflict strategy set aside.
	Overruled []Overrule `json:"overruled,omitempty"`
}

// Validate refuses what was damaged by an edit or a merge.
func (l *Lock) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	for url, hash := range l.Components {
		checkDigest(hash, n.Get("components"), url, faults)
	}
}

// Overrule is a requirement that was set aside, and the strategy that did it.
type Overrule struct {
	resolver.Overrule
	Strategy resolver.ConflictStrategy `json:"strategy" doc:"required"`
}

// Image pins a reference to a digest, or a composed image's inputs to theirs. A built image has a digest and inputs.
type Image struct {
	Build  *Build        `json:"build,omitempty"`
	Digest digest.Digest `json:"digest,omitempty"`
	From   string        `json:"from,omitempty"`
	// Inputs are by reference or URL. The project's own images and local files aren't among them.
	Inputs map[string]digest.Digest `json:"inputs,omitempty"`
}

// Validate refuses what was damaged by an edit or a merge.
func (i *Image) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	for _, key := range []string{"digest", "from"} {
		if n.Has("build") {
			checkBuilt(n, key, faults)
		} else if !n.Has(key) && !n.Has("inputs") {
			faults.Addf(n.At, "%q is required", key)
		} else if n.Has(key) && n.Has("inputs") {
			faults.Addf(n.Where(key), "%q doesn't go with inputs", key)
		}
	}
	checkDigest(i.Digest, n, "digest", faults)
	for input, id := range i.Inputs {
		checkDigest(id, n.Get("inputs"), input, faults)
	}
}

// checkBuilt wants a digest, and no from.
func checkBuilt(n *yamldoc.Node, key string, faults *yamldoc.Faults) {
	if key == "digest" && !n.Has(key) {
		faults.Addf(n.At, "%q is required", key)
	} else if key == "from" && n.Has(key) {
		faults.Addf(n.Where(key), "%q doesn't go with build", key)
	}
}

// Build is what an image was built from, and for.
type Build struct {
	// Hash covers the Dockerfile, its arguments and images, the platforms and the context.
	Hash      digest.Digest `json:"hash" doc:"required"`
	Platforms []string      `json:"platforms" doc:"required"`
}

// Validate refuses what was damaged by an edit or a merge.
func (b *Build) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	checkDigest(b.Hash, n, "hash", faults)
	for _, platform := range b.Platforms {
		if err := new(oci.Platform).UnmarshalText([]byte(platform)); err != nil {
			faults.Addf(n.Where("platforms"), "%v", err)
		}
	}
}

// BuiltFor returns the platforms of a built image, and none of any other.
func (i Image) BuiltFor() []oci.Platform {
	if i.Build == nil {
		return nil
	}
	platforms := make([]oci.Platform, len(i.Build.Platforms))
	for n, written := range i.Build.Platforms {
		_ = platforms[n].UnmarshalText([]byte(written)) // Validate has checked it
	}
	return platforms
}

func checkDigest(id digest.Digest, n *yamldoc.Node, key string, faults *yamldoc.Faults) {
	if n.Get(key) != nil && id.Validate() != nil {
		faults.Addf(n.Where(key), "%q is not a digest", id)
	}
}

// Module pins a module's version.
type Module struct {
	// Commit is what Ref was at.
	Commit string `json:"commit,omitempty"`
	// Dependencies has the module's own constraints.
	Dependencies map[string]string `json:"dependencies"`
	// Digest is that of the content. A module in a local folder has none, nor have overlay and firewall.
	Digest digest.Digest `json:"digest,omitempty"`
	// Implied means that the project doesn't name it, and a module's `requires` installs it.
	Implied bool `json:"implied,omitempty"`
	// PassedOver are the servers of a higher priority, which didn't have the module.
	PassedOver []string `json:"passed_over,omitempty"`
	// Ref is the git branch, or the repository's `version`, that the module was read at.
	Ref        string          `json:"ref,omitempty"`
	Repository string          `json:"repository"`
	Version    version.Version `json:"version" doc:"required"`
}

// Validate refuses what was damaged by an edit or a merge.
func (m *Module) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	checkDigest(m.Digest, n, "digest", faults)
	if n.Has("commit") && !commitPattern.MatchString(m.Commit) {
		faults.Addf(n.Where("commit"), "%q is not a git commit", m.Commit)
	}
}

// Update says which pins to look up again although they still fit.
type Update struct {
	All bool
	// Names are images, or modules with all their images.
	Names []string
}

// New returns an empty lock.
func New() Lock {
	return Lock{Images: map[string]Image{}, Version: Version, Modules: map[string]Module{}}
}

// Parse reads a lock. A newer format is refused before any other key is read.
func Parse(file string, data []byte) (Lock, error) {
	var faults yamldoc.Faults
	l := New()
	root := yamldoc.Parse(file, data, &faults)
	switch {
	case root == nil:
	case root.Has("lock") && root.Get("lock").Text != fmt.Sprint(Version):
		faults.Addf(root.Where("lock"), "the lock has format %s, and this Outfit reads %d; upgrade Outfit",
			root.Get("lock").Text, Version)
	default:
		yamldoc.Decode(&yamldoc.Decoder{Faults: &faults}, root, &l)
	}
	return l, faults.Err()
}

// Encode returns the file's content: indented, with sorted keys.
func (l Lock) Encode() ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(l)
	return out.Bytes(), err
}
