// Package bundle takes all that a project needs to a site that can reach no upstream, in one
// verified file.
package bundle

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/lockfile"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/scan/advisory"
)

const (
	// wholeFormat is that of a bundle whose images all have every platform.
	wholeFormat = 1
	// partialFormat keeps out programs that would look for the platforms that stayed behind.
	partialFormat = 2
)

func formatFor(images []gate.Exported) int {
	if slices.ContainsFunc(images, func(image gate.Exported) bool { return len(image.Omitted) > 0 }) {
		return partialFormat
	}
	return wholeFormat
}

// manifest describes the whole project, even in a bundle that carries only a part of it. It
// names everything by digest, so its own digest stands for the bundle.
type manifest struct {
	Format   int       `json:"bundle"`
	Project  spec.Name `json:"project"`
	Exported time.Time `json:"exported"`
	// Since is the bundle that has what this one leaves out.
	Since digest.Digest `json:"since,omitempty"`

	Lock string `json:"lock"`
	// Files are by their path from the project's folder.
	Files map[string]file `json:"files"`
	// Modules are the archives of those from servers, by the digest of their content.
	Modules    map[digest.Digest]digest.Digest `json:"modules"`
	Images     []gate.Exported                 `json:"images"`
	ImageBlobs map[digest.Digest]int64         `json:"image_blobs"`
	Advisories []advisory.Exported             `json:"advisories"`
	// Contents are the blobs that follow the manifest, and their sizes.
	Contents map[digest.Digest]int64 `json:"contents"`

	digest digest.Digest
	lock   lockfile.Lock
}

// file is a regular one, a link, or with neither Digest nor Link a folder.
type file struct {
	Mode   resource.Mode `json:"mode,omitempty"`
	Digest digest.Digest `json:"digest,omitempty"`
	Link   string        `json:"link,omitempty"`
	// Tree marks a folder that travels with all that it holds, not just on the way to something.
	Tree bool `json:"tree,omitempty"`
}

func (f file) isFolder() bool { return f.Digest == "" && f.Link == "" }

// Summary is what a command says of a bundle.
type Summary struct {
	Digest     digest.Digest `json:"digest"`
	Since      digest.Digest `json:"since,omitempty"`
	Project    spec.Name     `json:"project"`
	Exported   time.Time     `json:"exported"`
	Modules    []string      `json:"modules"`
	Advisories []string      `json:"advisories"`
}

func (m *manifest) summary() Summary {
	s := Summary{
		Digest:     m.digest,
		Since:      m.Since,
		Project:    m.Project,
		Exported:   m.Exported,
		Modules:    append([]string{}, slices.Sorted(maps.Keys(m.lock.Modules))...),
		Advisories: []string{},
	}
	for _, carried := range m.Advisories {
		s.Advisories = append(s.Advisories, carried.Shown)
	}
	return s
}

func parseManifest(data []byte) (*manifest, error) {
	m := &manifest{digest: digest.FromBytes(data)}
	err := json.Unmarshal(data, m)
	if m.Format > partialFormat {
		return nil, fault.Invalid.Errorf("it has format %d, and this Outfit reads %d; upgrade Outfit", m.Format, partialFormat)
	}
	if err == nil {
		m.lock, err = lockfile.Parse(project.LockFile, []byte(m.Lock))
	}
	err = cmp.Or(err, m.validate())
	if err != nil {
		return nil, fault.Invalid.Errorf("its manifest is not valid: %s", err.Error()) // which isn't a fault in this project's lock
	}
	return m, nil
}

// validate makes sure that nothing in the manifest can lead out of its place.
func (m *manifest) validate() error {
	var errs []error
	digests := slices.Concat(slices.Collect(maps.Keys(m.Contents)), slices.Collect(maps.Keys(m.ImageBlobs)), slices.Collect(maps.Keys(m.Modules)))
	for name, f := range m.Files {
		if !mayInclude(name) || !f.isFolder() && leadsToImported(name) {
			errs = append(errs, fmt.Errorf("the file %q reaches outside the project", name))
		}
		if parent, listed := m.Files[path.Dir(name)]; path.Dir(name) != "." && (!listed || !parent.isFolder()) {
			errs = append(errs, fmt.Errorf("the file %q is in no folder", name))
		}
	}
	for _, i := range m.Images {
		for part := range strings.SplitSeq(i.Name, "/") {
			errs = append(errs, new(spec.ImageUse).UnmarshalText([]byte(part)))
		}
		for _, a := range i.Attachments {
			digests = append(digests, a.Subject)
			if a.Tag != "" && a.Subject.Validate() == nil && !slices.Contains(oci.CosignTags(a.Subject), a.Tag) {
				errs = append(errs, fmt.Errorf("%q is not the tag of a signature", a.Tag))
			}
		}
	}
	if m.Format < wholeFormat || slices.ContainsFunc(m.Advisories, func(c advisory.Exported) bool { return len(c.Origins) == 0 }) {
		errs = append(errs, errors.New("a key is missing"))
	}
	for _, id := range digests {
		errs = append(errs, id.Validate())
	}
	return errors.Join(errs...)
}

// mayInclude leaves git's files and the lock alone, and of the cache all but what stands in for local repositories.
func mayInclude(name string) bool {
	if !fs.ValidPath(name) || name == "." {
		return false
	}
	if strings.HasPrefix(name, project.ImportedFolder+"/") || leadsToImported(name) {
		name = strings.TrimPrefix(name, spec.CacheFolder)
	}
	// A file system may not tell the cases apart.
	steps := strings.Split(strings.ToLower(name), "/")
	return steps[0] != project.LockFile && !slices.Contains(steps, ".git") && !slices.Contains(steps, spec.CacheFolder)
}

func leadsToImported(name string) bool {
	return strings.HasPrefix(project.ImportedFolder+"/", name+"/")
}
