package ssh

import (
	"bytes"
	"compress/gzip"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/fault"
)

const agentFilePrefix = "outfit-agent-linux-"

var architecturePattern = regexp.MustCompile(`^[a-z0-9]+$`)

//go:embed embedded
var embedded embed.FS

// Agents finds the program to send to a node: one that a release has embedded, or
// outfit-agent-linux-<architecture> beside Outfit, or else Outfit itself if it runs there.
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

// OwnAgents returns those of the running program.
func OwnAgents() (*Agents, error) {
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	if err != nil {
		return nil, fmt.Errorf("finding Outfit's own program: %w", err)
	}
	return &Agents{Outfit: self}, nil
}

// Platforms returns those that there is an agent for.
func (a *Agents) Platforms() []string {
	platforms := []string{}
	inside, _ := embedded.ReadDir("embedded")       // the compiler has seen it
	beside, _ := os.ReadDir(filepath.Dir(a.Outfit)) // what can't be listed is left out
	for _, entry := range slices.Concat(inside, beside) {
		name := strings.TrimPrefix(strings.TrimSuffix(entry.Name(), ".gz"), "outfit-agent-")
		architecture, isLinux := strings.CutPrefix(name, "linux-")
		if isLinux && name != entry.Name() && architecturePattern.MatchString(architecture) {
			platforms = append(platforms, "linux/"+architecture)
		}
	}
	if runtime.GOOS == "linux" {
		platforms = append(platforms, "linux/"+runtime.GOARCH)
	}
	slices.Sort(platforms)
	return slices.Compact(platforms)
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
	beside := filepath.Join(filepath.Dir(a.Outfit), agentFilePrefix+architecture)
	program, err := unpack(architecture)
	if errors.Is(err, fs.ErrNotExist) {
		program, err = os.ReadFile(beside)
	}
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

func unpack(architecture string) ([]byte, error) {
	packed, err := embedded.ReadFile("embedded/linux-" + architecture + ".gz")
	if err != nil {
		return nil, err
	}
	program, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(program)
}
