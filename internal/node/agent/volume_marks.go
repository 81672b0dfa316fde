package agent

import (
	"context"
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/volume"
)

// withMarks gives volumes their marks, and leaves out those of which only a killed removal's record is left.
func (n *node) withMarks(all []volume.Held) (marked []volume.Held) {
	for _, held := range all {
		mark := n.markOf(held.Volume)
		if mark.Reason == volume.Removing && !held.Exists {
			continue
		}
		if held.Exists {
			held.Mark = mark
		}
		marked = append(marked, held)
	}
	return marked
}

// markOf returns a zero Mark for a folder that has been deleted or replaced since it was marked.
func (n *node) markOf(v volume.Volume) volume.Mark {
	mark := n.Record.Marks[v.Source]
	if mark == nil || v.IsFolder() && host.Inode(n.Root().Real(v.Source)) != mark.Inode {
		return volume.Mark{}
	}
	return *mark
}

// refuseMarked keeps every step, also one of a revert or a restart, from starting a container on a marked volume.
func (n *node) refuseMarked(ctx context.Context, r resource.Resource) error {
	if err := n.dropMarksOfFolders(); err != nil || len(n.Record.Marks) == 0 || !r.NeedsEngine() {
		return err
	}
	for _, v := range n.volumesOf([]resource.Resource{r}) {
		mark := n.Record.Marks[v.Source]
		if mark == nil {
			continue
		}
		_, exists, err := n.findVolume(ctx, v.Source)
		if err != nil {
			return err
		} else if exists || v.IsFolder() {
			return fault.Refused.Errorf("it isn't started, because the %s %s %s", v.Kind(), v.Source, mark)
		}
		if err := n.forgetVolume(v.Source); err != nil { // the step makes a new one
			return err
		}
	}
	return nil
}

// dropMarksOfFolders is for those that have gone. It comes before a step can make another with the same inode.
func (n *node) dropMarksOfFolders() error {
	for source := range n.Record.Marks {
		if n.markOf(volume.Volume{Source: source}).Reason != "" {
			continue
		}
		if err := n.setMark(source, nil); err != nil {
			return err
		}
	}
	return nil
}

func (n *node) findVolume(ctx context.Context, name string) (_ engine.Volume, exists bool, _ error) {
	e, err := n.Engine(ctx)
	if err != nil {
		return engine.Volume{}, false, err
	}
	listed, err := e.Volumes(ctx)
	if err != nil {
		return engine.Volume{}, false, fmt.Errorf("listing its volumes: %w", err)
	}
	if at := slices.IndexFunc(listed, func(v engine.Volume) bool { return v.Name == name }); at >= 0 {
		return listed[at], true, nil
	}
	return engine.Volume{}, false, nil
}
