//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
)

const (
	timingFlags = "-s -w -X github.com/outfit/outfit/internal/node/protocol.timingProfile="
	agentFile   = "outfit-agent-linux-" + runtime.GOARCH
)

// link builds one of the programs with a profile of protocol's timing.
func link(command, profile, output string) error {
	flags := timingFlags + profile
	build := exec.CommandContext(context.Background(), "go", "build", "-trimpath", "-ldflags", flags, "-o", output, "../../cmd/"+command)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if printed, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building %s: %w\n%s", command, err, printed)
	}
	return nil
}

// buildUnwatchedOutfit puts the built Outfit beside an agent that doesn't watch new workloads, and returns Outfit's path.
var buildUnwatchedOutfit = sync.OnceValues(func() (string, error) {
	folder := filepath.Join(filepath.Dir(builtOutfit), "unwatched")
	if err := link("outfit-agent", "unwatched", filepath.Join(folder, agentFile)); err != nil {
		return "", err
	}
	program := filepath.Join(folder, "outfit")
	if err := os.RemoveAll(program); err != nil {
		return "", err
	}
	return program, os.Link(builtOutfit, program)
})

// buildQuickOutfit links Outfit and its agent with protocol's test timing, and returns Outfit's path.
var buildQuickOutfit = sync.OnceValues(func() (string, error) {
	folder := filepath.Join(filepath.Dir(builtOutfit), "quick")
	if err := link("outfit-agent", "test", filepath.Join(folder, agentFile)); err != nil {
		return "", err
	}
	program := filepath.Join(folder, "outfit")
	return program, link("outfit", "test", program)
})

func built(t *testing.T, build func() (string, error)) string {
	t.Helper()
	program, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return program
}

// newQuickProject is for a test that would otherwise wait for a node's timer, which here runs out after 10 seconds.
func newQuickProject(t *testing.T) *project {
	t.Helper()
	p := newProject(t)
	p.program = built(t, buildQuickOutfit)
	return p
}

// newWatchedProject has a release's own timing, so each apply that starts a workload watches it.
func newWatchedProject(t *testing.T) *project {
	t.Helper()
	p := newProject(t)
	p.program = builtOutfit
	return p
}
