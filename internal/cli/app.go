package cli

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/term"

	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/ssh"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/gate/pin"
	"github.com/outfit/outfit/internal/kube"
	"github.com/outfit/outfit/internal/module"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/lockfile"
	"github.com/outfit/outfit/internal/secret"
	"github.com/outfit/outfit/internal/secret/admin"
)

// app is one run of the command line.
type app struct {
	stdin, stdout, stderr *os.File
	progress              progress.Reporter

	folder                string
	json, offline, locked bool
	// Only some commands set these.
	gateOptions gate.Options
	update      lockfile.Update
	overrides   []project.Override
	target      kube.Target
	// platformsNamed means that a flag chose the platforms to judge.
	platformsNamed bool

	// started is false while an error can only be about the command line.
	started bool
	// report is what --json prints, whether or not the command then fails.
	report   jsonReport
	reported bool
	// outputErr is the first failure to write to standard output.
	outputErr error
	// exitStatus is that of a command which ran in a container.
	exitStatus int
	// silent keeps standard output for a document in another format.
	silent bool
	// gate is open for project.
	gate    *gate.Gate
	project *project.Project
}

func newApp(stdin, stdout, stderr *os.File) *app {
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr, progress: progress.NewLines(stderr), report: &failure{}}
	if canDraw(stderr) {
		a.progress = progress.NewBars(stderr, styleFor(stderr))
	}
	return a
}

func canDraw(file *os.File) bool { return isTerminal(file) && os.Getenv("TERM") != "dumb" }

// styleFor returns what text goes through on its way to a file.
func styleFor(file *os.File) func(string) string {
	if canDraw(file) && os.Getenv("NO_COLOR") == "" {
		return progress.Coloured
	}
	return progress.Printable
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

func (a *app) moduleOptions() module.Options {
	return module.Options{Offline: a.offline, Locked: a.locked, Update: a.update, Overrides: a.overrides, Progress: a.progress, Now: time.Now}
}

// open loads the project and its gate.
func (a *app) open(ctx context.Context) (*project.Project, error) {
	p, err := a.withModules(ctx)
	if err != nil {
		return nil, err
	}
	return p, a.openGate(ctx, p)
}

// openAsLocked is open, for a command that never writes the lock but honours --locked.
func (a *app) openAsLocked(ctx context.Context, load loader) (*project.Project, error) {
	p, err := load(ctx)
	if err != nil {
		return nil, err
	}
	if err := a.openGate(ctx, p); err != nil {
		return nil, err
	}
	return p, a.requireCurrentLock(ctx)
}

// orNone returns an empty project if there is none, unless -C named one.
func (a *app) orNone(p *project.Project, err error) (*project.Project, error) {
	if errors.Is(err, project.ErrNone) && a.folder == "." {
		return project.None()
	}
	return p, err
}

// loader reads a project, with or without its modules.
type loader func(context.Context) (*project.Project, error)

func (a *app) withModules(ctx context.Context) (*project.Project, error) {
	return module.Load(ctx, a.folder, a.moduleOptions())
}

// withoutModules is for work that must not wait on a repository. --locked takes the modules all the same.
func (a *app) withoutModules(ctx context.Context) (*project.Project, error) {
	if a.locked {
		return a.withModules(ctx)
	}
	return project.Bare(a.folder)
}

// openIfAny is open, for a command that can do without a project.
func (a *app) openIfAny(ctx context.Context, load loader, overrides project.GateFlags) (*project.Project, error) {
	return a.openAsLocked(ctx, func(ctx context.Context) (*project.Project, error) {
		p, err := a.orNone(load(ctx))
		if err != nil {
			return nil, err
		}
		return p, overrides.ApplyTo(&p.Spec.Gate)
	})
}

func (a *app) openGate(ctx context.Context, p *project.Project) (err error) {
	options := a.gateOptions
	options.Offline = a.offline
	options.Locked = a.locked
	options.Progress = a.progress
	options.Now = time.Now
	a.project = p
	p.Warn = a.progress.Warn
	a.gate, err = gate.Open(ctx, gate.ConfigOf(p), options)
	return err
}

func (a *app) pinner() pin.Pinner { return a.gate.Pinner(a.project) }

func (a *app) openFleet(ctx context.Context) (*fleet.Fleet, error) {
	p, err := a.open(ctx)
	if err != nil {
		return nil, err
	}
	return a.fleetOf(ctx, p)
}

// openBareFleet is for work on the nodes that must not wait on a repository, nor fail for a module.
func (a *app) openBareFleet(ctx context.Context, read func(folder string) (*project.Project, error)) (*fleet.Fleet, error) {
	if a.locked {
		if _, err := a.openAsLocked(ctx, a.withModules); err != nil {
			return nil, err
		}
		a.close()
	}
	p, err := read(a.folder)
	if err != nil {
		return nil, err
	}
	a.offline = true
	if err := a.openGate(ctx, p); err != nil {
		return nil, err
	}
	return a.fleetOf(ctx, p)
}

func (a *app) fleetOf(ctx context.Context, p *project.Project) (*fleet.Fleet, error) {
	agents, err := ssh.OwnAgents()
	if err != nil {
		return nil, err
	}
	return fleet.New(a.gate, a.vaultOf(ctx, p), agents), nil
}

func (a *app) vaultOf(ctx context.Context, p *project.Project) *secret.Vault {
	keys := &admin.Keyring{}
	if isTerminal(a.stdin) {
		keys.Passphrase = func(path string) ([]byte, error) { return a.askHidden(ctx, "Passphrase for "+path) }
	}
	return &secret.Vault{Project: p, Keys: keys, Progress: a.progress, Now: time.Now}
}

func (a *app) close() {
	if a.gate != nil {
		_ = a.gate.Close() // it only read from what it closes
		a.gate = nil
	}
}
