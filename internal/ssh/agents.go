package ssh

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/fault"
)

var architecturePattern = regexp.MustCompile(`^[a-z0-9]+$`)

// Agents finds the program to send to a node: outfit-agent-linux-<architecture> beside
// Outfit, or else Outfit itself if it runs there.
type Agents struct {
	// Outfit is the path of this program.
	Outfit string

	mu    sync.Mutex
	found map[string]Agent
}

// Agent is a program that serves the protocol when run with the argument "agent".
type Agent struct {
	program []byte
	digest  digest.Digest
}

// For returns the agent for Linux on an architecture as Go names it.
func (a *Agents) For(architecture string) (Agent, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if agent, found := a.found[architecture]; found {
		return agent, nil
	}
	if !architecturePattern.MatchString(architecture) {
		return Agent{}, fmt.Errorf("the node's architecture %q is unknown", architecture)
	}
	beside := filepath.Join(filepath.Dir(a.Outfit), "outfit-agent-linux-"+architecture)
	program, err := os.ReadFile(beside)
	if errors.Is(err, fs.ErrNotExist) {
		if runtime.GOOS != "linux" || runtime.GOARCH != architecture {
			return Agent{}, fault.WithHint(fmt.Errorf("this Outfit has no agent for linux/%s", architecture), fmt.Sprintf(
				"in Outfit's source, run: CGO_ENABLED=0 GOOS=linux GOARCH=%s go build -o %s ./cmd/outfit-agent", architecture, beside))
		}
		program, err = os.ReadFile(a.Outfit)
	}
	if err != nil {
		return Agent{}, fmt.Errorf("reading the agent: %w", err)
	}
	if a.found == nil {
		a.found = map[string]Agent{}
	}
	a.found[architecture] = Agent{program, digest.FromBytes(program)}
	return a.found[architecture], nil
}
