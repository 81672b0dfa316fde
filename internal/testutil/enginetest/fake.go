// Package enginetest has a stand-in for a container engine, and the contract suite that it, Docker and Podman all pass.
package enginetest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/blob"
)

// Fake is an engine in memory. Its containers understand the few commands that run describes.
type Fake struct {
	// Before, if set, is called before each change, with a verb such as "start" and a name.
	// An error refuses the change.
	Before func(verb, name string) error

	// VolumeFolder, if set, holds the volumes' files. Otherwise they are in memory, and have no Path.
	VolumeFolder string

	mu         sync.Mutex
	name       string
	images     map[string][]digest.Digest
	containers map[string]*container
	networks   map[string]bool
	volumes    map[string]*volume
	// lastAddress is the one that was last given to a container.
	lastAddress netip.Addr
}

var _ engine.Engine = (*Fake)(nil)

type container struct {
	spec     engine.Spec
	status   engine.Status
	exitCode int
	started  time.Time
	restarts int
	// address is on the loopback network, so that a test can listen there in its place.
	address netip.Addr
	log     bytes.Buffer
	// logged has when each byte of the log was written.
	logged []time.Time
	files  files
	// mounts are open while it runs, as the kernel holds on to what is mounted.
	mounts []*os.File
	// ended is closed when it stops.
	ended chan struct{}
}

// NewFake returns an empty engine that goes by a name.
func NewFake(name string) *Fake {
	return &Fake{
		name:        name,
		lastAddress: netip.MustParseAddr("127.77.0.1"),
		images:      map[string][]digest.Digest{},
		containers:  map[string]*container{},
		networks:    map[string]bool{},
		volumes:     map[string]*volume{},
	}
}

// Connect is an engine.Connector.
func (f *Fake) Connect(_ context.Context, required string) (engine.Engine, error) {
	if required != "" && required != f.name {
		return nil, fmt.Errorf("the node's containers are on %s, which is not running", required)
	}
	return f, nil
}

// Name implements engine.Engine.
func (f *Fake) Name() string { return f.name }

// Close implements engine.Engine. The containers run on.
func (*Fake) Close() {}

// Spec returns what a container was created from.
func (f *Fake) Spec(name string) engine.Spec {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.containers[name].spec
}

// Crash acts as if a running container had ended at some time, and the engine had started it again at once.
func (f *Fake) Crash(name string, at time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.containers[name].started = at
	f.containers[name].restarts++
}

// Break makes a running container exit each time that it starts, from now until it is removed.
func (f *Fake) Break(name string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	c := f.containers[name]
	c.spec.Command = Shell("echo broken; exit 1")
	c.spec.Entrypoint = nil
	c.status = engine.Restarting
	c.exitCode = 1
}

// Contents lists the containers, images and networks, in order. Volumes aren't listed.
func (f *Fake) Contents() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	all := slices.Collect(maps.Keys(f.containers))
	all = slices.AppendSeq(all, maps.Keys(f.images))
	all = slices.AppendSeq(all, maps.Keys(f.networks))
	slices.Sort(all)
	return all
}

// change calls Before, and then act under the lock.
func (f *Fake) change(ctx context.Context, verb, name string, act func() error) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if f.Before != nil {
		if err := f.Before(verb, name); err != nil {
			return err
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return act()
}

func errNoContainer(name string) error { return fmt.Errorf("no such container: %s", name) }

// HasImage implements engine.Engine.
func (f *Fake) HasImage(_ context.Context, tag string, wanted oci.Runnable) (bool, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	layers, has := f.images[tag]
	return has && slices.Equal(layers, wanted.Config.RootFS.DiffIDs), nil
}

// LoadImage implements engine.Engine.
func (f *Fake) LoadImage(ctx context.Context, tag string, wanted oci.Runnable, blobs blob.Folder) error {
	return f.change(ctx, "load", tag, func() error {
		for _, layer := range wanted.Manifest.Layers {
			if err := blobs.Check(layer.Digest); err != nil {
				return err
			}
		}
		f.images[tag] = wanted.Config.RootFS.DiffIDs
		return nil
	})
}

// RemoveImage implements engine.Engine.
func (f *Fake) RemoveImage(ctx context.Context, tag string) error {
	return f.change(ctx, "remove image", tag, func() error {
		for name, c := range f.containers {
			if c.spec.ImageTag == tag {
				return fmt.Errorf("the container %s uses the image", name)
			}
		}
		delete(f.images, tag)
		return nil
	})
}

// RemoveNetwork implements engine.Engine.
func (f *Fake) RemoveNetwork(ctx context.Context, network string) error {
	return f.change(ctx, "remove network", network, func() error {
		for name, c := range f.containers {
			if c.isUp() && c.network() == network {
				return fmt.Errorf("the container %s is on the network", name)
			}
		}
		delete(f.networks, network)
		return nil
	})
}

// Inspect implements engine.Engine. A container that keeps ending has restarted once more each time.
func (f *Fake) Inspect(_ context.Context, name string) (engine.State, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	c := f.containers[name]
	if c == nil {
		return engine.State{}, nil
	}
	if c.status == engine.Restarting {
		c.started = time.Now()
		c.restarts++
	}
	return engine.State{
		Exists:        true,
		Status:        c.status,
		ExitCode:      c.exitCode,
		Started:       c.started,
		Restarts:      c.restarts,
		Labels:        c.labels(),
		Address:       c.address,
		Ports:         c.spec.Ports,
		DeletedMounts: c.deletedMounts(),
	}, nil
}

// Running implements engine.Engine.
func (f *Fake) Running(context.Context) ([]engine.Summary, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var running []engine.Summary
	for name, c := range f.containers {
		if c.status == engine.Running {
			running = append(running, engine.Summary{Name: name, Image: c.spec.ImageTag, Labels: c.labels(), Mounts: c.listedMounts()})
		}
	}
	return running, nil
}

// Labelled implements engine.Engine.
func (f *Fake) Labelled(_ context.Context, label, value string) ([]string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var names []string
	for name, c := range f.containers {
		if found, has := c.labels()[label]; has && found == value {
			names = append(names, name)
		}
	}
	return names, nil
}

// Create implements engine.Engine.
func (f *Fake) Create(ctx context.Context, spec engine.Spec) error {
	return f.change(ctx, "create", spec.Name, func() error {
		if f.containers[spec.Name] != nil {
			return fmt.Errorf("the name %s is in use", spec.Name)
		}
		if _, has := f.images[spec.ImageTag]; !has {
			return fmt.Errorf("no such image: %s", spec.ImageTag)
		}
		if !slices.Contains([]string{"", "none", "json-file", "journald"}, spec.Logging.Driver) {
			return fmt.Errorf("no such log driver: %s", spec.Logging.Driver)
		}
		c := &container{spec: spec, status: "created", files: files{}, ended: make(chan struct{})}
		close(c.ended)
		if c.network() != "" {
			f.networks[c.network()] = true
		}
		f.createVolumes(spec)
		f.containers[spec.Name] = c
		return nil
	})
}

// Start implements engine.Engine.
func (f *Fake) Start(ctx context.Context, name string) error {
	return f.change(ctx, "start", name, func() error {
		c := f.containers[name]
		if c == nil {
			return errNoContainer(name)
		}
		if c.isUp() {
			return nil
		}
		if err := f.attach(c); err != nil {
			return err
		}
		c.ended = make(chan struct{})
		c.started = time.Now()
		c.restarts = 0
		exitCode, stays := f.run(c, slices.Concat(c.spec.Entrypoint, c.spec.Command), nil, &c.log)
		c.logged = append(c.logged, slices.Repeat([]time.Time{c.started}, c.log.Len()-len(c.logged))...)
		switch {
		case stays:
			c.status = engine.Running
		case c.spec.Restart:
			c.status = engine.Restarting
			c.exitCode = exitCode
		default:
			c.end(exitCode)
		}
		return nil
	})
}

// attach gives a container its network, ports and mounts.
func (f *Fake) attach(c *container) error {
	if c.network() != "" && !f.networks[c.network()] {
		return fmt.Errorf("no such network: %s", c.network())
	}
	for _, other := range f.containers {
		for _, port := range c.spec.Ports {
			if other.isUp() && slices.ContainsFunc(other.spec.Ports, port.Clashes) {
				return fmt.Errorf("the port %s is already allocated", port.Outside())
			}
		}
	}
	for _, volume := range c.spec.Volumes {
		if volume.Named() {
			continue
		}
		source, err := os.Open(volume.Source)
		if errors.Is(err, syscall.ENXIO) { // a socket can be mounted, though not opened
			continue
		} else if err != nil {
			return err
		}
		c.mounts = append(c.mounts, source)
	}
	if c.network() != "" {
		f.lastAddress = f.lastAddress.Next()
		c.address = f.lastAddress
	}
	return nil
}

// killed is the exit status after SIGKILL.
const killed = 137

// Stop implements engine.Engine.
func (f *Fake) Stop(ctx context.Context, name string) error {
	return f.change(ctx, "stop", name, func() error {
		f.kill(name)
		return nil
	})
}

// Pause implements engine.Engine. It changes only the container's status.
func (f *Fake) Pause(ctx context.Context, name string) error {
	return f.change(ctx, "pause", name, func() error {
		c := f.containers[name]
		if c == nil || c.status != engine.Running {
			return fmt.Errorf("the container %s isn't running", name)
		}
		c.status = engine.Paused
		return nil
	})
}

// Resume implements engine.Engine.
func (f *Fake) Resume(ctx context.Context, name string) error {
	return f.change(ctx, "resume", name, func() error {
		if c := f.containers[name]; c != nil && c.status == engine.Paused {
			c.status = engine.Running
		}
		return nil
	})
}

// Remove implements engine.Engine.
func (f *Fake) Remove(ctx context.Context, name string) error {
	return f.change(ctx, "remove", name, func() error {
		f.kill(name)
		delete(f.containers, name)
		return nil
	})
}

func (f *Fake) kill(name string) {
	if c := f.containers[name]; c != nil && c.isUp() {
		c.end(killed)
	}
}

// Wait implements engine.Engine.
func (f *Fake) Wait(ctx context.Context, name string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	c := f.containers[name]
	if c == nil {
		return errNoContainer(name)
	}
	if err := f.awaitEnd(ctx, c); err != nil {
		return err
	}
	return exitError(c.exitCode)
}

// awaitEnd gives up the lock while it waits.
func (f *Fake) awaitEnd(ctx context.Context, c *container) error {
	ended := c.ended
	f.mu.Unlock()
	defer f.mu.Lock()
	select {
	case <-ended:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Exec implements engine.Engine.
func (f *Fake) Exec(ctx context.Context, name string, command engine.Command, output io.Writer) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	c := f.containers[name]
	if c == nil || c.status != engine.Running {
		return fmt.Errorf("the container %s is not running", name)
	}
	exitCode, stays := f.run(c, command.Args, command.Env, output)
	if stays {
		return cmp.Or(f.awaitEnd(ctx, c), exitError(killed))
	}
	return exitError(exitCode)
}

// Log implements engine.Engine.
func (f *Fake) Log(ctx context.Context, name string, span tail.Span, output io.Writer) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	c := f.containers[name]
	if c == nil {
		return errNoContainer(name)
	}
	if c.spec.Logging.Driver == "none" {
		return fmt.Errorf("the container %s keeps no log", name)
	}
	earlier, _ := slices.BinarySearchFunc(c.logged, span.Since, time.Time.Compare)
	lines := slices.Collect(strings.Lines(c.log.String()[earlier:]))
	if span.Since.IsZero() {
		lines = lines[max(len(lines)-span.Lines, 0):]
	}
	if _, err := io.WriteString(output, strings.Join(lines, "")); err != nil || !span.Follow {
		return err
	}
	return f.awaitEnd(ctx, c)
}

func exitError(code int) error {
	if code == 0 {
		return nil
	}
	return fmt.Errorf("exit status %d", code)
}

func (c *container) isUp() bool {
	return c.status == engine.Running || c.status == engine.Restarting || c.status == engine.Paused
}

func (c *container) end(exitCode int) {
	c.status = engine.Exited
	c.exitCode = exitCode
	for _, source := range c.mounts {
		_ = source.Close() // only read from
	}
	c.mounts = nil
	c.address = netip.Addr{}
	close(c.ended)
}

// network returns the private one, if the container is on it.
func (c *container) network() string {
	if c.spec.Network != "" {
		return ""
	}
	return c.spec.PrivateNetwork
}

func (c *container) labels() map[string]string {
	labels := map[string]string{}
	for key, value := range c.spec.Labels {
		labels[string(key)] = value
	}
	maps.Copy(labels, c.spec.SharedLabels)
	maps.Copy(labels, c.spec.OwnLabels)
	return labels
}

func (c *container) deletedMounts() []string {
	var names []string
	for _, source := range c.mounts {
		mounted, _ := source.Stat() // a file that is missing is the same as no other
		present, _ := os.Stat(source.Name())
		if !os.SameFile(mounted, present) {
			names = append(names, filepath.Base(source.Name()))
		}
	}
	return names
}

// CheckRules finds nothing wrong, since a Fake has no firewall rules to lose.
func (*Fake) CheckRules(context.Context) error { return nil }
