package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"slices"
	"sync/atomic"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/node/change"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/treecopy"
)

// node is the machine, for the length of one connection.
type node struct {
	*change.Node
	emit    func(protocol.Event)
	timing  protocol.Timing
	secrets *secrets
	// locked tells other goroutines that the connection has the node's lock.
	locked atomic.Bool
	// out is the connection, and command is set while a user's command runs over it.
	out     io.Writer
	command atomic.Pointer[commandStreams]
	// work is set from Begin until the release is confirmed or reverted.
	work  *work
	moves moves
	// noPauses is held while the connection has the lock, or looks at workloads.
	noPauses io.Closer
	// reverted is what this connection has reverted so far.
	reverted revertProgress
	// boundPorts lets tests spare the kernel a walk of its whole socket table for each inspection.
	boundPorts func() []resource.Socket
	// alwaysRedirects is for tests that stand in for nft.
	alwaysRedirects bool
}

func newNode(root string, connect engine.Connector, timing protocol.Timing, emit func(protocol.Event)) *node {
	secrets := &secrets{
		known:  map[resource.Secret]string{},
		files:  map[privateFile]bool{},
		folder: machine.Root(root).Real(string(resource.StateFolder)),
	}
	return &node{
		Node: change.NewNode(change.Options{
			Root:       machine.Root(root),
			Connect:    connect,
			OpenSecret: secrets.open,
			Pauses:     machine.Pauses{Probe: timing.Probe, Retry: timing.Retry, Accept: timing.Accept, HostsCache: timing.HostsCache},
		}),
		emit:       emit,
		timing:     timing,
		secrets:    secrets,
		boundPorts: host.BoundPorts,
		moves:      moves{outgoing: map[string]*outgoing{}, incoming: map[string]treecopy.Tree{}},
	}
}

func (n *node) close() {
	n.locked.Store(false)
	n.moves.close()
	n.allowPauses()
	n.Close()
}

func (n *node) readRecord() error {
	err := n.ReadRecord()
	n.secrets.expectApplied(n.Record.Applied())
	return err
}

func (n *node) hello() (protocol.Reply, error) {
	if err := cmp.Or(n.readRecord(), n.readKeys()); err != nil {
		return protocol.Reply{}, err
	}
	state, err := n.state()
	hello := &protocol.Hello{
		Protocol:     protocol.Version,
		Architecture: runtime.GOARCH,
		Identity:     n.Host.Identity(),
		Project:      n.Record.Project,
		Node:         n.Record.Node,
		Empty:        len(n.Record.Entries) == 0,
		HoldsSecrets: len(n.secrets.known) > 0,
		NoTimer:      n.whyNoTimer(),
		NodeState:    *state,
	}
	if n.secrets.keys != nil {
		hello.Keys = n.secrets.keys.Public
	}
	return protocol.Reply{Hello: hello}, err
}

func (n *node) state() (*protocol.NodeState, error) {
	revision, err := n.Record.Revision()
	wasKilled := n.Ledger == nil && journal.HasJournal(n.Folder)
	state := &protocol.NodeState{
		Revision: revision,
		Release:  n.Record.Current().Release,
		Reverted: n.Record.Reverted,
		Copy:     n.Record.Copy,
		Once:     n.onceRecords(),
		Untidy:   wasKilled || n.Record.Untidy != nil && *n.Record.Untidy || len(n.lostAtBoot()) > 0,
	}
	for id, image := range n.Record.Images {
		if image.Used {
			state.Held = append(state.Held, resource.Image{Name: image.Name, Digest: id})
		}
	}
	slices.SortFunc(state.Held, func(a, b resource.Image) int { return cmp.Compare(a.String(), b.String()) })
	return state, err
}

// stateCopy returns the node's copy of the project's state, or nil if it has none.
func (n *node) stateCopy() (*journal.Copy, error) {
	kept, err := journal.ReadCopy(n.Folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil //nolint:nilnil // having none is an answer
	}
	return &kept, err
}

// begin takes on a release's steps, and returns the blobs that the node lacks.
func (n *node) begin(begin protocol.Begin) ([]v1.Descriptor, error) {
	if begin.Declaration.Version != resource.Version {
		return nil, fmt.Errorf("the declaration has format %d, and this agent reads %d", begin.Declaration.Version, resource.Version)
	}
	n.secrets.expectDeclared(begin.Declaration)
	for _, r := range begin.Declaration.Resources {
		if slices.ContainsFunc(r.Secrets(), func(s resource.Secret) bool { return !s.Minted() }) {
			return nil, fmt.Errorf("%s has a secret that hasn't been sealed", r.ID)
		}
	}
	w := newWork(n, begin)
	if err := w.checkSteps(); err != nil {
		return nil, err
	}
	if err := n.Write(journal.Change{Untidy: new(true)}); err != nil {
		return nil, err
	}
	n.work = w
	return slices.DeleteFunc(begin.Blobs, n.Blobs.Has), nil
}

// receive always reads all of the blob's bytes, so that the next request is found after them.
func (n *node) receive(described v1.Descriptor, in io.Reader) error {
	content := io.LimitReader(in, described.Size)
	err := errors.New("a blob came before begin")
	if n.work != nil {
		err = n.Blobs.Put(described, content)
	}
	_, drainErr := io.Copy(io.Discard, content)
	return cmp.Or(err, drainErr)
}
