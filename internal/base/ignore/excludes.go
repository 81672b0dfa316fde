package ignore

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/config"
)

// excludesOf returns the patterns that git keeps outside the working tree: the user's, and then the repository's.
func excludesOf(top string) (patterns []pattern, _ error) {
	if _, inRepository := repositoryOf(top); !inRepository {
		return nil, nil
	}
	gitFolder := gitFolderOf(top)
	for _, file := range []string{userExcludes(top, gitFolder), filepath.Join(gitFolder, "info", "exclude")} {
		text, err := readText(file)
		if err != nil {
			return nil, err
		}
		patterns = append(patterns, parsePatterns(top, text)...)
	}
	return patterns, nil
}

// gitFolderOf follows the file that a worktree or a submodule has in place of .git.
func gitFolderOf(top string) string {
	folder := filepath.Join(top, ".git")
	if pointer, err := os.ReadFile(folder); err == nil {
		folder = resolve(top, strings.TrimPrefix(string(pointer), "gitdir:"))
	}
	if pointer, err := os.ReadFile(filepath.Join(folder, "commondir")); err == nil {
		folder = resolve(folder, string(pointer))
	}
	return folder
}

// userExcludes returns the path that core.excludesFile gives, or its default.
func userExcludes(top, gitFolder string) string {
	home := os.Getenv("HOME")
	settings := filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "git")
	excludes := filepath.Join(settings, "ignore")
	for _, file := range []string{filepath.Join(settings, "config"), filepath.Join(home, ".gitconfig"), filepath.Join(gitFolder, "config")} {
		text, _ := readText(file) // git's own configuration is no reason to stop
		parsed := config.New()
		_ = config.NewDecoder(strings.NewReader(text)).Decode(parsed) // what came before a fault still counts
		excludes = cmp.Or(parsed.Section("core").Option("excludesFile"), excludes)
	}
	if rest, fromHome := strings.CutPrefix(excludes, "~/"); fromHome {
		return filepath.Join(home, rest)
	}
	return resolve(top, excludes)
}

func resolve(folder, path string) string {
	path = strings.TrimSpace(path)
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(folder, path)
}
