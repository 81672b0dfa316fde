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

const testTimingFlags = "-s -w -X github.com/outfit/outfit/internal/node/protocol.timingProfile=test"

// buildQuickOutfit links Outfit and its agent with protocol's test timing, and returns Outfit's path.
var buildQuickOutfit = sync.OnceValues(func() (string, error) {
	folder := filepath.Join(filepath.Dir(builtOutfit), "quick")
	for name, source := range map[string]string{
		"outfit":                               "../../cmd/outfit",
		"outfit-agent-linux-" + runtime.GOARCH: "../../cmd/outfit-agent",
	} {
		output := filepath.Join(folder, name)
		build := exec.CommandContext(context.Background(), "go", "build", "-trimpath", "-ldflags", testTimingFlags, "-o", output, source)
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if printed, err := build.CombinedOutput(); err != nil {
			return "", fmt.Errorf("building %s: %w\n%s", name, err, printed)
		}
	}
	return filepath.Join(folder, "outfit"), nil
})

// newQuickProject is for a test that would otherwise wait for a node's timer, which here runs out after 10 seconds.
func newQuickProject(t *testing.T) *project {
	t.Helper()
	program, err := buildQuickOutfit()
	if err != nil {
		t.Fatal(err)
	}
	p := newProject(t)
	p.program = program
	return p
}
