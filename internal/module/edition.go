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

// edition is one version of a module in one repository.
type edition struct {
	name       spec.Name
	repository *openRepository
	repository.Release
	// listing is where a server's edition came from, unless it came from the lock.
	listing *listing
	// folder is set in a local repository.
	folder project.ModuleFolder
}

func (e edition) String() string { return fmt.Sprintf("%s %s", e.name, e.Version) }

func (e edition) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("module %s from %s: %w", e, e.repository.Name, err)
}

// content is an edition's files on this machine. A local one has no digest.
type content struct {
	project.ModuleFolder
	digest digest.Digest
}

// content fetches an edition unless the store has it, and holds it to its locked digest.
func (r *run) content(e edition) (content, error) {
	if e.repository.server == nil {
		return content{ModuleFolder: e.folder}, nil
	}
	return r.contents.Get(e, func() (content, error) {
		id, err := r.obtain(e)
		shown := fmt.Sprintf("%s:%s@%s", e.repository.Name, e.name, e.Version)
		if err != nil {
			return content{}, e.blame(err)
		}
		return content{project.ModuleFolder{Path: r.project.ModuleStore().Path(id), Shown: shown}, id}, nil
	})
}

func (r *run) obtain(e edition) (digest.Digest, error) {
	// An update looks again, so that a version which was replaced comes to light.
	if known := cmp.Or(r.lockedDigest(e), e.repository.server.recall(e).Digest); known.Validate() == nil && (r.trusting || !r.updates(e.name)) {
		if _, err := r.project.ModuleStore().Open(known); !errors.Is(err, fs.ErrNotExist) {
			return known, cmp.Or(err, r.holdToLock(e, known))
		}
	}
	id, err := r.fetch(e)
	if err != nil {
		return "", err
	}
	e.repository.server.remember(e, func(f *facts) { f.Digest = id })
	return id, r.holdToLock(e, id)
}

// holdToLock refuses other content for a locked version, from whichever repository it comes now.
func (r *run) holdToLock(e edition, found digest.Digest) error {
	if pin := r.current.Modules[string(e.name)]; pin.Version == e.Version && pin.Commit == e.Commit && pin.Digest != "" && pin.Digest != found {
		return fault.WithHint(fmt.Errorf("its content has changed since it was locked\n  locked: %s\n  found:  %s", pin.Digest, found),
			"a published version should never change, so find out why it did; to accept it, delete the module's digest from "+project.LockFile)
	}
	return nil
}

// lockedDigest is "" unless the lock has this very edition.
func (r *run) lockedDigest(e edition) digest.Digest {
	if pin := r.current.Modules[string(e.name)]; pin.Repository == string(e.repository.Name) && pin.Version == e.Version && pin.Commit == e.Commit {
		return pin.Digest
	}
	return ""
}

func (r *run) fetch(e edition) (digest.Digest, error) {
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

// summary returns what an edition asks for, by the cheapest way.
func (r *run) summary(e edition) (spec.Summary, error) {
	if s := e.repository.server; s != nil && (r.lockedDigest(e) == "" || r.updates(e.name)) {
		if known := s.recall(e).Summary; known != nil {
			return *known, nil
		}
		if !r.Offline {
			if summary, found, err := s.remote.Summary(r.ctx, e.name, e.Release); found || err != nil {
				if err == nil {
					s.remember(e, func(f *facts) { f.Summary = &summary })
				}
				return summary, e.blame(err)
			}
		}
	}
	files, err := r.content(e)
	if err != nil {
		return spec.Summary{}, err
	}
	return files.Summary()
}

// reading is an edition, parsed.
type reading struct {
	edition
	digest digest.Digest
	// module is nil if faults left nothing of it.
	module *render.Module
	faults yamldoc.Faults
}

func (r *run) read(e edition) (reading, error) {
	return r.readings.Get(e, func() (reading, error) {
		files, err := r.content(e)
		if err != nil {
			return reading{}, err
		}
		got := reading{edition: e, digest: files.digest}
		if got.module = files.Read(&got.faults); got.module != nil {
			got.checkIdentity()
		}
		return got, nil
	})
}

// checkIdentity refuses a module that isn't what its place says that it is.
func (r *reading) checkIdentity() {
	m, nameFrom, versionFrom := r.module, "the folder's", "the folder's"
	if r.repository.server != nil {
		nameFrom, versionFrom = "the one that it is published under", "the one that it is published as"
		m.RefuseOutsidePaths(&r.faults)
	}
	if m.Name != "" && m.Name != r.name {
		r.faults.Addf(m.Source.Where("name"), "the name %q must equal %s, %q", m.Name, nameFrom, r.name)
	}
	if !m.Version.IsZero() && !r.Version.IsZero() && m.Version != r.Version {
		r.faults.Addf(m.Source.Where("version"), "the version %s must equal %s, %s", m.Version, versionFrom, r.Version)
	}
}

// agreesWith refuses a module that was chosen on the strength of a summary that isn't its own.
func (r reading) agreesWith(summary spec.Summary) error {
	if len(r.faults) > 0 || maps.Equal(summary.Constraints(), r.module.Constraints()) && r.module.Unusable() == "" {
		return nil
	}
	return r.blame(fault.WithHint(errors.New("its module.yaml doesn't have the dependencies or the min_provisioning_version that the repository lists for it"),
		"correct the listing, or publish it as a new version with `outfit module publish`"))
}
