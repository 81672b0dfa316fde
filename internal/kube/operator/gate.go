package operator

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
)

// upstreamPattern starts with a registry or a *, and has no tag.
var upstreamPattern = regexp.MustCompile(`^(\*[^:]*|([^/]*[.:][^/]*|localhost)/[^:]+)$`)

// checkPatterns refuses a project's own names for images, since a signature that matches nothing requires nothing.
func checkPatterns(settings spec.Gate) error {
	var patterns []string
	for _, signature := range settings.Signatures {
		patterns = append(patterns, signature.Image)
	}
	for _, waiver := range settings.Waivers {
		patterns = append(patterns, waiver.Image)
	}
	for _, pattern := range patterns {
		if !upstreamPattern.MatchString(pattern) {
			return fmt.Errorf("the operator's signatures and waivers go by the upstream repository, as in docker.io/library/nginx or ghcr.io/shop/*, and %q matches none", pattern)
		}
	}
	return nil
}

// gateConfig returns the gate's settings, from a project's folder if one is named and then from the flags.
func (s *settings) gateConfig() (config gate.Config, err error) {
	config = gate.DefaultConfig(project.FromHere("."), "")
	if s.folder != "" {
		p, err := project.Bare(s.folder)
		if err != nil {
			return config, err
		}
		config = gate.ConfigOf(p)
	}
	if err := s.ApplyTo(&config.Settings); err != nil {
		return config, err
	}
	if config.Settings.Registry == "" {
		return config, errors.New("--registry is required")
	}
	if err := checkPatterns(config.Settings); err != nil {
		return config, err
	}
	config.Cache, err = s.cacheFolder()
	return config, err
}

func (s *settings) cacheFolder() (string, error) {
	if s.cache != "" {
		return project.FromHere(s.cache), nil
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("%w; name a folder with --cache", err)
	}
	return filepath.Join(cache, "outfit-operator"), nil
}
