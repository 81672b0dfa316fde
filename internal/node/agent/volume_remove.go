package agent

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/volume"
)

// listVolumes is the part of status that is about data.
func (n *node) listVolumes(ctx context.Context) (*protocol.Report, error) {
	if err := n.readRecord(); err != nil {
		return nil, err
	}
	if n.Record.Engine != "" {
		if _, err := n.Engine(ctx); err != nil {
			return nil, err
		}
	}
	inventory, err := n.takeInventory(ctx, resource.Declaration{}, entriesForStatus)
	return &protocol.Report{Volumes: inventory, BackedUp: n.backedUp()}, err
}

// removeVolumes checks all of them before it deletes any.
func (n *node) removeVolumes(ctx context.Context, request protocol.RemoveVolumes) error {
	if current := n.Record.Current(); current.Unsettled() {
		return fault.WithHint(fault.Refused.Errorf("release %d is unfinished there, and going back may need the data", current.Number),
			"`outfit apply` finishes it, and `outfit rollback` takes it back")
	}
	report, err := n.listVolumes(ctx)
	if err != nil {
		return err
	}
	for _, source := range request.Sources {
		if err := n.refuseRemoval(ctx, source, report.Volumes.Find(source)); err != nil {
			return err
		}
	}
	if request.OnlyCheck {
		return nil
	}
	for _, source := range request.Sources {
		if err := n.removeVolume(ctx, source); err != nil {
			return fmt.Errorf("removing the volume %s: %w", source, err)
		}
		n.emit(protocol.Event{Done: 1})
	}
	return nil
}

func (n *node) refuseRemoval(ctx context.Context, source string, held volume.Held) error {
	switch {
	case !held.Exists:
		return fault.Invalid.Errorf("it has no volume %s", source)
	case held.InUse:
		return fault.WithHint(fault.Refused.Errorf("the volume %s is in use by %s", source, held.Mounts[0].Resource),
			"take the module or its mount out of the project, and apply that first")
	case held.IsFolder():
		return fault.WithHint(fault.Refused.Errorf("%s is a %s of the node, and may hold more than the data of %s", source, held.Kind(), held.Module),
			"delete it on the node yourself")
	case held.Unreachable:
		return fault.WithHint(fault.Refused.Errorf("the volume %s is in %s, which the node no longer uses", source, held.Engine),
			fmt.Sprintf("run `%s volume rm %s` on the node", held.Engine, source))
	}
	users, err := n.usersOf(ctx, held)
	if err != nil || len(users) == 0 {
		return err
	}
	return fault.WithHint(fault.Refused.Errorf("the volume %s is in use by %s", source, text.Some(users)), "remove or stop that first")
}

// usersOf names the containers that mount a volume or a part of it, running or not, and the processes that write there.
func (n *node) usersOf(ctx context.Context, held volume.Held) ([]string, error) {
	e, err := n.Engine(ctx)
	if err != nil {
		return nil, err
	}
	containers, err := e.AllContainers(ctx)
	if err != nil {
		return nil, err
	}
	var users []string
	for _, c := range containers {
		for _, mount := range c.Mounts {
			if n.reaches(mount, held) {
				users = append(users, "the container "+c.Name)
			}
		}
	}
	if held.Path != "" {
		for _, writer := range n.otherWriters(ctx, []volume.Held{held}) {
			users = append(users, writer.String())
		}
	}
	slices.Sort(users)
	return slices.Compact(users), nil
}

// reaches reports whether a mount is of a volume, or of a part of it.
func (n *node) reaches(mount engine.Mount, held volume.Held) bool {
	if mount.Path == "" || held.Path == "" {
		return mount.Volume == held.Source
	}
	if n.Root() != "" && held.IsFolder() && !strings.HasPrefix(mount.Path, string(n.Root())) {
		return false // nodes with a root share an engine
	}
	return resource.Path(resolvedPath(n.Root(), mount.Path)).Within(resource.Path(held.Path))
}

// removeVolume marks the volume first. If the agent is killed, the ledger thus neither forgets a volume that
// is still there, nor vouches for one that is half gone.
func (n *node) removeVolume(ctx context.Context, source string) error {
	e, err := n.Engine(ctx)
	if err != nil {
		return err
	}
	if err := n.setMark(source, &volume.Mark{Reason: volume.Removing}); err != nil {
		return err
	}
	if err := e.RemoveVolume(ctx, source); err != nil {
		return err
	}
	return n.forgetVolume(source)
}

func (n *node) setMark(source string, mark *volume.Mark) error {
	return n.Write(journal.Change{Marks: map[string]*volume.Mark{source: mark}})
}

func (n *node) forgetVolume(source string) error {
	return n.Write(journal.Change{Volumes: map[string]*volume.Volume{source: nil}, Marks: map[string]*volume.Mark{source: nil}})
}
