package module

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/module/repository"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
)

// candidate is one version of a module in one repository.
type candidate struct {
	name       spec.Name
	repository *openRepository
	repository.Release
	// listing is the server's listing that offered it. It is nil for a version from the lock.
	listing *listing
	// folder is set in a local repository.
	folder project.ModuleFolder
}

func (e candidate) String() string { return fmt.Sprintf("%s %s", e.name, e.Version) }

func (e candidate) wrapError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("module %s from %s: %w", e, e.repository.Name, err)
}

// content is a candidate's files on this machine. A local module has no digest.
type content struct {
	project.ModuleFolder
	digest digest.Digest
}

// content fetches a candidate unless the store has it, and verifies it against its locked digest.
func (r *run) content(e candidate) (content, error) {
	if !e.folder.Version.IsZero() {
		return r.catalogueContent(e)
	}
	if e.repository.server == nil {
		return content{ModuleFolder: e.folder}, nil
	}
	return r.contents.Get(e, func() (content, error) {
		id, err := r.obtain(e)
		shown := fmt.Sprintf("%s:%s@%s", e.repository.Name, e.name, e.Version)
		if err != nil {
			return content{}, e.wrapError(err)
		}
		return content{project.ModuleFolder{Path: r.project.ModuleStore().Path(id), Shown: shown}, id}, nil
	})
}

func (r *run) obtain(e candidate) (digest.Digest, error) {
	// An update looks again, so that a version which was replaced comes to light.
	known := cmp.Or(r.lockedDigest(e), e.repository.server.cachedInfo(e).Digest)
	if known.Validate() == nil && (r.trustsCache || !r.updates(e.name)) {
		if _, err := r.project.ModuleStore().Open(known); !errors.Is(err, fs.ErrNotExist) {
			return known, cmp.Or(err, r.verifyLockedDigest(e, known))
		}
	}
	id, err := r.fetch(e)
	if err != nil {
		return "", err
	}
	e.repository.server.updateInfo(e, func(f *versionInfo) { f.Digest = id })
	return id, r.verifyLockedDigest(e, id)
}

// verifyLockedDigest refuses other content for a locked version, from whichever repository it comes now.
func (r *run) verifyLockedDigest(e candidate, found digest.Digest) error {
	pin := r.current.Modules[string(e.name)]
	if pin.Version == e.Version && pin.Commit == e.Commit && pin.Digest != "" && pin.Digest != found {
		return fault.WithHint(fmt.Errorf("its content has changed since it was locked\n  locked: %s\n  found:  %s",
			pin.Digest, found),
			"a published version should never change, so find out why it did; to accept it, delete the module's digest from "+project.LockFile)
	}
	return nil
}

// lockedDigest is "" unless the lock pins exactly this candidate.
func (r *run) lockedDigest(e candidate) digest.Digest {
	pin := r.current.Modules[string(e.name)]
	if pin.Repository == string(e.repository.Name) && pin.Version == e.Version && pin.Commit == e.Commit {
		return pin.Digest
	}
	return ""
}

func (r *run) fetch(e candidate) (digest.Digest, error) {
	if r.Offline {
		return "", fmt.Errorf("it isn't in the cache, and %w", errOffline)
	}
	if err := project.MakeCache(r.project.Cache); err != nil {
		return "", err
	}
	packed, err := e.repository.server.remote.Fetch(r.ctx, e.name, e.Release)
	if err != nil {
		return "", err
	}
	defer packed.Close()
	return r.project.ModuleStore().Add(packed)
}

// summary returns a candidate's summary: from the cache, or the server's listing, or else the module itself.
func (r *run) summary(e candidate) (spec.Summary, error) {
	if s := e.repository.server; s != nil && (r.lockedDigest(e) == "" || r.updates(e.name)) {
		if known := s.cachedInfo(e).Summary; known != nil {
			return *known, nil
		}
		if !r.Offline {
			if summary, found, err := s.remote.Summary(r.ctx, e.name, e.Release); found || err != nil {
				if err == nil {
					s.updateInfo(e, func(f *versionInfo) { f.Summary = &summary })
				}
				return summary, e.wrapError(err)
			}
		}
	}
	files, err := r.content(e)
	if err != nil {
		return spec.Summary{}, err
	}
	return files.Summary()
}

// parsedModule is a candidate whose module.yaml has been read.
type parsedModule struct {
	candidate
	digest digest.Digest
	// module is nil if faults left nothing of it.
	module *render.Module
	faults yamldoc.Faults
}

func (r *run) read(e candidate) (parsedModule, error) {
	return r.parsed.Get(e, func() (parsedModule, error) {
		files, err := r.content(e)
		if err != nil {
			return parsedModule{}, err
		}
		got := parsedModule{candidate: e, digest: files.digest}
		got.module = files.Read(&got.faults)
		if got.module != nil {
			got.checkIdentity()
		}
		return got, nil
	})
}

// checkIdentity refuses a module whose name or version isn't the one that it is stored under.
func (r *parsedModule) checkIdentity() {
	m := r.module
	nameFrom := "the folder's"
	versionFrom := "the folder's"
	if r.repository.server != nil {
		nameFrom = "the one that it is published under"
		versionFrom = "the one that it is published as"
		m.RefuseOutsidePaths(&r.faults)
	}
	if m.Name != "" && m.Name != r.name {
		r.faults.Addf(m.Source.Where("name"), "the name %q must equal %s, %q", m.Name, nameFrom, r.name)
	}
	if !m.Version.IsZero() && !r.Version.IsZero() && m.Version != r.Version {
		r.faults.Addf(m.Source.Where("version"), "the version %s must equal %s, %s", m.Version, versionFrom, r.Version)
	}
}

// checkSummary refuses a module that was chosen by a listed summary which differs from its own.
func (r parsedModule) checkSummary(summary spec.Summary) error {
	if len(r.faults) > 0 || maps.Equal(summary.Constraints(), r.module.Constraints()) && r.module.Unusable() == "" {
		return nil
	}
	return r.wrapError(fault.WithHint(errors.New("its module.yaml doesn't have the dependencies or the min_provisioning_version that the repository lists for it"),
		"correct the listing, or publish it as a new version with `outfit module publish`"))
}
