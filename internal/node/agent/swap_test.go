package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/testutil/enginetest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const webPort = 8080

var (
	firstChoice = regexp.MustCompile(fmt.Sprintf(`proto-dst %d tcp dport set (?:(\d+)|numgen.*\{ (.*) \})`, webPort))
	closedPorts = regexp.MustCompile(`proto-dst \{ (.*) \} fib daddr type local drop`)
)

// kernel stands in for nftables, and keeps the script that was last loaded.
type kernel struct{ script string }

func (k *kernel) nft(_ context.Context, script string, args ...string) ([]byte, error) {
	switch {
	case args[0] == "list" && k.script == "":
		return nil, errors.New("no such table")
	case strings.Contains(script, "delete table"):
		k.script = ""
	case args[0] == "-f":
		k.script = script
	}
	return []byte(k.script), nil
}

// swapSite is a site that can redirect. It fails its test if a connection to webPort could ever reach nothing,
// either now or after a boot, or if a spare port is ever open.
type swapSite struct {
	site
	// calls are the engine's changes, such as "stop web.next".
	calls *[]string
}

func newSwapSite(t *testing.T, first func(swapSite) []resource.Resource) swapSite {
	s := swapSite{site: newSite(t), calls: new([]string)}
	s.kernel = &kernel{}
	s.apply(first(s)...)
	s.engine.Before = func(verb, name string) error {
		*s.calls = append(*s.calls, verb+" "+s.short(name))
		s.checkServing(verb, name)
		return nil
	}
	return s
}

func (s swapSite) short(name string) string { return strings.TrimPrefix(name, s.nameOf("m.")) }

func (s swapSite) bootScript() string {
	text, _ := os.ReadFile(filepath.Join(s.root, "etc/outfit/filter-redirect.nft")) // there may be none
	return string(text)
}

// web is a container that is ready once it has started, and says its version.
func (s swapSite) web(version, replicas int) resource.Resource {
	r := withReady(s.container("m.web", fmt.Sprintf("echo v%d; touch /ready; sleep 999", version), webPort), "test -e /ready")
	r.Body.(*resource.Container).Replicas = replicas
	return r
}

func webOnly(replicas int) func(swapSite) []resource.Resource {
	return func(s swapSite) []resource.Resource { return []resource.Resource{s.web(1, replicas)} }
}

// receivers returns the names of the containers that a script leads webPort to, and "" for a port that none holds.
func (s swapSite) receivers(script string) []string {
	ports := []string{strconv.Itoa(webPort)}
	if match := firstChoice.FindStringSubmatch(script); match != nil {
		ports = regexp.MustCompile(`\d{4,}`).FindAllString(match[1]+match[2], -1)
	}
	names := make([]string, len(ports))
	for _, c := range imagetest.Must(s.engine.Running(s.Context())) {
		for _, port := range s.engine.Spec(c.Name).Ports {
			if at := slices.Index(ports, port.Outside().String()); at >= 0 {
				names[at] = c.Name
			}
		}
	}
	return names
}

func (s swapSite) checkServing(verb, name string) {
	for _, script := range []string{s.kernel.script, s.bootScript()} {
		for _, receiver := range s.receivers(script) {
			ready := s.engine.Exec(s.Context(), receiver, engine.Command{Args: enginetest.Shell("test -e /ready")}, io.Discard) == nil
			if !ready || receiver == name && (verb == "stop" || verb == "remove") {
				s.Errorf("after %v, connections go to %q", *s.calls, s.short(receiver))
			}
		}
		if verb != "start" || !strings.Contains(name, ".") {
			continue
		}
		for _, port := range s.engine.Spec(name).Ports {
			if !strings.Contains(strings.Join(closedPorts.FindAllString(script, -1), ""), port.Outside().String()) {
				s.Errorf("after %v, the spare port %s is open", *s.calls, port)
			}
		}
	}
}

// requireServing takes the containers that share new connections as "NAME=VERSION", and checks that there is no other.
func (s swapSite) requireServing(want ...string) {
	s.Helper()
	var got []string
	for _, name := range s.receivers(s.kernel.script) {
		version, _, _ := strings.Cut(strings.TrimPrefix(s.engine.Spec(name).Command[2], "echo "), ";")
		got = append(got, s.short(name)+"="+version)
	}
	all := imagetest.Must(s.engine.Labelled(s.Context(), machine.ResourceLabel, "m.web"))
	if !slices.Equal(got, want) || len(all) != len(want) {
		s.Fatalf("after %v, %v of %v serve; want %v", *s.calls, got, all, want)
	}
	if s.bootScript() != s.kernel.script || (s.kernel.script == "") != (len(want) == 1) {
		s.Fatalf("the kernel has %q, and a boot would load %q", s.kernel.script, s.bootScript())
	}
}

// requireCalls checks the starts and stops since it was last called.
func (s swapSite) requireCalls(want string) {
	s.Helper()
	got := slices.DeleteFunc(*s.calls, func(call string) bool { return !strings.HasPrefix(call, "st") })
	*s.calls = nil
	if strings.Join(got, ", ") != want {
		s.Errorf("got the calls %q, want %q", strings.Join(got, ", "), want)
	}
}

func TestAStandInServesWhileTheContainerIsReplaced(t *testing.T) {
	s := newSwapSite(t, webOnly(0))
	s.apply(s.web(2, 0))
	s.requireCalls("start web.next, stop web, start web, stop web.next")
	s.requireServing("web=v2")
	s.requireSettled(s.web(2, 0))
	if left, _ := os.ReadDir(filepath.Join(s.root, "etc")); len(left) > 0 {
		t.Errorf("left in /etc: %v", left)
	}
}

func TestAFailedStandInLeavesTheOldContainerAndItsFollowersAlone(t *testing.T) {
	for name, c := range map[string]struct{ script, message string }{
		"it exits at once": {crashes, "out of memory"},
		"it never passes":  {serves, "its check fails"},
	} {
		t.Run(name, func(t *testing.T) {
			follower := func(s swapSite) resource.Resource {
				r := s.container("m.follower", serves)
				r.RestartOn = []string{"m.web"}
				return r
			}
			s := newSwapSite(t, func(s swapSite) []resource.Resource { return []resource.Resource{s.web(1, 0), follower(s)} })
			next := s.with(withReady(s.container("m.web", c.script, webPort), "test -e /ready"), follower(s))
			if c.script == serves {
				next.timeout = 200 * time.Millisecond
			}
			s.requireWhole(s.fail(next, c.message, true))
			s.requireCalls("start web.next, stop web.next")
			s.requireServing("web=v1")
			s.requireSettled(s.web(1, 0), follower(s))
		})
	}
}

func TestTheOldContainerTakesOverFromAStandInThatDoesNotStayUp(t *testing.T) {
	s := newSwapSite(t, webOnly(0))
	crash := once("watching", func() {
		if got := s.receivers(s.kernel.script); s.short(got[0]) != "web.next" {
			t.Errorf("during the watch, connections go to %v", got)
		}
		s.engine.Break(s.nameOf("m.web") + ".next")
	})
	s.requireError(s.watchedApply(protocol.Timing{Watch: time.Minute}, crash, s.web(2, 0)), "container m.web: it didn't stay up")
	s.requireCalls("start web.next, stop web.next")
	s.requireServing("web=v1")
	s.requireSettled(s.web(1, 0))
}

func TestALaterFailureIsRevertedByASwap(t *testing.T) {
	s := newSwapSite(t, webOnly(0))
	s.requireWhole(s.fail(s.with(s.web(2, 0), s.container("m.other", crashes)), "out of memory", true))
	s.requireServing("web=v1")
}

func TestAChangedFileIsSwappedInAndBackOut(t *testing.T) {
	withFile := func(s swapSite, content string) []resource.Resource {
		web := s.web(1, 0)
		web.RestartOn = []string{"m.conf"}
		web.Body.(*resource.Container).Volumes = []resource.Volume{{Source: "/conf", Target: "/conf", Options: "ro"}}
		return []resource.Resource{{ID: "m.conf", Body: &resource.File{Path: "/conf", Content: content, Mode: 0o644}}, web}
	}
	s := newSwapSite(t, func(s swapSite) []resource.Resource { return withFile(s, "one") })
	s.apply(withFile(s, "two")...)
	s.requireCalls("start web.next, stop web, start web, stop web.next")

	crash := once("watching", func() { s.engine.Break(s.nameOf("m.web") + ".next") })
	s.requireError(s.watchedApply(protocol.Timing{Watch: time.Minute}, crash, withFile(s, "bad")...), "it didn't stay up")
	s.requireServing("web=v1")
	s.requireSettled(withFile(s, "two")...)
}

func TestReplicasAreAddedReplacedAndRemovedInTurn(t *testing.T) {
	s := newSwapSite(t, webOnly(0))
	s.apply(s.web(1, 3))
	s.requireCalls("start web.2, start web.3")
	s.requireServing("web=v1", "web.2=v1", "web.3=v1")
	s.requireSettled(s.web(1, 3))

	s.apply(s.web(2, 3))
	s.requireCalls("start web.next, stop web, start web, stop web.2, start web.2, stop web.3, start web.3, stop web.next")
	s.requireServing("web=v2", "web.2=v2", "web.3=v2")

	s.apply(s.web(2, 2))
	s.requireCalls("stop web.3")
	stopsFirst := s.web(3, 2)
	stopsFirst.Body.(*resource.Container).Update = resource.StopFirst
	s.apply(stopsFirst)
	s.requireCalls("stop web, start web, stop web.2, start web.2")
	s.requireServing("web=v3", "web.2=v3")

	s.apply(s.web(3, 0))
	s.requireCalls("stop web.2")
	s.requireServing("web=v3")
	s.requireSettled(s.web(3, 0))
}

func TestStatusRepairAndRemovalKnowEveryReplica(t *testing.T) {
	s := newSwapSite(t, webOnly(3))
	s.engine.Before = nil
	differences := func() string {
		report := imagetest.Must(s.connect(s.root).status(t.Context()))
		return fmt.Sprint(report.Observed["container:m.web"].Differences, report.Failing["container:m.web"])
	}
	first := imagetest.Must(s.engine.Inspect(t.Context(), s.nameOf("m.web"))).Started
	imagetest.Check(s.engine.Remove(t.Context(), s.nameOf("m.web")+".2"))
	if got := differences(); got != "[replica 2: it is missing]replica 2: it is missing" {
		t.Errorf("got %s", got)
	}
	s.apply(s.web(1, 3))
	s.kernel.script = ""
	if got := differences(); !strings.Contains(got, "its connections aren't spread") {
		t.Errorf("got %s", got)
	}
	s.apply(s.web(1, 3))
	s.requireServing("web=v1", "web.2=v1", "web.3=v1")
	if now := imagetest.Must(s.engine.Inspect(t.Context(), s.nameOf("m.web"))).Started; !now.Equal(first) {
		t.Error("a repair restarted the first replica")
	}
	s.apply()
	if left := s.engine.Contents(); len(left) > 0 || s.kernel.script+s.bootScript() != "" {
		t.Errorf("left: %v and %q", left, s.kernel.script)
	}
}

func TestAPortThatReplicasGiveUpIsNoLongerRedirected(t *testing.T) {
	s := newSwapSite(t, webOnly(2))
	s.engine.Before = nil
	moved := s.web(1, 2)
	moved.Body.(*resource.Container).Ports[0].Machine = 9090
	var whileItWaits []string
	look := once("created container m.taker", func() { whileItWaits = s.receivers(s.kernel.script) })
	imagetest.Check(s.watchedApply(protocol.Timing{}, look, s.container("m.taker", serves, webPort), moved))
	if !slices.Equal(whileItWaits, []string{s.nameOf("m.taker")}) {
		t.Errorf("the port led to %v", whileItWaits)
	}
	s.requireSettled(s.container("m.taker", serves, webPort), moved)
}

func TestASwapThatIsKilledAtAnyPointKeepsServingAndIsRevertedOrFinished(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		replicas  int
		old, next []string
	}{
		"one": {0, []string{"web=v1"}, []string{"web=v2"}},
		"two": {2, []string{"web=v1", "web.2=v1"}, []string{"web=v2", "web.2=v2"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, revert := range []bool{true, false} {
				for point, finished := 1, false; !finished; point++ {
					s := newSwapSite(t, webOnly(c.replicas))
					next := s.with(s.web(2, c.replicas))
					n, forward, back := next.stage(t, s.root)
					finished = s.killedAt(n, point, forward[:2]...)
					s.kernel.script = s.bootScript()
					s.checkServing("boot", "")
					if revert {
						killedAt(t, s.connect(s.root), never, back)
						s.requireServing(c.old...)
						s.requireSettled(s.web(1, c.replicas))
					} else {
						next.applyUntil(t, s.root, never)
						s.requireServing(c.next...)
						s.requireSettled(s.web(2, c.replicas))
					}
				}
			}
		})
	}
}

// killedAt also counts each of the engine's changes as a checkpoint.
func (s swapSite) killedAt(n *node, point int, requests ...protocol.Request) (finished bool) {
	check := s.engine.Before
	defer func() { s.engine.Before = check }()
	s.engine.Before = func(verb, name string) error {
		n.Checkpoint()
		return check(verb, name)
	}
	return killedAt(s.T, n, point, requests...)
}

func TestARevertOfAnUnfinishedTrialRestartsNothing(t *testing.T) {
	for point := 1; ; point++ {
		s := newSwapSite(t, webOnly(0))
		n, forward, back := s.with(s.web(2, 0)).stage(t, s.root)
		if s.killedAt(n, point, forward[:2]...) {
			t.Fatal("the stand-in never served")
		}
		if s.short(s.receivers(s.kernel.script)[0]) == "web.next" {
			killedAt(t, s.connect(s.root), never, back)
			s.requireCalls("start web.next, stop web.next")
			return
		}
	}
}

func TestSiblingsFindTheStandInByTheContainersName(t *testing.T) {
	names := resource.Resource{ID: resource.NamesID, Body: &resource.Names{Hosts: "192.0.2.1 n.internal\n"}}
	all := func(s swapSite, version int) []resource.Resource {
		return []resource.Resource{names, s.container("m.client", serves), s.container("n.stranger", serves), s.web(version, 0)}
	}
	s := newSwapSite(t, func(s swapSite) []resource.Resource { return all(s, 1) })
	hostsOf := func(id string) string {
		return string(imagetest.Must(os.ReadFile(filepath.Join(s.root, "var/lib/outfit/hosts", s.nameOf(id)))))
	}
	before := hostsOf("m.client")
	standIn := s.nameOf("m.web") + ".next"
	var seen []string
	s.engine.Before = func(verb, name string) error {
		address := imagetest.Must(s.engine.Inspect(t.Context(), standIn)).Address
		if verb == "start" || verb == "stop" {
			seen = append(seen, fmt.Sprint(verb, " ", s.short(name), " ", strings.Contains(hostsOf("m.client"), address.String()+" web ")))
		}
		if verb == "start" && name == standIn && s.engine.Spec(name).Alias != "" || hostsOf("n.stranger") != before {
			t.Error("the stand-in has the name in the engine's DNS, or in another module")
		}
		return nil
	}
	s.apply(all(s, 2)...)
	want := []string{"start web.next false", "stop web true", "start web true", "stop web.next false"}
	if !slices.Equal(seen, want) || hostsOf("m.client") != before {
		t.Errorf("got %q, and then %q", seen, hostsOf("m.client"))
	}
}

func TestAPinThatAKilledAgentLeftIsRemoved(t *testing.T) {
	names := resource.Resource{ID: resource.NamesID, Body: &resource.Names{Hosts: "192.0.2.1 n.internal\n"}}
	all := func(s swapSite, replicas int) []resource.Resource {
		return []resource.Resource{names, s.container("m.client", serves), s.web(1, replicas)}
	}
	for point := 1; ; point++ {
		s := newSwapSite(t, func(s swapSite) []resource.Resource { return all(s, 0) })
		isPinned := func() bool {
			hosts := imagetest.Must(os.ReadFile(filepath.Join(s.root, "var/lib/outfit/hosts", s.nameOf("m.client"))))
			return strings.Contains(string(hosts), machine.PinComment)
		}
		n, forward, back := s.with(all(s, 2)...).stage(t, s.root)
		if s.killedAt(n, point, forward[:2]...) {
			t.Fatal("the name was never pinned")
		}
		if isPinned() {
			killedAt(t, s.connect(s.root), never, back)
			if isPinned() {
				t.Error("the name stays pinned")
			}
			return
		}
	}
}

func TestAStandInWaitsOnlyForSiblingsThatHaveReadItsAddress(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux says who reads a file")
	}
	names := resource.Resource{ID: resource.NamesID, Body: &resource.Names{Hosts: "192.0.2.1 n.internal\n"}}
	all := func(s swapSite, version int) []resource.Resource {
		return []resource.Resource{names, s.container("m.client", serves), s.web(version, 0)}
	}
	s := newSwapSite(t, func(s swapSite) []resource.Resource { return all(s, 1) })
	failAfter := func(sibling func()) {
		crash := once("watching", func() {
			sibling()
			s.engine.Break(s.nameOf("m.web") + ".next")
		})
		s.requireError(s.watchedApply(protocol.Timing{Watch: time.Minute}, crash, all(s, 2)...), "it didn't stay up")
	}
	s.hostsCache = time.Hour
	failAfter(func() {})

	s.hostsCache = 200 * time.Millisecond
	var forgotten time.Time
	s.engine.Before = func(verb, _ string) error {
		if verb == "stop" && time.Now().Before(forgotten) {
			t.Error("the stand-in stops while a sibling may still dial it")
		}
		return nil
	}
	failAfter(func() {
		imagetest.Must(os.ReadFile(filepath.Join(s.root, "var/lib/outfit/hosts", s.nameOf("m.client"))))
		forgotten = time.Now().Add(s.hostsCache)
	})
}

func TestAPortOnAllAddressesIsNotLedToASpareOnOne(t *testing.T) {
	twoPorts := func(s swapSite) []resource.Resource {
		web := s.web(1, 2)
		body := web.Body.(*resource.Container)
		private := resource.Port{Address: netip.MustParseAddr("127.0.0.1"), Machine: 9090, Container: 80, Protocol: resource.TCP}
		body.Ports = slices.Insert(body.Ports, 0, private)
		return []resource.Resource{web}
	}
	s := newSwapSite(t, twoPorts)
	turns := firstChoice.FindString(s.kernel.script)
	for _, port := range s.engine.Spec(s.nameOf("m.web") + ".2").Ports {
		if strings.Contains(turns, fmt.Sprint(port.Machine)) == port.Address.IsValid() {
			t.Errorf("with the spare %s, the rule is %q", port, turns)
		}
	}
}

func TestACheckOfThePublishedPortIsAimedAtTheNewContainer(t *testing.T) {
	t.Parallel()
	// In the old container's place, these answer on the published port and on another.
	serve := func(address string) uint16 {
		listener := imagetest.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", address))
		server := &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), ReadHeaderTimeout: time.Minute}
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(func() { _ = server.Close() })
		return netip.MustParseAddrPort(listener.Addr().String()).Port()
	}
	published := serve("127.0.0.1:0")
	for name, check := range map[string]*resource.Check{
		"http":         {HTTP: resource.URL(fmt.Sprintf("http://127.0.0.1:%d/up", published))},
		"tcp":          {TCP: resource.Address(fmt.Sprint("localhost:", published))},
		"another port": {HTTP: resource.URL(fmt.Sprintf("http://127.0.0.1:%d/up", serve("127.0.0.1:0")))},
		"none":         nil,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			web := func(s swapSite, script string) resource.Resource {
				r := s.container("m.web", script)
				r.Ready = check
				r.Body.(*resource.Container).Update = resource.StartFirst
				r.Body.(*resource.Container).Ports = []resource.Port{{Machine: published, Container: published, Protocol: resource.TCP}}
				return r
			}
			s := newSwapSite(t, func(s swapSite) []resource.Resource { return []resource.Resource{web(s, serves)} })
			s.engine.Before = nil
			deaf := s.with(web(s, "sleep 998"))
			deaf.timeout = 700 * time.Millisecond // enough for a TCP check to pass
			s.requireWhole(s.fail(deaf, "it didn't become ready", true))
			s.requireSettled(web(s, serves))
		})
	}
}
