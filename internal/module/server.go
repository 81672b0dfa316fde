package module

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/module/repository"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
)

// server is a remote repository, with a cache of its listings.
type server struct {
	run    *run
	remote repository.Remote
	ttl    time.Duration
	file   string

	asked parallel.Once[spec.Name, *listing]
	// mu guards listings and what they hold. They are read from the file when first needed.
	mu       sync.Mutex
	listings map[spec.Name]*listing
	changed  bool
}

// listing is what a server has of one module.
type listing struct {
	At       time.Time            `json:"at"`
	Absent   bool                 `json:"absent,omitempty"`
	Releases []repository.Release `json:"releases,omitempty"`
	// Info is by version. It is trusted for as long as the listing is.
	Info map[string]versionInfo `json:"facts,omitempty"`
}

type versionInfo struct {
	Summary *spec.Summary `json:"summary,omitempty"`
	Digest  digest.Digest `json:"digest,omitempty"`
}

func (r *run) newServer(stated spec.Repository) *server {
	// Any change to where or how it is read starts another cache. Credentials encode as nothing.
	place, _ := json.Marshal(struct { // none of these can fail to encode
		Source  spec.Source
		Version spec.GitRef
	}{stated.Source, stated.Version})
	s := &server{
		run:  r,
		ttl:  time.Duration(stated.CacheTTL),
		file: filepath.Join(r.project.ModuleListings(), digest.FromBytes(place).Encoded()),
	}
	switch stated.Source.Type {
	case spec.OCI:
		s.remote = repository.NewOCI(*stated.Source.OCI, r.sourceOptions())
	case spec.Gitea:
		s.remote = repository.NewGit(*stated.Source.Gitea, stated.Version, r.sourceOptions())
	default:
		s.remote = repository.NewHTTP(*stated.Source.HTTP, r.sourceOptions())
	}
	return s
}

// list returns a module's listing. With fresh, or past cache_ttl, it asks the server, once in a run.
func (s *server) list(name spec.Name, fresh bool) (*listing, error) {
	s.run.neededListing.Store(true)
	s.mu.Lock()
	cached := s.cached()[name]
	s.mu.Unlock()
	if s.run.Offline && (cached == nil || s.run.updates(name)) {
		return nil, errOffline
	}
	if cached != nil {
		if age := s.run.Now().Sub(cached.At); s.run.Offline || !fresh && age >= 0 && age < s.ttl {
			return cached, nil
		}
	}
	return s.asked.Get(name, func() (*listing, error) {
		releases, err := s.remote.Releases(s.run.ctx, name)
		if err != nil && !errors.Is(err, repository.ErrUnknown) {
			return nil, err
		}
		answer := &listing{At: s.run.Now(), Absent: err != nil, Releases: releases}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.listings[name] = answer
		s.changed = true
		return answer, nil
	})
}

// cached needs mu. A file that is missing or damaged costs only requests.
func (s *server) cached() map[spec.Name]*listing {
	if s.listings == nil {
		if data, err := os.ReadFile(s.file); err != nil || json.Unmarshal(data, &s.listings) != nil || s.listings == nil {
			s.listings = map[spec.Name]*listing{}
		}
	}
	return s.listings
}

// names returns what may be modules. Offline, those are the ones that were asked about before.
func (s *server) names() ([]spec.Name, error) {
	if !s.run.Offline {
		return s.remote.Names(s.run.ctx)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.cached())), nil
}

// cachedInfo returns what is known of a candidate that came from a listing.
func (s *server) cachedInfo(e candidate) versionInfo {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.listing == nil {
		return versionInfo{}
	}
	return e.listing.Info[e.Version.String()]
}

func (s *server) updateInfo(e candidate, learn func(*versionInfo)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.listing == nil {
		return
	}
	if e.listing.Info == nil {
		e.listing.Info = map[string]versionInfo{}
	}
	known := e.listing.Info[e.Version.String()]
	learn(&known)
	e.listing.Info[e.Version.String()] = known
	s.changed = true
}

// save is called when no request is left. Of two runs that overlap, the last one's cache stays.
func (s *server) save() error {
	if !s.changed {
		return nil
	}
	data, err := json.Marshal(s.listings)
	if err == nil {
		err = project.MakeCache(s.run.project.Cache)
	}
	if err == nil {
		err = os.MkdirAll(filepath.Dir(s.file), 0o750)
	}
	if err != nil {
		return err
	}
	return atomicfile.WriteFile(s.file, data, 0o600)
}
