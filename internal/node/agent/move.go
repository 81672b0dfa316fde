package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/node/handlers"
	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/treecopy"
	"github.com/outfit/outfit/internal/node/volume"
)

// moves is what a connection knows of the volumes that it sends and receives, by their sources.
type moves struct {
	outgoing map[string]*outgoing
	incoming map[string]treecopy.Tree
}

type outgoing struct {
	sender *treecopy.Sender
	// next and stop are set during a pass.
	next func() ([]byte, error, bool)
	stop func()
}

func (m moves) close() {
	for _, out := range m.outgoing {
		if out.stop != nil {
			out.stop()
		}
	}
}

func (n *node) move(ctx context.Context, request protocol.Move) (batch []byte, _ error) {
	switch request.Step {
	case protocol.PutProbe:
		return nil, n.putProbe(ctx, request)
	case protocol.SeekProbe:
		return nil, n.seekProbe(ctx, request)
	case protocol.Expect:
		return nil, n.expect(ctx, request)
	case protocol.ReadLive, protocol.ReadFinal:
		return n.readBatch(ctx, request)
	case protocol.WriteBatch, protocol.Flush:
		return nil, n.writeBatch(request)
	case protocol.Halt:
		if n.work == nil || !n.work.prepared {
			return nil, errors.New("halt came before prepare")
		}
		return nil, n.work.halt(ctx, request.Module)
	case protocol.Supersede:
		return nil, n.markMoved(request, volume.Superseded)
	case protocol.Disown:
		return nil, n.markMoved(request, volume.Incoming)
	case protocol.Accept:
		return nil, n.accept(request.Sources)
	default:
		return nil, errors.New("the request is unknown")
	}
}

func (n *node) accept(sources []string) error {
	line := journal.Change{Marks: map[string]*volume.Mark{}, Volumes: map[string]*volume.Volume{}}
	for _, source := range sources {
		line.Marks[source] = nil
		if mark := n.Record.Marks[source]; mark != nil && mark.Reason == volume.Incoming {
			line.Volumes[source] = nil // that record is of earlier data
		}
	}
	return n.Write(line)
}

func (n *node) markMoved(request protocol.Move, reason volume.Reason) error {
	mark := &volume.Mark{Reason: reason, Other: request.Other}
	if isFolder(request.Source) {
		mark.Inode = host.Inode(n.Root().Real(request.Source))
	}
	return n.setMark(request.Source, mark)
}

func isFolder(source string) bool { return volume.Volume{Source: source}.IsFolder() }

// treeOf finds a volume's files. Those that Outfit manages are each node's own.
func (n *node) treeOf(ctx context.Context, request protocol.Move) (treecopy.Tree, error) {
	place := n.Root().Real(request.Source)
	if !isFolder(request.Source) {
		found, _, err := n.findVolume(ctx, request.Source)
		if err != nil {
			return treecopy.Tree{}, err
		} else if found.Path == "" {
			return treecopy.Tree{}, fmt.Errorf("the volume %s is missing, or lies on a device or a share", request.Source)
		}
		place = found.Path
	}
	managed := n.managedFiles()
	tree := treecopy.Tree{Folder: place, Skip: func(path string) bool { return managed[path] }}
	if request.File {
		tree.Folder, tree.Only = filepath.Split(host.Resolve(place))
	}
	return tree, nil
}

func (n *node) putProbe(ctx context.Context, request protocol.Move) error {
	if err := n.makePlace(ctx, request); err != nil {
		return err
	}
	tree, err := n.treeOf(ctx, request)
	if err != nil {
		return err
	}
	return os.Mkdir(filepath.Join(tree.Folder, request.Probe), 0o700)
}

// seekProbe keeps a folder from being copied onto itself, which would empty its files.
func (n *node) seekProbe(ctx context.Context, request protocol.Move) error {
	tree, err := n.treeOf(ctx, request)
	if err != nil {
		return err
	}
	probe := filepath.Join(tree.Folder, request.Probe)
	if _, err := os.Lstat(probe); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	_ = os.Remove(probe) // it is empty, and harms nothing
	return fault.WithHint(fault.Refused.Errorf("it shares %s with %s, so that can't be copied", request.Source, request.Other.Node),
		"copy the module's other volumes yourself, and apply without --move-data")
}

// expect empties nothing but an earlier unfinished copy, or a place with no data.
func (n *node) expect(ctx context.Context, request protocol.Move) error {
	tree, err := n.treeOf(ctx, request)
	if err != nil {
		return err
	}
	if err := os.Remove(filepath.Join(tree.Folder, request.Probe)); err != nil {
		return err
	}
	place := filepath.Join(tree.Folder, tree.Only)
	look := volumeLook{limit: entriesForStatus, managed: n.managedFiles()}
	if n.markOf(volume.Volume{Source: request.Source}).Reason != volume.Incoming && look.hasFiles(ctx, place) {
		return fmt.Errorf("%s has files, which the move would overwrite", request.Source)
	}
	if err := n.refuseWriters(ctx, request.Source, place); err != nil {
		return err
	}
	if err := n.markMoved(request, volume.Incoming); err != nil {
		return err
	}
	n.moves.incoming[request.Source] = tree
	return tree.Clear()
}

func (n *node) makePlace(ctx context.Context, request protocol.Move) error {
	place := n.Root().Real(request.Source)
	switch {
	case request.File:
		if err := os.MkdirAll(filepath.Dir(place), 0o755); err != nil { //nolint:gosec // as for any file's folders
			return err
		}
		file, err := os.OpenFile(place, os.O_WRONLY|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		return file.Close()
	case isFolder(request.Source):
		return os.MkdirAll(place, 0o755) //nolint:gosec // the copy brings its own mode
	}
	e, err := n.Engine(ctx)
	if err != nil {
		return err
	}
	if err := n.Write(journal.Change{Engine: e.Name()}); err != nil { // or a node with no container yet wouldn't list it
		return err
	}
	return e.CreateVolume(ctx, request.Source)
}

func (n *node) writeBatch(request protocol.Move) error {
	tree, expected := n.moves.incoming[request.Source]
	switch {
	case !expected:
		return fmt.Errorf("no copy of %s was announced", request.Source)
	case request.Step == protocol.Flush:
		return tree.Sync()
	}
	err := tree.Apply(request.Batch)
	if errors.Is(err, treecopy.ErrNoRoom) {
		return errors.Join(err, tree.Clear())
	}
	return err
}

func (n *node) readBatch(ctx context.Context, request protocol.Move) ([]byte, error) {
	out := n.moves.outgoing[request.Source]
	if out == nil || out.next == nil {
		return n.beginPass(ctx, request)
	}
	batch, err, more := out.next()
	if more {
		return batch, err
	}
	out.next = nil
	return nil, n.requireRest(ctx, request)
}

func (n *node) beginPass(ctx context.Context, request protocol.Move) ([]byte, error) {
	tree, err := n.treeOf(ctx, request)
	if err != nil {
		return nil, err
	}
	if err := n.requireRest(ctx, request); err != nil {
		return nil, err
	}
	out := n.moves.outgoing[request.Source]
	if out == nil {
		out = &outgoing{sender: treecopy.NewSender(tree)}
		n.moves.outgoing[request.Source] = out
	}
	out.next, out.stop = iter.Pull2(out.sender.Pass(ctx, request.Step == protocol.ReadFinal))
	return n.readBatch(ctx, request)
}

// requireRest comes before and after the last pass.
func (n *node) requireRest(ctx context.Context, request protocol.Move) error {
	if request.Step != protocol.ReadFinal {
		return nil
	}
	tree, err := n.treeOf(ctx, request)
	if err != nil {
		return err
	}
	return n.refuseWriters(ctx, request.Source, filepath.Join(tree.Folder, tree.Only))
}

// refuseWriters counts the node's own containers too.
func (n *node) refuseWriters(ctx context.Context, source, place string) error {
	held := volume.Held{Volume: volume.Volume{Source: source}, Path: resolvedPath(n.Root(), place)}
	var names []string
	for _, writer := range n.otherWriters(ctx, []volume.Held{held}) {
		names = append(names, writer.String())
	}
	e, err := n.Engine(ctx)
	if err != nil {
		return err
	}
	running, err := e.Running(ctx)
	if err != nil {
		return err
	}
	for _, c := range running {
		for _, mount := range c.Mounts {
			if mount.Writable && n.reaches(mount, held) {
				names = append(names, "the container "+c.Name)
			}
		}
	}
	if len(names) > 0 {
		return fmt.Errorf("%s still writes %s; stop that first", text.Some(slices.Compact(names)), source)
	}
	return nil
}

// halt removes a module's containers, last first, and leaves their entries pending. Stopping them wouldn't do, since a boot may start them.
func (w *work) halt(ctx context.Context, module string) error {
	if err := w.open(ctx); err != nil {
		return err
	}
	for _, r := range slices.Backward(w.Record.Resources()) {
		if r.Module() != module || !resource.Is[*resource.Container](r) {
			continue
		}
		if err := w.recordVolumes(r); err != nil {
			return err
		}
		writer, err := w.StartRemoval(w.scope(), r.Key(), nil)
		if err != nil {
			return err
		}
		w.unwatch(r.Key())
		stopping, cancel := context.WithTimeout(ctx, machine.StepTimeout)
		err = handlers.For(r).Remove(stopping, writer)
		cancel()
		if err != nil {
			return fmt.Errorf("stopping %s: %w", r.ID, err)
		}
	}
	return nil
}
