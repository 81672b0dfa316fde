package ignore

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"
)

const dockerignore = ".dockerignore"

// FromImage returns what stays out of an image that a folder is copied into: what the .dockerignore at its
// top excludes, and .git and .env* at any depth. For a file, or a path that doesn't exist, that is nothing.
func FromImage(folder string) (Omitted, error) {
	if !isFolder(folder) {
		return nil, nil
	}
	matcher, err := readMatcher(filepath.Join(folder, dockerignore))
	if err != nil {
		return nil, err
	}
	return omittedBy(matcher, folder, func(path string) bool { return isPrivate(filepath.Base(path)) })
}

// readMatcher returns one that matches nothing if there is no such file.
func readMatcher(file string) (*patternmatcher.PatternMatcher, error) {
	text, err := readText(file)
	if err != nil {
		return nil, err
	}
	lines, err := ignorefile.ReadAll(strings.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("its %s: %w", filepath.Base(file), err)
	}
	matcher, err := patternmatcher.New(lines)
	if err != nil {
		return nil, fmt.Errorf("its %s: %w", filepath.Base(file), err)
	}
	return matcher, nil
}

// omittedBy asks isBarred only about what the matcher would keep, or would search.
func omittedBy(matcher *patternmatcher.PatternMatcher, folder string, isBarred func(path string) bool) (Omitted, error) {
	return omittedFrom(folder, func(path string, isFolder bool) (verdict, error) {
		name, _ := within(folder, path)
		excluded, err := matcher.MatchesOrParentMatches(name)
		switch {
		case err != nil:
			return omit, fmt.Errorf("its %s: %w", dockerignore, err)
		case excluded && (!isFolder || !mayHoldException(matcher, name)), isBarred(path):
			return omit, nil
		case excluded:
			return omitAndSearch, nil
		default:
			return keepAndSearch, nil
		}
	})
}

// mayHoldException spares reading an excluded folder, which may be huge or, like a database's, another user's.
func mayHoldException(matcher *patternmatcher.PatternMatcher, folder string) bool {
	return slices.ContainsFunc(matcher.Patterns(), func(p *patternmatcher.Pattern) bool {
		start := p.String()
		if wildcard := strings.IndexAny(start, `*?[\`); wildcard >= 0 {
			start = start[:wildcard]
		}
		return p.Exclusion() && (strings.HasPrefix(start, folder+"/") || strings.HasPrefix(folder+"/", start))
	})
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
