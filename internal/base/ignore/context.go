package ignore

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"
)

// Context is the folder that a Dockerfile is built from. Its paths are absolute.
type Context struct {
	Folder     string
	Dockerfile string
	// IsBarred names files that stay out whatever the ignore file says. It may be nil.
	IsBarred func(path string) bool
}

// IgnoreFile returns the one that counts, which need not exist.
func (c Context) IgnoreFile() string {
	usual := filepath.Join(c.Folder, dockerignore)
	for _, file := range []string{c.Dockerfile + dockerignore, usual, filepath.Join(c.Folder, ".containerignore")} {
		if _, err := os.Lstat(file); err == nil {
			return file
		}
	}
	return usual
}

// Omitted returns what a builder doesn't get: what the ignore file excludes, what is barred, and .git and .env* at any
// depth. An exception that names one of the last two brings it back. envFiles are those that are left out only for their names.
func (c Context) Omitted() (_ Omitted, envFiles []string, _ error) {
	matcher, err := readMatcher(c.IgnoreFile())
	if err != nil {
		return nil, nil, err
	}
	asked, err := askedFor(matcher)
	if err != nil {
		return nil, nil, err
	}
	omitted, err := omittedBy(matcher, c.Folder, func(path string) bool {
		if c.IsBarred != nil && c.IsBarred(path) {
			return true
		}
		if !isPrivate(filepath.Base(path)) {
			return false
		}
		name, _ := within(c.Folder, path)
		isAsked, _ := asked.MatchesOrParentMatches(name) // with a broken pattern it stays out
		if !isAsked && filepath.Base(path) != ".git" {
			envFiles = append(envFiles, name)
		}
		return !isAsked
	})
	slices.Sort(envFiles)
	return omitted, envFiles, err
}

// askedFor matches the exceptions that spell out a private name, so that a broad one such as !src brings back no src/.env.
func askedFor(matcher *patternmatcher.PatternMatcher) (*patternmatcher.PatternMatcher, error) {
	var patterns []string
	for _, p := range matcher.Patterns() {
		if p.Exclusion() && isPrivate(filepath.Base(p.String())) {
			patterns = append(patterns, strings.TrimPrefix(p.String(), "!"))
		}
	}
	return patternmatcher.New(patterns)
}
