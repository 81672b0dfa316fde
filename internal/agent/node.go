package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/blob"
	"github.com/outfit/outfit/internal/decl"
	"github.com/outfit/outfit/internal/engine"
	"github.com/outfit/outfit/internal/host"
	"github.com/outfit/outfit/internal/ledger"
	"github.com/outfit/outfit/internal/protocol"
)

// node is the machine, for the length of one connection.
type node struct {
	host host.Host
	// folder is where the ledger, blobs and backups really are.
	folder string
	blobs  blob.Folder
	emit   func(protocol.Event)
	// record is as last read, or the open ledger's during an apply.
	record *ledger.Record
	// work is set from Begin until the end of Apply.
	work *work

	secrets *secrets

	engine    *engine.Engine
	engineErr error
	// checkpoint lets tests stop the agent just before and after each line of the journal.
	checkpoint func()
}

func newNode(root string, emit func(protocol.Event)) *node {
	h := host.Host{Root: root}
	folder := h.Real(string(decl.StateFolder))
	return &node{host: h, folder: folder, blobs: blob.Folder(folder), emit: emit, checkpoint: func() {}, secrets: &secrets{known: map[decl.Secret]string{}}}
}

func (n *node) close() {
	_ = n.end() // the journal has all that compacting it would have saved
	n.engine.Close()
}

func (n *node) readRecord() error {
	if n.work != nil {
		return nil
	}
	record, err := ledger.Read(n.folder)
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
	hello := &protocol.Hello{Protocol: protocol.Version, Architecture: runtime.GOARCH, Identity: n.host.Identity()}
	if len(n.record.Entries) > 0 {
		hello.Project, hello.Node = n.record.Project, n.record.Node
	}
	if hello.HoldsSecrets = len(n.secrets.known) > 0; n.secrets.keys != nil {
		hello.Keys = n.secrets.keys.Public
	}
	for id, image := range n.record.Images {
		if image.Used {
			hello.Held = append(hello.Held, decl.Image{Name: image.Name, Digest: id})
		}
	}
	slices.SortFunc(hello.Held, func(a, b decl.Image) int { return cmp.Compare(a.String(), b.String()) })
	return protocol.Reply{Hello: hello}, nil
}

// connectEngine finds the engine the first time that it is needed.
func (n *node) connectEngine(ctx context.Context) (*engine.Engine, error) {
	if n.engine == nil && n.engineErr == nil {
		required := ""
		if slices.ContainsFunc(n.record.Ordered(), func(e *ledger.Entry) bool { return e.Resource.NeedsEngine() }) {
			required = n.record.Engine
		}
		n.engine, n.engineErr = engine.Connect(ctx, required)
	}
	return n.engine, n.engineErr
}

func (n *node) begin(begin protocol.Begin) ([]v1.Descriptor, error) {
	if n.work != nil {
		return nil, errors.New("an apply has already begun")
	}
	if begin.Declaration.Version != decl.Version {
		return nil, fmt.Errorf("the declaration has format %d, and this agent reads %d", begin.Declaration.Version, decl.Version)
	}
	n.secrets.expect(begin.Declaration.Resources...)
	for _, r := range begin.Declaration.Resources {
		if slices.ContainsFunc(r.Secrets(), func(s decl.Secret) bool { return !s.Minted() }) {
			return nil, fmt.Errorf("%s has a secret that hasn't been sealed", r.ID)
		}
	}
	if err := n.makeStateFolder(); err != nil {
		return nil, err
	}
	opened, err := ledger.Open(n.folder)
	if err != nil {
		return nil, err
	}
	n.record, n.work = &opened.Record, newWork(n, opened, begin)
	if err := n.work.start(); err != nil {
		return nil, errors.Join(err, n.end())
	}
	return slices.DeleteFunc(begin.Blobs, n.blobs.Has), nil
}

func (n *node) makeStateFolder() error {
	if err := os.MkdirAll(filepath.Dir(n.folder), 0o755); err != nil { //nolint:gosec // these are /var and /var/lib
		return err
	}
	return os.MkdirAll(filepath.Join(n.folder, backupsFolder), 0o700)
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

func (n *node) end() error {
	if n.work == nil {
		return nil
	}
	opened := n.work.ledger
	n.work = nil
	return opened.Close()
}
