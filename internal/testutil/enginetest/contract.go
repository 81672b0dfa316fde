package enginetest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const (
	contractTag     = "outfit.invalid/contract:1"
	contractNetwork = "contract"
)

// Contract checks what Outfit relies on in an engine. The engine must be empty, and on this machine.
// shell is a layer with /bin/sh and the commands that Fake knows.
func Contract(t *testing.T, e engine.Engine, shell imagetest.Layer) {
	blobs := blob.Folder(t.TempDir())
	image := storeImage(blobs, shell)
	s := suite{t, e}
	if imagetest.Must(e.HasImage(t.Context(), contractTag, image)) {
		t.Fatal("an empty engine has the image")
	}
	s.fails("creating a container of a missing image", e.Create(t.Context(), specOf("early", "exit 0")))
	other := storeImage(blobs, imagetest.Gzip(imagetest.Tar("a=1")))
	s.fails("loading an image with no blobs", e.LoadImage(t.Context(), contractTag, other, blob.Folder(t.TempDir())))
	s.succeeds(e.LoadImage(t.Context(), contractTag, image, blobs))
	if !imagetest.Must(e.HasImage(t.Context(), contractTag, image)) || imagetest.Must(e.HasImage(t.Context(), contractTag, other)) {
		t.Fatal("the tag doesn't have exactly the loaded layers")
	}
	for _, part := range []struct {
		name string
		test func(suite)
	}{
		{"what is missing can be stopped and removed", suite.missing},
		{"a container lives and ends", suite.lifeCycle},
		{"a container is paused and resumed", suite.pauses},
		{"commands run inside", suite.commands},
		{"streams pass whole, even to a late reader", suite.streams},
		{"a command ends with its streams", suite.brokenStreams},
		{"a job gives its status and log", suite.job},
		{"output goes to the stated log driver", suite.logging},
		{"a port has one holder", suite.ports},
		{"containers are found by a label, and have addresses of their own", suite.siblings},
		{"volumes outlast containers", suite.storage},
		{"volumes and their writers are listed", suite.volumes},
		{"a crash is restarted, and can be removed", suite.crashes},
		{"restarts are counted from the last start that was asked for", suite.restarts},
	} {
		t.Run(part.name, func(t *testing.T) { part.test(suite{t, e}) })
	}
	s.succeeds(e.RemoveNetwork(t.Context(), contractNetwork))
	s.succeeds(e.RemoveImage(t.Context(), contractTag))
	if imagetest.Must(e.HasImage(t.Context(), contractTag, image)) {
		t.Error("the removed image is still there")
	}
}

func storeImage(blobs blob.Folder, layer imagetest.Layer) oci.Runnable {
	manifest := imagetest.Layout(blobs).Image(runtime.GOARCH, v1.ImageConfig{Env: []string{"PATH=/bin"}}, layer)
	return imagetest.Must(oci.Runnables(blobs.Read, manifest.Digest))[0]
}

func specOf(name, script string) engine.Spec {
	spec := engine.Spec{Name: name, ImageTag: contractTag, PrivateNetwork: contractNetwork, Alias: name}
	spec.Command = Shell(script)
	spec.Network = resource.NoNetwork
	spec.StopTimeout = new(resource.Duration(0))
	return spec
}

type suite struct {
	*testing.T
	engine engine.Engine
}

func (s suite) succeeds(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s suite) fails(what string, err error) {
	s.Helper()
	if err == nil {
		s.Errorf("%s succeeded", what)
	}
}

func (s suite) create(spec engine.Spec) {
	s.Helper()
	s.succeeds(s.engine.Create(s.Context(), spec))
	s.Cleanup(func() { s.succeeds(s.engine.Remove(context.WithoutCancel(s.Context()), spec.Name)) })
}

func (s suite) start(spec engine.Spec) {
	s.Helper()
	s.create(spec)
	s.succeeds(s.engine.Start(s.Context(), spec.Name))
}

func (s suite) state(name string) engine.State {
	return imagetest.Must(s.engine.Inspect(s.Context(), name))
}

func (s suite) exec(name, script string) error {
	return s.engine.Exec(s.Context(), name, engine.Command{Args: Shell(script)}, io.Discard)
}

func (s suite) missing() {
	if state := s.state("nobody"); state.Exists || state.Running() {
		s.Errorf("got %+v", state)
	}
	s.succeeds(s.engine.Stop(s.Context(), "nobody"))
	s.succeeds(s.engine.Remove(s.Context(), "nobody"))
	s.succeeds(s.engine.RemoveNetwork(s.Context(), "nowhere"))
	s.succeeds(s.engine.RemoveImage(s.Context(), "outfit.invalid/nothing:1"))
	s.fails("starting", s.engine.Start(s.Context(), "nobody"))
	s.fails("a command", s.exec("nobody", "exit 0"))
}

func (s suite) lifeCycle() {
	spec := specOf("server", "sleep 999")
	spec.Labels = map[resource.Label]string{"user": "1"}
	spec.SharedLabels = map[string]string{"shared": "2"}
	spec.OwnLabels = map[string]string{"own": "3"}
	s.create(spec)
	state := s.state("server")
	if !state.Exists || state.Running() || state.Labels["user"]+state.Labels["shared"]+state.Labels["own"] != "123" {
		s.Errorf("once created: %+v", state)
	}
	s.fails("taking its name", s.engine.Create(s.Context(), spec))
	for range 2 {
		s.succeeds(s.engine.Start(s.Context(), "server"))
	}
	running := imagetest.Must(s.engine.Running(s.Context()))
	if len(running) != 1 || running[0].Name != "server" || running[0].Image != contractTag || running[0].Labels["own"] != "3" {
		s.Errorf("running: %+v", running)
	}
	s.fails("removing its image", s.engine.RemoveImage(s.Context(), contractTag))
	for range 2 {
		s.succeeds(s.engine.Stop(s.Context(), "server"))
	}
	if state := s.state("server"); state.Status != engine.Exited || len(imagetest.Must(s.engine.Running(s.Context()))) > 0 {
		s.Errorf("once stopped: %+v", state)
	}
	s.fails("a command in a stopped container", s.exec("server", "exit 0"))
}

func (s suite) pauses() {
	s.start(specOf("frozen", "sleep 999"))
	s.succeeds(s.engine.Pause(s.Context(), "frozen"))
	if state := s.state("frozen"); state.Status != engine.Paused {
		s.Errorf("once paused: %+v", state)
	}
	for _, name := range []string{"frozen", "frozen", "missing"} {
		s.succeeds(s.engine.Resume(s.Context(), name))
	}
	if state := s.state("frozen"); !state.Running() {
		s.Errorf("once resumed: %+v", state)
	}
	s.fails("pausing what is missing", s.engine.Pause(s.Context(), "missing"))
}

func (s suite) commands() {
	spec := specOf("shell", "sleep 999")
	spec.Env = map[resource.EnvName]string{"OWN": "a"}
	s.start(spec)
	var output strings.Builder
	command := engine.Command{Args: Shell("echo $OWN; echo $GIVEN; exit 3"), Env: []string{"GIVEN=b"}}
	err := s.engine.Exec(s.Context(), "shell", command, &output)
	if fmt.Sprint(err) != "exit status 3" || output.String() != "a\nb\n" {
		s.Errorf("got %v and %q", err, &output)
	}
	tooLong := errors.New("too long")
	ctx, cancel := context.WithTimeoutCause(s.Context(), 300*time.Millisecond, tooLong)
	defer cancel()
	s.fails("a command that hangs", s.engine.Exec(ctx, "shell", engine.Command{Args: Shell("sleep 999")}, io.Discard))
	if !errors.Is(context.Cause(ctx), tooLong) || !s.state("shell").Running() {
		s.Error("the command ended early, or its container ended with it")
	}
}

func (s suite) job() {
	s.start(specOf("job", "echo one; echo two; echo three; exit 4"))
	if err := s.engine.Wait(s.Context(), "job"); fmt.Sprint(err) != "exit status 4" {
		s.Errorf("got %v", err)
	}
	if state := s.state("job"); state.Status != engine.Exited || state.ExitCode != 4 {
		s.Errorf("got %+v", state)
	}
	var log strings.Builder
	s.succeeds(s.engine.Log(s.Context(), "job", tail.Span{Lines: 2}, &log))
	if log.String() != "two\nthree\n" {
		s.Errorf("the log ends with %q", &log)
	}
	for since, want := range map[time.Time]string{s.state("job").Started.Add(-time.Minute): "one\ntwo\nthree\n", time.Now(): ""} {
		log.Reset()
		s.succeeds(s.engine.Log(s.Context(), "job", tail.Span{Since: since}, &log))
		if log.String() != want {
			s.Errorf("since %s, the log has %q", since, &log)
		}
	}
}

func (s suite) logging() {
	spec := specOf("quiet", "echo said")
	spec.Logging.Driver = "no-such-driver"
	s.fails("an unknown driver", s.engine.Create(s.Context(), spec))
	for driver, want := range map[string]string{"none": "", "json-file": "said\n"} {
		spec.Name = "logs-to-" + driver
		spec.Logging.Driver = driver
		s.start(spec)
		s.succeeds(s.engine.Wait(s.Context(), spec.Name))
		var log strings.Builder
		err := s.engine.Log(s.Context(), spec.Name, tail.Span{Lines: 1}, &log)
		if log.String() != want || want != "" && err != nil {
			s.Errorf("with %s, the log has %q: %v", driver, &log, err)
		}
	}
}

func (s suite) ports() {
	ports := []resource.Port{{Machine: 18080, Container: 80, Protocol: resource.TCP}}
	for _, name := range []string{"holder", "rival"} {
		spec := specOf(name, "sleep 999")
		spec.Network = ""
		spec.Ports = ports
		s.create(spec)
	}
	s.succeeds(s.engine.Start(s.Context(), "holder"))
	s.fails("taking a port that is held", s.engine.Start(s.Context(), "rival"))
	s.fails("removing a network in use", s.engine.RemoveNetwork(s.Context(), contractNetwork))
	s.succeeds(s.engine.Stop(s.Context(), "holder"))
	s.succeeds(s.engine.Start(s.Context(), "rival"))
	for _, name := range []string{"holder", "rival"} {
		if got := s.state(name).Ports; len(got) != 1 || !got[0].Clashes(ports[0]) || got[0].Container != 80 {
			s.Errorf("%s publishes %v", name, got)
		}
	}
}

func (s suite) siblings() {
	for name, group := range map[string]string{"web": "a", "web.2": "a", "web.next": "a", "other": "ab"} {
		spec := specOf(name, "sleep 999")
		spec.Network = ""
		spec.Alias = ""
		spec.OwnLabels = map[string]string{"group": group}
		s.create(spec)
	}
	s.succeeds(s.engine.Start(s.Context(), "web"))
	s.succeeds(s.engine.Start(s.Context(), "web.2"))
	names := imagetest.Must(s.engine.Labelled(s.Context(), "group", "a"))
	slices.Sort(names)
	if !slices.Equal(names, []string{"web", "web.2", "web.next"}) {
		s.Errorf("got %v", names)
	}
	first := s.state("web").Address
	second := s.state("web.2").Address
	if !first.Is4() || !second.Is4() || first == second || s.state("web.next").Address.IsValid() {
		s.Errorf("the addresses are %s, %s and %s", first, second, s.state("web.next").Address)
	}
}

func (s suite) storage() {
	mounted := filepath.Join(s.TempDir(), "mounted")
	imagetest.WriteFile(mounted, nil)
	spec := specOf("store", "sleep 999")
	spec.Volumes = []resource.Volume{{Source: "contract_data", Target: "/data"}, {Source: mounted, Target: "/mounted"}}
	s.start(spec)
	s.succeeds(s.exec("store", "touch /data/row; touch /own"))
	imagetest.Check(os.Remove(mounted))
	imagetest.WriteFile(mounted, nil)
	if got := s.state("store").DeletedMounts; !slices.Equal(got, []string{"mounted"}) {
		s.Errorf("the deleted mounts are %v", got)
	}

	s.succeeds(s.engine.Stop(s.Context(), "store"))
	s.succeeds(s.engine.Start(s.Context(), "store"))
	s.succeeds(s.exec("store", "test -e /own"))
	if got := s.state("store").DeletedMounts; len(got) > 0 {
		s.Errorf("after a restart, the deleted mounts are %v", got)
	}

	s.succeeds(s.engine.Remove(s.Context(), "store"))
	s.start(spec)
	s.succeeds(s.exec("store", "test -e /data/row"))
	s.fails("finding a file of the removed container", s.exec("store", "test -e /own"))
}

func (s suite) volumes() {
	written, read := s.TempDir(), s.TempDir()
	spec := specOf("writer", "sleep 999")
	spec.SharedLabels = map[string]string{"shared": "1"}
	spec.Volumes = []resource.Volume{
		{Source: "contract_listed", Target: "/data"},
		{Source: "contract_read", Target: "/other", Options: "ro"},
		{Source: written, Target: "/written"},
		{Source: read, Target: "/read", Options: "ro"},
	}
	s.start(spec)
	s.succeeds(s.exec("writer", "touch /data/row"))
	mounts := imagetest.Must(s.engine.Running(s.Context()))[0].Mounts
	for _, want := range []engine.Mount{
		{Volume: "contract_listed", Writable: true}, {Volume: "contract_read"}, {Path: written, Writable: true}, {Path: read},
	} {
		if !slices.Contains(mounts, want) {
			s.Errorf("the mounts %+v lack %+v", mounts, want)
		}
	}

	s.succeeds(s.engine.Remove(s.Context(), "writer"))
	volumes := imagetest.Must(s.engine.Volumes(s.Context()))
	at := slices.IndexFunc(volumes, func(v engine.Volume) bool { return v.Name == "contract_listed" })
	if at < 0 || volumes[at].Labels["shared"] != "1" {
		s.Fatalf("the volumes are %+v", volumes)
	}
	_, err := os.Stat(filepath.Join(volumes[at].Path, "row"))
	s.succeeds(err)

	// A volume keeps its files for a container with other labels, at another path.
	s.succeeds(s.engine.CreateVolume(s.Context(), "contract_listed"))
	spec.SharedLabels = map[string]string{"shared": "2"}
	spec.Volumes = []resource.Volume{{Source: "contract_listed", Target: "/moved"}}
	s.start(spec)
	s.succeeds(s.exec("writer", "test -e /moved/row"))

	// A stopped container still holds it.
	s.succeeds(s.engine.Stop(s.Context(), "writer"))
	if all := imagetest.Must(s.engine.AllContainers(s.Context())); len(all) != 1 || len(all[0].Mounts) != 1 || all[0].Mounts[0].Volume != "contract_listed" {
		s.Errorf("the containers are %+v", all)
	}
	s.fails("removing a volume that a container has", s.engine.RemoveVolume(s.Context(), "contract_listed"))
	s.succeeds(s.engine.Remove(s.Context(), "writer"))
	s.succeeds(s.engine.RemoveVolume(s.Context(), "contract_listed"))
	s.succeeds(s.engine.RemoveVolume(s.Context(), "contract_listed"))
	_, err = os.Stat(filepath.Join(volumes[at].Path, "row"))
	s.fails("finding a file of the removed volume", err)
}

func (s suite) crashes() {
	spec := specOf("crash", "exit 1")
	spec.Restart = true
	s.start(spec)
	clitest.Await(s.T, "a restart", func() bool { return s.state("crash").Restarts > 0 })
	s.succeeds(s.engine.Stop(s.Context(), "crash"))
	s.succeeds(s.engine.Remove(s.Context(), "crash"))
	if state := s.state("crash"); state.Exists {
		s.Errorf("got %+v", state)
	}
}

func (s suite) restarts() {
	// The container crashes until its volume has a file.
	volumes := []resource.Volume{{Source: "contract_cure", Target: "/data"}}
	spec := specOf("patient", "test -e /data/cure && sleep 999")
	spec.Volumes = volumes
	spec.Restart = true
	before := time.Now()
	s.start(spec)
	first := s.state("patient")
	clitest.Await(s.T, "a later start", func() bool {
		state := s.state("patient")
		return state.Restarts > first.Restarts && state.Started.After(first.Started)
	})
	if first.Started.Before(before) {
		s.Errorf("it was started after %s, and says %s", before, first.Started)
	}
	cure := specOf("cure", "touch /data/cure")
	cure.Volumes = volumes
	s.start(cure)
	s.succeeds(s.engine.Wait(s.Context(), "cure"))
	s.succeeds(s.engine.Stop(s.Context(), "patient"))
	s.succeeds(s.engine.Start(s.Context(), "patient"))
	if state := s.state("patient"); !state.Running() || state.Restarts != 0 {
		s.Errorf("once it is told to start: %+v", state)
	}
}
