package project

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/project/state"
)

// gitTimeout keeps a hung git from holding a release up.
const gitTimeout = 10 * time.Second

var (
	// These are set by GitHub, Gitea and Forgejo Actions, GitLab, CircleCI, Buildkite, Azure Pipelines, Bitbucket and Jenkins.
	commitVariables = []string{"GITHUB_SHA", "CI_COMMIT_SHA", "CIRCLE_SHA1", "BUILDKITE_COMMIT", "BUILD_SOURCEVERSION", "BITBUCKET_COMMIT", "GIT_COMMIT"}
	authorVariables = []string{
		"OUTFIT_AUTHOR", "GITHUB_TRIGGERING_ACTOR", "GITHUB_ACTOR", "GITLAB_USER_LOGIN", "CIRCLE_USERNAME", "BUILDKITE_BUILD_CREATOR", "BUILD_REQUESTEDFOR",
		"GIT_AUTHOR_NAME",
	}
	commitPattern = regexp.MustCompile(`^[0-9a-f]{7,64}$`)
)

// Provenance says who runs this command, and in which checkout. It leaves out what can't be found out.
func (p *Project) Provenance(ctx context.Context) state.Provenance {
	ctx, cancel := context.WithTimeout(ctx, gitTimeout)
	defer cancel()
	var found state.Provenance
	commit, committer, _ := strings.Cut(p.git(ctx, "log", "-1", "--no-show-signature", "--format=%H %an"), " ")
	if commitPattern.MatchString(commit) {
		found.Commit = commit
		found.Dirty = p.isDirty(ctx)
	} else if commit := firstSet(commitVariables); commitPattern.MatchString(commit) {
		found.Commit = commit
	}
	author := firstSet(authorVariables)
	if author == "" {
		author = cmp.Or(p.git(ctx, "config", "user.name"), committer, account())
	}
	found.Author = strings.Join(strings.Fields(strings.ToValidUTF8(author, "?")), " ")
	return found
}

// isDirty looks at the whole repository, since a build's context may be any part of it.
func (p *Project) isDirty(ctx context.Context) bool {
	top := p.git(ctx, "rev-parse", "--show-toplevel")
	folder, _ := filepath.EvalSymlinks(p.Folder) // git has just worked there
	own := []string{p.StatePath, p.LockPath, p.Cache}
	for _, node := range p.Spec.Nodes {
		if node.Root != "" {
			own = append(own, p.Path(node.Root))
		}
	}
	args := []string{"status", "--porcelain", "--untracked-files=normal", "--", ":/"}
	for _, path := range own {
		fromFolder, _ := filepath.Rel(p.Folder, path) // both are absolute
		if fromTop, err := filepath.Rel(top, filepath.Join(folder, fromFolder)); err == nil && filepath.IsLocal(fromTop) {
			args = append(args, ":(top,exclude,literal)"+fromTop)
		}
	}
	return p.git(ctx, args...) != ""
}

// git returns "" if the program is missing or fails, as it does outside a repository.
func (p *Project) git(ctx context.Context, args ...string) string {
	command := exec.CommandContext(ctx, "git", append([]string{"--no-optional-locks", "-C", p.Folder}, args...)...)
	command.WaitDelay = time.Second
	output, err := command.Output()
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(output))
}

func firstSet(variables []string) string {
	for _, name := range variables {
		if value := strings.TrimSpace(os.Getenv(name)); value != "" {
			return value
		}
	}
	return ""
}

func account() string {
	name := firstSet([]string{"SUDO_USER", "USER"})
	if current, err := user.Current(); name == "" && err == nil {
		return current.Username
	}
	return name
}
