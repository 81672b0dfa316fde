package repository

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"sync"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/module/pack"
	"github.com/outfit/outfit/internal/project/spec"
)

var commitPattern = regexp.MustCompile(`^[0-9a-f]{7,64}$`)

// Git is an organization on a git server. It runs the user's git, and so their ssh.
type Git struct {
	config  spec.GiteaSource
	version spec.GitRef
	options Options
	program func() (*gitProgram, error)
}

// NewGit returns a repository whose versions are tags, unless a branch or a version is given.
func NewGit(config spec.GiteaSource, version spec.GitRef, options Options) *Git {
	return &Git{config, version, options, sync.OnceValues(func() (*gitProgram, error) { return newGitProgram(config, options) })}
}

func (g *Git) address(name spec.Name) string {
	path := fmt.Sprintf("%s/%s.git", g.config.Organization, name)
	if g.config.UseSSH && g.config.URL.Scheme != "ssh" {
		return fmt.Sprintf("git@%s:%s", strings.TrimSuffix(g.config.URL.Host, ":"+g.config.URL.Port()), path)
	}
	return g.config.URL.String() + "/" + path
}

// Releases lists the tags, or reads the version at the branch or `version`.
func (g *Git) Releases(ctx context.Context, name spec.Name) ([]Release, error) {
	git, err := g.program()
	if err != nil {
		return nil, err
	}
	if g.version != "" || g.config.Branch != "" {
		release, err := g.atRef(ctx, git, name)
		return []Release{release}, err
	}
	listed, err := git.runRemote(ctx, "", "ls-remote", "--tags", "--refs", g.address(name))
	var tags []string
	for line := range strings.Lines(listed) {
		_, tag, _ := strings.Cut(strings.TrimSpace(line), "refs/tags/")
		tags = append(tags, tag)
	}
	return releasesOf(tags, "+"), err
}

func (g *Git) atRef(ctx context.Context, git *gitProgram, name spec.Name) (Release, error) {
	ref := string(g.config.Branch)
	kind := "branch"
	wanted := []string{"refs/heads/" + string(g.config.Branch)}
	if g.version != "" {
		ref = string(g.version)
		kind = "tag or commit"
		wanted = []string{"refs/tags/" + string(g.version)}
		if commitPattern.MatchString(ref) {
			wanted = append(wanted, ref)
		}
	}
	clone, err := git.fetch(ctx, g.address(name), wanted)
	if errors.Is(err, errGone) {
		return Release{}, fault.Invalid.Errorf("%s has no %s %q", g.address(name), kind, ref)
	} else if err != nil {
		return Release{}, err
	}
	defer func() { _ = os.RemoveAll(clone.folder) }() // it is among the temporary files
	manifest, err := git.run(ctx, clone.folder, "cat-file", "blob", clone.commit+":"+pack.Manifest)
	if err != nil {
		return Release{}, notAModule("at %s it has no %s", ref, pack.Manifest)
	}
	var faults yamldoc.Faults
	summary := spec.ParseSummary(fmt.Sprintf("%s@%s/%s", name, ref, pack.Manifest), []byte(manifest), &faults)
	if summary.Version.IsZero() && len(faults) == 0 {
		return Release{}, fault.Invalid.Errorf("at %s it %s", ref, summary.Unusable())
	}
	return Release{Version: summary.Version, Commit: clone.commit}, faults.Err()
}

// Summary always reports false, since git has no way to read one file without a clone.
func (*Git) Summary(context.Context, spec.Name, Release) (spec.Summary, bool, error) {
	return spec.Summary{}, false, nil
}

// Fetch packs a commit's files.
func (g *Git) Fetch(ctx context.Context, name spec.Name, release Release) (io.ReadCloser, error) {
	git, err := g.program()
	if err != nil {
		return nil, err
	}
	wanted := []string{release.Commit}
	if release.Commit == "" {
		wanted = release.tagSpellings("+")
		for i := range wanted {
			wanted[i] = "refs/tags/" + wanted[i]
		}
	}
	clone, err := git.fetch(ctx, g.address(name), wanted)
	if err != nil {
		return nil, err
	}
	packed, into := io.Pipe()
	var packing sync.WaitGroup
	packing.Go(func() { into.CloseWithError(git.pack(ctx, clone, into)) })
	return readCloser{packed, func() error {
		_ = packed.Close() // a pipe's never fails
		packing.Wait()
		return os.RemoveAll(clone.folder)
	}}, nil
}
