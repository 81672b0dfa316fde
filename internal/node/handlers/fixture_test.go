package handlers

import (
	"context"
	"errors"
	"io"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/node/change"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/testutil/enginetest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// fixture is a node under a temporary root, with its real journal and files. The engine is the stand-in,
// and system answers for systemd and the network, which only the lab has for real.
type fixture struct {
	*testing.T
	node     *change.Node
	engine   *enginetest.Fake
	system   *system
	scope    change.Scope
	warnings []string
}

func newFixture(t *testing.T) *fixture { return newFixtureOn(t, engine.Docker) }

func newFixtureOn(t *testing.T, engineName string) *fixture {
	f := &fixture{T: t, engine: enginetest.NewFake(engineName)}
	f.node = change.NewNode(change.Options{
		Root:       machine.Root(t.TempDir()),
		Connect:    f.engine.Connect,
		OpenSecret: func(resource.Secret) (string, error) { return "hunter2", nil },
	})
	imagetest.Check(f.node.Lock("release"))
	t.Cleanup(f.node.Close)
	imagetest.Check(f.node.Write(journal.Change{Release: &journal.Release{Release: resource.Release{ID: "release"}}}))
	f.system = &system{node: f.node}
	f.scope = change.Scope{
		Declaration: resource.Declaration{Project: "p", Modules: map[string]resource.Module{}},
		Note:        func(string) {},
		Warn:        func(text string) { f.warnings = append(f.warnings, text) },
	}
	return f
}

// The real node is embedded one level deeper than system, so that system's methods win.
type (
	realReader struct{ machine.Reader }
	realWriter struct{ machine.Writer }
	reader     struct {
		realReader
		*system
	}
	writer struct {
		realWriter
		*system
	}
)

func (f *fixture) reader() machine.Reader { return reader{realReader{f.node}, f.system} }

func declare(id string, body resource.Body) resource.Resource {
	return resource.Resource{ID: id, Body: body}
}

// image gives the node and its engine an image.
func (f *fixture) image(config v1.ImageConfig, entries ...string) resource.Image {
	manifest := imagetest.Layout(f.node.Blobs).Image(runtime.GOARCH, config, imagetest.Gzip(imagetest.Tar(entries...)))
	kept := &journal.Image{Name: "m/i", Manifest: manifest}
	imagetest.Check(f.node.Write(journal.Change{Images: map[digest.Digest]*journal.Image{manifest.Digest: kept}}))
	image := imagetest.Must(f.node.Image(manifest.Digest))
	imagetest.Check(f.engine.LoadImage(f.Context(), image.Tag, image.Runnable, f.node.Blobs))
	return resource.Image{Name: kept.Name, Digest: manifest.Digest}
}

func (f *fixture) try(r resource.Resource, step plan.Step) error {
	handler := For(r)
	if preparer, prepares := handler.(Preparer); prepares {
		if err := preparer.Prepare(f.Context(), f.reader()); err != nil {
			return err
		}
	}
	started := imagetest.Must(f.node.StartApply(f.scope, r, 0, nil))
	f.system.applying = r.Key()
	if err := handler.Apply(f.Context(), writer{realWriter{started}, f.system}, step); err != nil {
		return err
	}
	return started.Finish()
}

// apply also checks that the resource then shows no difference.
func (f *fixture) apply(r resource.Resource) {
	f.Helper()
	if err := f.try(r, plan.Step{}); err != nil {
		f.Fatal(err)
	}
	f.differs(r)
}

func (f *fixture) remove(r resource.Resource) {
	f.Helper()
	started := imagetest.Must(f.node.StartRemoval(f.scope, r.Key(), nil))
	if err := For(r).Remove(f.Context(), writer{realWriter{started}, f.system}); err != nil {
		f.Fatal(err)
	}
	imagetest.Check(started.Finish())
}

func (f *fixture) observe(r resource.Resource) (plan.Observation, error) {
	return For(r).Observe(f.Context(), f.reader())
}

// differs checks all of a resource's differences.
func (f *fixture) differs(r resource.Resource, want ...string) {
	f.Helper()
	observation, err := f.observe(r)
	if err != nil || !slices.Equal(observation.Differences, want) {
		f.Errorf("%s: got %q and %v, want %q", r.ID, observation.Differences, err, want)
	}
}

func (f *fixture) fails(err error, want string) {
	f.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		f.Errorf("got %v, want %q", err, want)
	}
}

func (f *fixture) real(p string) string { return f.node.Root().Real(p) }

func (f *fixture) write(p, content string) { imagetest.WriteFile(f.real(p), []byte(content)) }

const absent = "(absent)"

func (f *fixture) holds(p, want string) {
	f.Helper()
	content, _ := os.ReadFile(f.real(p)) // a folder has none
	got := string(content)
	if _, err := os.Lstat(f.real(p)); err != nil {
		got = absent
	}
	if got != want {
		f.Errorf("%s holds %q, want %q", p, got, want)
	}
}

// system has one unit, one table and one interface, and lists the changes that it is asked for.
type system struct {
	node     *change.Node
	applying resource.Key
	calls    []string
	// failing is the call that fails.
	failing string

	systemd           bool
	unit              machine.Unit
	table             string
	hasMachineAddress bool
	link              machine.Interface
	peers             map[string]machine.Peer
}

func (s *system) call(verb string) error {
	if verb == s.failing {
		return errors.New(verb + " failed")
	}
	s.calls = append(s.calls, verb)
	return nil
}

// called checks the calls since it was last called.
func (f *fixture) called(want string) {
	f.Helper()
	if got := strings.Join(f.system.calls, " "); got != want {
		f.Errorf("got the calls %q, want %q", got, want)
	}
	f.system.calls = nil
}

func (s *system) HasSystemd() bool { return s.systemd }

func (*system) HasProgram(string) bool { return true }

func (s *system) Unit(context.Context, resource.UnitName) (machine.Unit, error) { return s.unit, nil }

func (*system) UnitLog(_ context.Context, _ resource.UnitName, _ tail.Span, output io.Writer) error {
	_, err := io.WriteString(output, "the unit's last words")
	return err
}

func (s *system) RecordUnit(context.Context) error {
	return s.node.Amend(s.applying, func(e *journal.Entry) {
		if e.Unit == nil {
			e.Unit = &machine.UnitBefore{Enabled: s.unit.FileState == "enabled", Active: s.unit.Active()}
		}
	})
}

func (s *system) Systemctl(_ context.Context, verb string, _ resource.UnitName) error {
	if verb == "reset-failed" {
		return nil
	}
	if err := s.call(verb); err != nil {
		return err
	}
	switch verb {
	case "start", "restart":
		s.unit.State = "active"
	case "stop":
		s.unit.State = "inactive"
	case "enable", "disable":
		s.unit.FileState = verb + "d"
	}
	return nil
}

func (s *system) WantAtBoot(context.Context, resource.UnitName) error {
	s.unit.FileState = "enabled"
	return s.call("add-wants")
}

func (s *system) ReloadSystemd(context.Context) error { return s.call("daemon-reload") }

func (s *system) FilterDigest(context.Context) (digest.Digest, error) {
	if s.table == "" {
		return "", errors.New("no such table")
	}
	return digest.FromString(s.table), nil
}

func (s *system) LoadFilter(_ context.Context, rules string) error {
	if err := s.call("load"); err != nil {
		return err
	}
	s.table = rules
	return s.node.Amend(s.applying, func(e *journal.Entry) { e.Loaded = digest.FromString(rules) })
}

func (s *system) DeleteFilter(context.Context) error { return s.call("delete") }

func (s *system) HasAddress(address netip.Addr) bool {
	return address.IsLoopback() || s.hasMachineAddress
}

func (s *system) SetMachineAddress(_ context.Context, present bool) error {
	s.hasMachineAddress = present
	return nil
}

func (s *system) Interface(string) (machine.Interface, error) { return s.link, nil }

func (s *system) WireGuardPeers(context.Context, string) (map[string]machine.Peer, error) {
	return s.peers, nil
}

func (*system) BridgeAddress(netip.Addr) netip.Addr { return netip.MustParseAddr("192.0.2.9") }

func (*system) MachineHosts() (machine.Hosts, error) {
	return machine.Hosts{Exists: true, Rest: "192.0.2.1 inherited\n"}, nil
}
