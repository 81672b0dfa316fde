// Package repository reads and writes the repositories that modules come from: an OCI registry,
// a git server, a web server with an index, and a local folder.
package repository

import (
	"context"
	"errors"
	"io"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/oci/registry"
	"github.com/outfit/outfit/internal/project/spec"
)

// The failures that callers act on.
var (
	// ErrUnknown means that the repository answered, and has no module of that name.
	ErrUnknown = errors.New("there is no such module")
	// ErrUnlisted means that the server has no way to list its modules.
	ErrUnlisted = errors.New("it can't list its modules")
)

// Remote is a repository on a server. It contacts nothing, and reads no credential, until
// it is asked something. It is safe for concurrent use, and its errors hold no credential.
// Callers say which repository and module an error is about.
type Remote interface {
	// Releases returns each version once. A module that has none isn't ErrUnknown.
	Releases(ctx context.Context, name spec.Name) ([]Release, error)
	// Summary is false if it can't be had without fetching the archive.
	Summary(ctx context.Context, name spec.Name, release Release) (spec.Summary, bool, error)
	// Fetch returns the archive, a tar that may be gzipped. The last Read fails if it isn't
	// what the repository said that it would be.
	Fetch(ctx context.Context, name spec.Name, release Release) (io.ReadCloser, error)
	// Names returns what may be modules.
	Names(ctx context.Context) ([]spec.Name, error)
}

// Release is a version in a repository.
type Release struct {
	Version version.Version `json:"version"`
	// Tag is how the repository spells the version. It is empty in a release from the lock.
	Tag string `json:"tag,omitempty"`
	// Commit is set if the version is what a git branch or `version` holds, and is what is fetched.
	Commit string `json:"commit,omitempty"`
}

// Package is a module that is ready to publish.
type Package struct {
	Summary spec.Summary
	// Archive is what pack.Pack wrote, and Digest what it returned.
	Archive []byte
	Digest  digest.Digest
}

// Destination is a repository that can be published to.
type Destination interface {
	// Publish adds a version. If that is there already, however it is spelled, it changes
	// nothing and returns the digest of the content that is there.
	Publish(ctx context.Context, p Package) (existing digest.Digest, err error)
}

// Options are what all of a project's repositories share.
type Options struct {
	// Path makes a path in outfit.yaml absolute.
	Path func(spec.LocalPath) string
	// Hosts are the project's `registries`, whose ca_file holds for any kind of server.
	Hosts map[string]registry.Settings
	// SSHConfig is the project's ssh_config, if it has one.
	SSHConfig string
	Getenv    func(string) string
	Progress  progress.Reporter
}
