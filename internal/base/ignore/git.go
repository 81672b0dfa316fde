package ignore

import (
	"os"
	"path/filepath"
	"slices"
	"sync"
)

// Git tells which files git would ignore if they were untracked. It reads each ignore file once, and
// may be used concurrently.
type Git struct {
	top string

	mu      sync.Mutex
	folders map[string]folderRules
}

// folderRules are those for the entries of one folder.
type folderRules struct {
	// patterns are in rising order of precedence.
	patterns []pattern
	// ignored means that the folder itself is, so that nothing in it can be brought back.
	ignored bool
}

// NewGit is for the files in a folder. It goes by the .gitignore files from the top of the folder's
// repository down, the repository's info/exclude and the user's core.excludesFile. With no repository,
// the .gitignore files count from fallbackTop down, if that holds the folder, and else from the folder.
// All paths are absolute.
func NewGit(folder, fallbackTop string) *Git {
	top, inRepository := repositoryOf(folder)
	if !inRepository {
		top = folder
		if _, holds := within(fallbackTop, folder); holds {
			top = fallbackTop
		}
	}
	return &Git{top: filepath.Clean(top), folders: map[string]folderRules{}}
}

func repositoryOf(folder string) (top string, found bool) {
	for top = folder; ; top = filepath.Dir(top) {
		if _, err := os.Lstat(filepath.Join(top, ".git")); err == nil {
			return top, true
		}
		if top == filepath.Dir(top) {
			return "", false
		}
	}
}

// Ignores reports whether a path is ignored, by itself or with a folder above it. The path needn't exist.
func (g *Git) Ignores(path string, isFolder bool) (bool, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	path = filepath.Clean(path)
	if name, inside := within(g.top, path); !inside || name == "." {
		return false, nil
	}
	rules, err := g.rulesOf(filepath.Dir(path))
	return rules.ignores(path, isFolder), err
}

func (r folderRules) ignores(path string, isFolder bool) bool {
	if r.ignored {
		return true
	}
	for _, p := range slices.Backward(r.patterns) {
		if p.matches(path, isFolder) {
			return !p.negated
		}
	}
	return false
}

func (g *Git) rulesOf(folder string) (rules folderRules, err error) {
	if known, found := g.folders[folder]; found {
		return known, nil
	}
	if folder == g.top {
		rules.patterns, err = excludesOf(folder)
	} else {
		rules, err = g.rulesOf(filepath.Dir(folder))
		rules.ignored = rules.ignores(folder, true)
	}
	if err != nil {
		return folderRules{}, err
	}
	text, err := readText(filepath.Join(folder, ".gitignore"))
	if err != nil {
		return folderRules{}, err
	}
	rules.patterns = append(slices.Clip(rules.patterns), parsePatterns(folder, text)...)
	g.folders[folder] = rules
	return rules, nil
}
