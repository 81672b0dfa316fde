package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"slices"
	"sync/atomic"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci/blob"
)

// node is the machine, for the length of one connection.
type node struct {
	host host.Host
	// folder is where the ledger, blobs and backups really are.
	folder string
	blobs  blob.Folder
	emit   func(protocol.Event)
	timing protocol.Timing
	// record is as last read, or the open ledger's during an apply.
	record *journal.Record
	// ledger is set while the connection has the node's lock, and locked says so to other goroutines.
	ledger *journal.Ledger
	locked atomic.Bool
	// work is set from Begin until the release is confirmed or reverted.
	work *work
	// undoing is what this connection has reverted so far.
	undoing undoing

	secrets *secrets

	engine    *engine.Engine
	engineErr error
	// checkpoint lets tests stop the agent just before and after each line of the journal.
	checkpoint func()
	// boundPorts lets tests spare the kernel a walk of its whole socket table for each inspection.
	boundPorts func() []resource.Socket
}

func newNode(root string, emit func(protocol.Event)) *node {
	h := host.Host{Root: root}
	folder := h.Real(string(resource.StateFolder))
	return &node{
		host:       h,
		folder:     folder,
		blobs:      blob.Folder(folder),
		emit:       emit,
		timing:     protocol.BuiltTiming(),
		checkpoint: func() {},
		boundPorts: host.BoundPorts,
		secrets:    &secrets{known: map[resource.Secret]string{}},
	}
}

func (n *node) close() {
	if n.ledger != nil {
		n.locked.Store(false)
		_ = n.ledger.Close() // the journal has all that compacting it would have saved
	}
	n.engine.Close()
}

func (n *node) readRecord() error {
	if n.ledger != nil {
		return nil
	}
	record, err := journal.Read(n.folder)
	n.record = &record
	for _, entry := range record.Entries {
		n.secrets.expect(entry.Resource)
	}
	return err
}

func (n *node) hello() (protocol.Reply, error) {
	if err := cmp.Or(n.readRecord(), n.readKeys()); err != nil {
		return protocol.Reply{}, err
	}
	standing, err := n.standing()
	hello := &protocol.Hello{
		Protocol: protocol.Version, Architecture: runtime.GOARCH, Identity: n.host.Identity(), Standing: *standing,
		Project: n.record.Project, Node: n.record.Node, Empty: len(n.record.Entries) == 0, NoTimer: n.noTimer(),
	}
	if hello.HoldsSecrets = len(n.secrets.known) > 0; n.secrets.keys != nil {
		hello.Keys = n.secrets.keys.Public
	}
	return protocol.Reply{Hello: hello}, err
}

func (n *node) standing() (*protocol.Standing, error) {
	revision, err := n.record.Revision()
	standing := &protocol.Standing{
		Revision: revision, Release: n.record.Current().Release, Reverted: n.record.Reverted, Copy: n.record.Copy, Untidy: n.record.Untidy != nil && *n.record.Untidy,
	}
	for id, image := range n.record.Images {
		if image.Used {
			standing.Held = append(standing.Held, resource.Image{Name: image.Name, Digest: id})
		}
	}
	slices.SortFunc(standing.Held, func(a, b resource.Image) int { return cmp.Compare(a.String(), b.String()) })
	return standing, err
}

func (n *node) recall() (*journal.Copy, error) {
	kept, err := journal.ReadCopy(n.folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil //nolint:nilnil // having none is an answer
	}
	return &kept, err
}

func (n *node) write(change journal.Change) error {
	n.checkpoint()
	defer n.checkpoint()
	return n.ledger.Write(change)
}

// connectEngine finds the engine the first time that it is needed.
func (n *node) connectEngine(ctx context.Context) (*engine.Engine, error) {
	if n.engine == nil && n.engineErr == nil {
		required := ""
		if slices.ContainsFunc(n.record.Ordered(), func(e *journal.Entry) bool { return e.Resource.NeedsEngine() }) {
			required = n.record.Engine
		}
		n.engine, n.engineErr = engine.Connect(ctx, required)
	}
	return n.engine, n.engineErr
}

// forgetEngine is for when its service may have been restarted or repaired.
func (n *node) forgetEngine() {
	n.engine.Close()
	n.engine, n.engineErr = nil, nil
}

func (n *node) begin(begin protocol.Begin) ([]v1.Descriptor, error) {
	if begin.Declaration.Version != resource.Version {
		return nil, fmt.Errorf("the declaration has format %d, and this agent reads %d", begin.Declaration.Version, resource.Version)
	}
	n.secrets.expect(begin.Declaration.Resources...)
	for _, r := range begin.Declaration.Resources {
		if slices.ContainsFunc(r.Secrets(), func(s resource.Secret) bool { return !s.Minted() }) {
			return nil, fmt.Errorf("%s has a secret that hasn't been sealed", r.ID)
		}
	}
	w := newWork(n, begin)
	if err := w.start(); err != nil {
		return nil, err
	}
	n.work = w
	return slices.DeleteFunc(begin.Blobs, n.blobs.Has), nil
}

// receive always takes the blob's bytes, so that the next request is found after them.
func (n *node) receive(described v1.Descriptor, in io.Reader) error {
	content := io.LimitReader(in, described.Size)
	err := errors.New("a blob came before begin")
	if n.work != nil {
		err = n.blobs.Put(described, content)
	}
	_, drainErr := io.Copy(io.Discard, content)
	return cmp.Or(err, drainErr)
}
