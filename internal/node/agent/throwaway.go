package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/handlers"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
)

// throwawaysFolder has a file for each throwaway container, named after it and locked by the agent that runs it.
// One that isn't locked was left by an agent that was killed, or by a power cut.
const throwawaysFolder = "throwaways"

func (n *node) throwawayClaim(name string) string {
	return filepath.Join(n.Folder, throwawaysFolder, name)
}

// execInThrowaway runs a command in a copy of r's container, and removes the copy however that ends.
func (n *node) execInThrowaway(ctx context.Context, r resource.Resource, command engine.Command, streams engine.Streams) (int, error) {
	e, err := n.Engine(ctx)
	if err != nil {
		return 0, err
	}
	own := n.Root().ContainerName(r.ID)
	spec, err := handlers.ThrowawaySpec(n.Node, r, command, n.KeptHostsFile(own))
	if err != nil {
		return 0, err
	}
	if err := n.refuseSecondServer(ctx, r, spec, command.Args); err != nil {
		return 0, err
	}
	return n.runThrowaway(ctx, e, r.ID, spec, streams)
}

// runThrowaway names a container after a resource's id, runs it, and removes it however that ends.
func (n *node) runThrowaway(ctx context.Context, e engine.Engine, id string, spec engine.Spec, streams engine.Streams) (int, error) {
	discard, err := n.claimThrowaway(ctx, id, &spec)
	if err != nil {
		return 0, err
	}
	defer discard()
	spec.Terminal = streams.Terminal != nil
	return startThrowaway(ctx, e, spec, streams)
}

// claimThrowaway names a container that is about to be made, and returns what removes it.
func (n *node) claimThrowaway(ctx context.Context, id string, spec *engine.Spec) (discard func(), _ error) {
	n.sweepThrowaways(ctx)
	name := n.Root().ContainerName(id) + ".run-" + strings.ToLower(rand.Text()[:8])
	spec.Name = name
	spec.Alias = name
	spec.SharedLabels[machine.ProjectLabel] = n.Record.Project
	if err := os.MkdirAll(n.throwawayClaim(""), 0o700); err != nil {
		return nil, err
	}
	claim, err := atomicfile.Lock(n.throwawayClaim(name))
	if err != nil {
		return nil, err
	}
	return func() {
		n.discardThrowaway(ctx, name)
		_ = claim.Close() // its file has gone, or stays for a sweep
	}, nil
}

// startThrowaway puts the engine's init in front of the command, since a first process ignores Ctrl-C.
// It does without on a node that has no such program.
func startThrowaway(ctx context.Context, e engine.Engine, spec engine.Spec, streams engine.Streams) (int, error) {
	started := false
	tell := streams.Started
	streams.Started = func() {
		started = true
		tell()
	}
	try := func(spec engine.Spec) (int, error) {
		// A container that appeared after a cancelled request would never be removed.
		if err := e.Create(context.WithoutCancel(ctx), spec); err != nil {
			return 0, err
		}
		return e.StartAttached(ctx, spec.Name, streams)
	}
	withInit := spec
	withInit.Init = true
	status, err := try(withInit)
	if err == nil || started || spec.Init || ctx.Err() != nil {
		return status, err
	}
	if err := e.Remove(ctx, spec.Name); err != nil {
		return 0, err
	}
	return try(spec)
}

// refuseSecondServer keeps a copy from running the container's own command on data that the container is writing.
// A database's lock file doesn't prevent that, because neither container sees the other's processes.
func (n *node) refuseSecondServer(ctx context.Context, r resource.Resource, spec engine.Spec, args []string) error {
	written := slices.IndexFunc(spec.Volumes, func(v resource.Volume) bool { return !v.ReadOnly() })
	body, _ := r.Body.(*resource.Container) // only a container is copied
	image, err := n.Image(body.Image.Digest)
	if err != nil || written < 0 || !startsServer(args, body, image) {
		return err
	}
	if name, err := n.runningContainer(ctx, r); err != nil || name == "" {
		return err
	}
	refusal := fault.Refused.Errorf("that is its own command, so a second server would write to %s beside the one that runs", spec.Volumes[written].Target)
	return fault.WithHint(refusal, "`outfit exec` runs a command in the container itself, and `outfit restart` starts it afresh")
}

// startsServer reports whether a command line is the container's own, or the default of an image that keeps data.
func startsServer(args []string, c *resource.Container, image machine.Image) bool {
	config := image.Config.Config
	entrypoint, command := c.Entrypoint, c.Command
	if len(entrypoint) == 0 {
		entrypoint = config.Entrypoint
		if len(command) == 0 {
			command = config.Cmd
		}
	}
	lines := [][]string{command, slices.Concat(entrypoint, command)}
	if len(config.Volumes) > 0 {
		lines = append(lines, config.Cmd, slices.Concat(config.Entrypoint, config.Cmd))
	}
	return slices.ContainsFunc(lines, func(line []string) bool { return len(line) > 0 && slices.Equal(plainWords(line), plainWords(args)) })
}

// plainWords returns a command line without a shell around it, and without its program's folder.
func plainWords(line []string) []string {
	words := slices.Clone(line)
	if len(line) == 3 && path.Base(line[0]) == "sh" && line[1] == "-c" {
		words = strings.Fields(strings.TrimPrefix(line[2], "exec "))
	}
	if len(words) > 0 {
		words[0] = path.Base(words[0])
	}
	return words
}

// discardThrowaway only warns of a failure. The claim then stays for the next sweep.
func (n *node) discardThrowaway(ctx context.Context, name string) {
	ctx, cancel := machine.Uninterrupted(ctx)
	defer cancel()
	e, err := n.Engine(ctx)
	if err == nil {
		err = e.Remove(ctx, name)
	}
	if err != nil {
		n.emit(protocol.Event{Warning: fmt.Sprintf("the container %s stays until the next `outfit run` or release: %v", name, err)})
		return
	}
	_ = os.Remove(n.throwawayClaim(name)) // one that stays matches no container
}

// sweepThrowaways removes the throwaway containers whose agents have gone.
func (n *node) sweepThrowaways(ctx context.Context) {
	claims, _ := os.ReadDir(n.throwawayClaim("")) // there may never have been any
	for _, claim := range claims {
		if lock, err := atomicfile.TryLock(n.throwawayClaim(claim.Name())); err == nil {
			n.discardThrowaway(ctx, claim.Name())
			_ = lock.Close() // its file has gone
		}
	}
}

// isLiveThrowaway reports whether someone is running a command in the container, with `outfit run` or as a job.
func (n *node) isLiveThrowaway(c engine.Summary) bool {
	if c.Labels[machine.ThrowawayLabel] == "" {
		return false
	}
	if _, err := os.Lstat(n.throwawayClaim(c.Name)); err != nil {
		return false
	}
	lock, err := atomicfile.TryShare(n.throwawayClaim(c.Name))
	if err == nil {
		_ = lock.Close() // it was only a look
	}
	return errors.Is(err, atomicfile.ErrLocked)
}
