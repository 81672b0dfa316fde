//go:build e2e

// Package e2e runs the built programs against real hosts, engines and a real registry.
// Run it with `make e2e`, which starts it inside the lab's own network.
package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/labtest"
)

// controllerAddress is on the lab's own bridge.
const controllerAddress = "10.177.0.1"

var (
	builtOutfit  = imagetest.Must(filepath.Abs("../../bin/outfit"))
	sshConfig    = labtest.SSHConfig()
	postgresRoot = os.Getenv("LAB_POSTGRES")
	serversRoot  = os.Getenv("LAB_SERVERS")
	gosuPath     = os.Getenv("LAB_GOSU")
	busyboxPath  = filepath.Join(os.Getenv("LAB_BASE"), "bin/busybox")
	engines      = []string{"docker", "podman"}
	lastHost     atomic.Int32
)

func TestMain(m *testing.M) {
	labtest.Require()
	os.Exit(m.Run())
}

// host is a freshly booted machine.
type host struct {
	t                     *testing.T
	number                int
	name, address, engine string
}

func boot(t *testing.T, engine string) *host {
	t.Helper()
	n := int(lastHost.Add(1))
	labtest.Boot(t, n, engine)
	return &host{t, n, fmt.Sprintf("h%d", n), fmt.Sprintf("10.177.0.%d", 10+n), engine}
}

// address6 is the host's other address on the lab's bridge.
func (h *host) address6() string {
	return "fd77::" + h.address[strings.LastIndexByte(h.address, '.')+1:]
}

func (h *host) reboot() {
	h.t.Helper()
	labtest.Reboot(h.t, h.number)
}

// try runs a script on the host, apart from SSH. In it, $engine is the host's engine.
func (h *host) try(script string) clitest.Result {
	h.t.Helper()
	return labtest.Try(h.t, h.number, script, "engine="+h.engine)
}

func (h *host) run(script string) string {
	h.t.Helper()
	return strings.TrimSpace(h.try(script).Exits(0).Stdout)
}

func (h *host) expect(script, want string) {
	h.t.Helper()
	if got := h.run(script); got != want {
		h.t.Errorf("%s on %s: got %q, want %q", script, h.engine, got, want)
	}
}

// await waits for a script to succeed.
func (h *host) await(script string) {
	h.t.Helper()
	clitest.Await(h.t, script, func() bool { return h.try(script).Code == 0 })
}

// onEachEngine runs a test on a fresh host of each kind.
func onEachEngine(t *testing.T, test func(*testing.T, *host)) {
	for _, engine := range engines {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			test(t, boot(t, engine))
		})
	}
}
