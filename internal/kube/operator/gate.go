package operator

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
)

// upstreamPattern starts with a registry or a *, and has no tag.
var upstreamPattern = regexp.MustCompile(`^(\*[^:]*|([^/]*[.:][^/]*|localhost)/[^:]+)$`)

// checkPatterns refuses a project's own names for images, since a signature that matches nothing requires nothing.
func checkPatterns(gate spec.Gate) error {
	var patterns []string
	for _, signature := range gate.Signatures {
		patterns = append(patterns, signature.Image)
	}
	for _, waiver := range gate.Waivers {
		patterns = append(patterns, waiver.Image)
	}
	for _, pattern := range patterns {
		if !upstreamPattern.MatchString(pattern) {
			return fmt.Errorf("the operator's signatures and waivers go by the upstream repository, as in docker.io/library/nginx or ghcr.io/shop/*, and %q matches none", pattern)
		}
	}
	return nil
}

// gate returns a project that has only the gate's settings, and the operator's cache.
func (s *settings) gate() (p *project.Project, err error) {
	if s.folder != "" {
		p, err = project.Bare(s.folder)
	} else {
		p = &project.Project{Layout: project.Layout{Folder: project.FromHere(".")}, Spec: &spec.Project{Gate: spec.DefaultGate()}}
	}
	if err == nil {
		err = s.ApplyTo(&p.Spec.Gate)
	}
	if err != nil {
		return nil, err
	} else if p.Spec.Gate.Registry == "" {
		return nil, errors.New("--registry is required")
	} else if err := checkPatterns(p.Spec.Gate); err != nil {
		return nil, err
	}
	if p.Cache = project.FromHere(s.cache); s.cache == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return nil, fmt.Errorf("%w; name a folder with --cache", err)
		}
		p.Cache = filepath.Join(cache, "outfit-operator")
	}
	return p, nil
}
