package operate

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/rollout"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/secret/admin"
	"github.com/outfit/outfit/internal/testutil/enginetest"
	"github.com/outfit/outfit/internal/testutil/fleettest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// TestMain gives the tests an admin key of their own.
func TestMain(m *testing.M) {
	folder := imagetest.Must(os.MkdirTemp("", "admin"))
	defer func() { _ = os.RemoveAll(folder) }() // it is temporary
	imagetest.Check(os.Setenv(admin.KeyVariable, filepath.Join(folder, "admin.key")))
	_, _, _, err := admin.Own()
	imagetest.Check(err)
	m.Run()
}

// site has the module app on the node a.
type site struct {
	*fleettest.Site
	t *testing.T
}

const server = `{id: server, type: container, image: box, command: [sh, -c, "echo up $WORD; sleep 999"], env: {WORD: one}}`

func newSite(t *testing.T, rest string, resources ...string) site {
	t.Parallel()
	s := site{fleettest.New(t), t}
	s.Engine = enginetest.NewFake(engine.Docker)
	s.Engine.VolumeFolder = s.Path("volumes")
	s.Image("1", "lib")
	s.Declare("a=app")
	s.Module("app", "images: {box: 'oci:../../layout:1'}\ninstall:\n  - "+strings.Join(resources, "\n  - ")+"\n"+rest)
	imagetest.Check(s.apply(rollout.Options{}))
	return s
}

func (s site) edit(old, replacement string) {
	const manifest = "modules/app/module.yaml"
	s.Write(manifest, strings.ReplaceAll(s.Read(manifest), old, replacement))
}

func (s site) apply(options rollout.Options) error {
	r := imagetest.Must(rollout.Start(s.t.Context(), s.Open(), nil, rollout.ToApply))
	defer r.Close()
	p, err := r.Plan(s.t.Context(), func([]gate.Result) {})
	if err == nil {
		options.Batch = 1
		_, err = r.Apply(s.t.Context(), p, options)
	}
	return err
}

func (s site) fleet() *fleet.Fleet { return s.OpenBare(project.WithState) }

func (s site) name(id string) string { return machine.Root(s.Path("a")).ContainerName(id) }

func (s site) state(id string) engine.State {
	return imagetest.Must(s.Engine.Inspect(s.t.Context(), s.name(id)))
}

func (s site) throwaways() []string {
	return slices.DeleteFunc(s.Engine.Contents(), func(name string) bool { return !strings.Contains(name, ".run-") })
}

func target(named string) protocol.Target {
	module, id, _ := strings.Cut(named, ".")
	return protocol.Target{Module: module, ID: id}
}

func inside(named, script string) protocol.Exec {
	return protocol.Exec{Target: target(named), Args: enginetest.Shell(script)}
}

func inCopy(named, script string) protocol.Exec {
	command := inside(named, script)
	command.Throwaway = true
	return command
}

func streamsOf(input io.Reader, output io.Writer) engine.Streams {
	return engine.Streams{Stdin: input, Stdout: output, Stderr: output, Started: func() {}}
}

// output runs a command that must succeed.
func (s site) output(command protocol.Exec) string {
	s.t.Helper()
	var output strings.Builder
	if status, err := Exec(s.t.Context(), s.fleet(), "a", command, streamsOf(strings.NewReader(""), &output)); err != nil || status != 0 {
		s.t.Fatalf("status %d, %v:\n%s", status, err, &output)
	}
	return output.String()
}

func (s site) failure(command protocol.Exec) error {
	_, err := Exec(s.t.Context(), s.fleet(), "a", command, streamsOf(strings.NewReader(""), io.Discard))
	return err
}

// background returns once a command has started. The result waits for its end.
func (s site) background(ctx context.Context, command protocol.Exec, input io.Reader) func() error {
	started := make(chan struct{})
	ended := make(chan error, 1)
	streams := streamsOf(input, io.Discard)
	streams.Started = func() { close(started) }
	f := s.fleet()
	go func() {
		_, err := Exec(ctx, f, "a", command, streams)
		ended <- err
	}()
	select {
	case <-started:
	case err := <-ended:
		ended <- err
	}
	return func() error { return <-ended }
}
