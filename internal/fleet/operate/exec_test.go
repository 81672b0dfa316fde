package operate

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/fleet/inventory"
	"github.com/outfit/outfit/internal/fleet/rollout"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/fleettest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const (
	database = `{id: db, type: container, image: box, command: sleep 999, volumes: ["data:/data"], ports: ["5432:5432"], ` +
		`labels: {route: db}, env: {PASSWORD: "${secret:admin}"}}`
	adminSecret = "own_secrets: {admin: {path: /admin}}" //nolint:gosec // it only declares one
)

func TestStreamsAndTheExitStatusPassUnchanged(t *testing.T) {
	s := newSite(t, "", server)
	input := make([]byte, 3*protocol.InputWindow*protocol.LargestChunk+1)
	imagetest.Must(rand.Read(input))
	const script = "cat; echo $WORD >&2; exit 42"
	for _, command := range []protocol.Exec{inside("app", script), inCopy("app.server", script)} {
		var stdout, stderr bytes.Buffer
		streams := streamsOf(bytes.NewReader(input), &stdout)
		streams.Stderr = &stderr
		status, err := Exec(t.Context(), s.fleet(), "a", command, streams)
		if err != nil || status != 42 || !bytes.Equal(stdout.Bytes(), input) || stderr.String() != "one\n" {
			t.Errorf("status %d, %v, %d bytes of %d, and the errors %q", status, err, stdout.Len(), len(input), &stderr)
		}
	}
}

// endless counts the chunks that are read from it.
type endless struct{ reads atomic.Int32 }

func (e *endless) Read(p []byte) (int, error) {
	e.reads.Add(1)
	return len(p), nil
}

func TestInputWaitsForTheCommandAndAHangUpIsStillNoticed(t *testing.T) {
	s := newSite(t, "", server)
	ctx, hangUp := context.WithCancel(t.Context())
	input := new(endless)
	wait := s.background(ctx, inCopy("app", "sleep 999"), input)
	clitest.Await(t, "a full window", func() bool { return input.reads.Load() > protocol.InputWindow })
	if len(s.throwaways()) != 1 {
		t.Errorf("the engine has %v", s.Engine.Contents())
	}
	hangUp()
	if err := wait(); !errors.Is(err, context.Canceled) || input.reads.Load() != protocol.InputWindow+1 || len(s.throwaways()) > 0 {
		t.Errorf("got %v after %d reads, and left %v", err, input.reads.Load(), s.throwaways())
	}
}

type fullDisk struct{}

var errBroken = errors.New("broken")

func (fullDisk) Write([]byte) (int, error) { return 0, errBroken }

func TestABrokenStreamIsNeitherSuccessNorTheEndOfInput(t *testing.T) {
	s := newSite(t, "", server)
	half := io.MultiReader(strings.NewReader("DELETE FROM orders"), iotest.ErrReader(errBroken))
	if _, err := Exec(t.Context(), s.fleet(), "a", inside("app", "cat; touch /done"), streamsOf(half, io.Discard)); !errors.Is(err, errBroken) {
		t.Errorf("with broken input: %v", err)
	}
	status, err := Exec(t.Context(), s.fleet(), "a", inside("app", "test -e /done"), streamsOf(strings.NewReader(""), io.Discard))
	if err != nil || status != 1 {
		t.Errorf("the command went on with half its input: %d, %v", status, err)
	}
	if _, err := Exec(t.Context(), s.fleet(), "a", inside("app", "echo row"), streamsOf(new(endless), fullDisk{})); !errors.Is(err, errBroken) {
		t.Errorf("with broken output: %v", err)
	}
}

func TestAContainerMustBeNamedWhereThereAreSeveral(t *testing.T) {
	s := newSite(t, adminSecret, server, database)
	for named, says := range map[string]string{
		"app":     "app has several containers; name one: app.server or app.db",
		"app.web": `app has no container or service "web"; it has app.server and app.db`,
		"ap":      `did you mean "app"`,
	} {
		fleettest.RequireError(t, s.failure(inside(named, "exit 0")), fault.Invalid, says)
	}
	imagetest.Check(s.Engine.Stop(t.Context(), s.name("app.server")))
	fleettest.RequireError(t, s.failure(inside("app.server", "exit 0")), fault.Failed, "isn't running")
	if got := s.output(inCopy("app.server", "echo $WORD")); got != "one\n" {
		t.Errorf("a copy of the stopped container says %q", got)
	}
}

func TestACopyHasTheSecretsAndDataButNoneOfTheTraffic(t *testing.T) {
	s := newSite(t, adminSecret, database)
	if got, want := s.output(inCopy("app", "echo $PASSWORD; touch /data/row; touch /own")), s.Read("a/admin")+"\n"; got != want || len(want) < 10 {
		t.Errorf("the password is %q, want %q", got, want)
	}
	s.output(inside("app", "test -e /data/row"))

	input, typing := io.Pipe()
	wait := s.background(t.Context(), inCopy("app", "cat"), input)
	copied, own := s.Engine.Spec(s.throwaways()[0]), s.Engine.Spec(s.name("app.db"))
	if len(copied.Ports)+len(copied.Labels) > 0 || copied.Alias == own.Alias || copied.Restart || copied.OwnLabels[machine.ResourceLabel] != "" {
		t.Errorf("the copy could be taken for the service: %+v", copied)
	}
	if copied.ImageTag != own.ImageTag || copied.PrivateNetwork != own.PrivateNetwork {
		t.Errorf("the copy is %+v, of %+v", copied, own)
	}

	t.Log("it is no second writer, and outlasts a deploy")
	if node := imagetest.Must(inventory.Status(t.Context(), s.Open(), nil)).Nodes[0]; node.State != inventory.OK || len(node.Notes) > 0 {
		t.Errorf("the status is %+v", node)
	}
	s.Image("2", "lib")
	s.edit("layout:1", "layout:2")
	imagetest.Check(s.apply(rollout.Options{}))
	if !imagetest.Must(s.Engine.Inspect(t.Context(), copied.Name)).Running() {
		t.Error("the deploy ended it")
	}
	imagetest.Check(errors.Join(typing.Close(), wait()))
	if len(s.throwaways()) > 0 {
		t.Errorf("%v stays", s.throwaways())
	}
}

func TestACopyNeverStartsASecondServerOnLiveData(t *testing.T) {
	s := newSite(t, adminSecret, database)
	second := protocol.Exec{Target: target("app"), Throwaway: true, Args: []string{"/bin/sleep", "999"}}
	fleettest.RequireError(t, s.failure(second), fault.Refused, "a second server would write to /data")
	second.Args = nil
	fleettest.RequireError(t, s.failure(second), fault.Invalid, "no command")
}

func TestACopyThatWasLeftBehindGoesWithTheNextRunOrRelease(t *testing.T) {
	s := newSite(t, "", server)
	for _, next := range []func(){
		func() { s.output(inCopy("app", "exit 0")) },
		func() {
			s.edit("WORD: one", "WORD: two")
			imagetest.Check(s.apply(rollout.Options{}))
		},
	} {
		s.Engine.Before = func(verb, _ string) error {
			if verb == "remove" {
				return errBroken
			}
			return nil
		}
		s.output(inCopy("app", "exit 0"))
		s.Engine.Before = nil
		left := s.throwaways()
		next()
		if len(left) != 1 || len(s.throwaways()) > 0 || !strings.Contains(s.Log(), left[0]+" stays") {
			t.Errorf("first %v, and then %v:\n%s", left, s.throwaways(), s.Log())
		}
	}
}

func TestACopyRunsOnANodeWithNoInitProgram(t *testing.T) {
	s := newSite(t, "", server)
	var inits []bool
	s.Engine.Before = func(verb, name string) error {
		if verb != "start" {
			return nil
		}
		inits = append(inits, s.Engine.Spec(name).Init)
		if s.Engine.Spec(name).Init {
			return errBroken
		}
		return nil
	}
	if got := s.output(inCopy("app", "echo ran")); got != "ran\n" || !slices.Equal(inits, []bool{true, false}) {
		t.Errorf("got %q, with the inits %v", got, inits)
	}
}
