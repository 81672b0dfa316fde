package repository

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"github.com/outfit/outfit/internal/base/httpx"
	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
)

const (
	gitTimeout = 10 * time.Minute
	gitTries   = 4
	// An sshd starts to drop connections at ten that haven't logged in.
	parallelSSH, parallelHTTP = 8, 32
)

// Git has no exit code for any of these, and each kind of server words them differently over SSH.
var (
	noRepository = regexp.MustCompile(`(?i)repository '.*' not found|repository not found|cannot find repository|does not appear to be a git repository|project you were looking for could not be found`)
	noRef        = regexp.MustCompile(`couldn't find remote ref|not our ref|unadvertised object|no such remote ref`)
	gitIsBusy    = regexp.MustCompile(`returned error: (408|429|50[0234])|Connection reset|Empty reply`)
	gitIsDenied  = regexp.MustCompile(`could not read Username|Authentication failed|returned error: 40[13]`)
	// repositoryVariables are set inside a git hook, and would point our commands at the user's repository.
	repositoryVariables = regexp.MustCompile(`^GIT_(DIR|WORK_TREE|COMMON_DIR|INDEX_FILE|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES|NAMESPACE|SHALLOW_FILE|GRAFT_FILE|QUARANTINE_PATH)=`)
)

// gitProgram runs git for one server.
type gitProgram struct {
	host     string
	env      []string
	slots    parallel.Slots
	progress progress.Reporter
}

func newGitProgram(config spec.GiteaSource, options Options) (*gitProgram, error) {
	if _, err := exec.LookPath("git"); err != nil {
		return nil, errors.New("a gitea source needs git, which isn't installed")
	}
	token, err := options.token(config.AuthTokenPath)
	if err != nil {
		return nil, err
	}
	g := &gitProgram{host: config.URL.Host, slots: make(parallel.Slots, parallelHTTP), progress: options.Progress}
	if config.UseSSH || config.URL.Scheme == "ssh" {
		g.slots = make(parallel.Slots, parallelSSH)
	}
	g.env = append(slices.DeleteFunc(os.Environ(), repositoryVariables.MatchString),
		"LC_ALL=C", "GIT_TERMINAL_PROMPT=0", "GIT_NO_REPLACE_OBJECTS=1")
	if file := options.Hosts[g.host].CAFile; file != "" {
		g.env = append(g.env, "GIT_SSL_CAINFO="+file)
	}
	if options.SSHConfig != "" {
		quoted, err := syntax.Quote(options.SSHConfig, syntax.LangPOSIX)
		if err != nil {
			return nil, fmt.Errorf("ssh_config: %w", err)
		}
		g.env = append(g.env, "GIT_SSH_COMMAND=ssh -F "+quoted)
	}
	settings := []string{
		"http.lowSpeedLimit",
		"500",
		"http.lowSpeedTime",
		"60",
		"maintenance.auto",
		"false",
		"core.hooksPath",
		os.DevNull,
	}
	if token != "" || config.URL.Scheme == "http" && config.TLSEnabled && !resource.IsLoopback(g.host) {
		settings = append(settings, "credential.helper", "")
	}
	if token != "" {
		// After a redirect git would send the header to the new place.
		own := "http." + config.URL.String() + "/."
		settings = append(settings, own+"extraHeader", "Authorization: "+gitLogin(token), own+"followRedirects", "false")
	}
	// The environment keeps the token off the command line.
	count, _ := strconv.Atoi(options.Getenv("GIT_CONFIG_COUNT")) // usually there is none
	for pair := range slices.Chunk(settings, 2) {
		g.env = append(g.env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", count, pair[0]),
			fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", count, pair[1]))
		count++
	}
	g.env = append(g.env, fmt.Sprintf("GIT_CONFIG_COUNT=%d", count))
	return g, nil
}

// gitLogin takes USER:PASSWORD, or a token, which servers accept as any user's password.
func gitLogin(token string) string {
	if user, password, isPair := strings.Cut(token, ":"); isPair {
		return basic(user, password)
	}
	return basic("token", token)
}

// command runs in a bare repository, or with "" in none.
func (g *gitProgram) command(ctx context.Context, repository string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir = "/"
	cmd.Env = g.env
	cmd.WaitDelay = time.Second
	if repository != "" {
		cmd.Env = append(slices.Clip(g.env), "GIT_DIR="+repository)
	}
	return cmd
}

func (g *gitProgram) run(ctx context.Context, repository string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, gitTimeout, fmt.Errorf("git %s took more than %s", args[0], gitTimeout))
	defer cancel()
	output, err := g.command(ctx, repository, args...).Output()
	if exit, failed := errors.AsType[*exec.ExitError](err); ctx.Err() != nil {
		err = context.Cause(ctx)
	} else if failed {
		err = fmt.Errorf("git %s: %s", args[0],
			cmp.Or(httpx.Redact(strings.Join(strings.Fields(string(exit.Stderr)), " ")), exit.Error()))
	} else if errors.Is(err, exec.ErrWaitDelay) { // an ssh master that stays behind holds the pipes
		err = nil
	}
	return string(output), err
}

// runRemote runs a command that contacts the server, and retries while that is busy.
func (g *gitProgram) runRemote(ctx context.Context, repository string, args ...string) (string, error) {
	defer g.slots.Take()()
	for try := 1; ; try++ {
		output, err := g.run(ctx, repository, args...)
		if err == nil {
			return output, nil
		}
		if !gitIsBusy.MatchString(err.Error()) || try == gitTries {
			return "", g.explain(err)
		}
		g.progress.Note(fmt.Sprintf("%v; trying again", err))
		if err := interrupt.Sleep(ctx, time.Second/4<<try); err != nil {
			return "", err
		}
	}
}

func (g *gitProgram) explain(err error) error {
	switch message := err.Error(); {
	case noRepository.MatchString(message):
		return ErrUnknown
	case noRef.MatchString(message):
		return errGone
	case gitIsDenied.MatchString(message):
		return fmt.Errorf("%s refuses access (%w); check the name, and the token at auth_token_path", g.host, err)
	case strings.Contains(message, "certificate"):
		return httpx.WithAuthorityHint(message, g.host)
	default:
		return err
	}
}
