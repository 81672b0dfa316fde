// Package change joins a node's host, engine and journal. A Node is the handlers' machine.Reader.
// A Step is their machine.Writer: it writes each change to the journal, and then makes it.
package change

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/blob"
)

// Options say which node, and what it runs on.
type Options struct {
	Root       machine.Root
	Connect    engine.Connector
	OpenSecret func(resource.Secret) (string, error)
	Pauses     machine.Pauses
}

// Node is one node, for the length of a connection. Its exported fields are for the agent's own
// bookkeeping; a handler sees only the interfaces.
type Node struct {
	Host host.Host
	// Folder is the real path of the ledger, blobs and backups.
	Folder string
	Blobs  blob.Folder
	// Record is as last read, or the open Ledger's.
	Record *journal.Record
	// Ledger is set while the connection has the node's lock.
	Ledger *journal.Ledger
	// Checkpoint lets tests stop the agent just before and after each line of the journal.
	Checkpoint func()
	// Nft runs nft for the redirects. Tests replace it, since a node with a root has no rules of its own.
	Nft func(ctx context.Context, script string, args ...string) ([]byte, error)

	options Options
	reserve reserve

	// engineLock guards the connection, since checks and logs run at once.
	engineLock sync.Mutex
	engine     engine.Engine
	engineErr  error
}

var _ machine.Reader = (*Node)(nil)

// NewNode touches nothing. ReadRecord or Lock comes next.
func NewNode(options Options) *Node {
	folder := options.Root.Real(string(resource.StateFolder))
	machineHost := host.Host{Root: string(options.Root)}
	return &Node{
		Host:       machineHost,
		Nft:        machineHost.Nft,
		Folder:     folder,
		Blobs:      blob.Folder(folder),
		Checkpoint: func() {},
		options:    options,
	}
}

// ReadRecord reads the ledger without the lock. With the lock, the record is current already.
func (n *Node) ReadRecord() error {
	if n.Ledger != nil {
		return nil
	}
	record, err := journal.Read(n.Folder)
	n.Record = &record
	return err
}

// Lock takes the node's lock, opens its ledger, and clears away what a killed agent left.
func (n *Node) Lock(purpose string) error {
	n.drawOnReserve()
	if n.Ledger != nil {
		return n.Ledger.ReopenIfBroken()
	}
	if err := os.MkdirAll(filepath.Dir(n.Folder), 0o755); err != nil { //nolint:gosec // these are /var and /var/lib
		return err
	}
	if err := os.MkdirAll(filepath.Join(n.Folder, backupsFolder), 0o700); err != nil {
		return err
	}
	ledger, err := journal.Open(n.Folder, purpose)
	if err != nil {
		return err
	}
	n.Ledger = ledger
	n.Record = &ledger.Record
	n.killOrphans()
	atomicfile.Sweep(filepath.Join(n.Folder, backupsFolder))
	atomicfile.Sweep(n.Blobs.Temp())
	return nil
}

// Close gives up the lock and the engine.
func (n *Node) Close() {
	if n.Ledger != nil {
		_ = n.restoreReserves() // the next connection tries again
		_ = n.Ledger.Close()    // the journal has all that compacting it would have saved
	}
	n.DisconnectEngine()
}

// Write adds a line to the journal.
func (n *Node) Write(change journal.Change) error {
	n.Checkpoint()
	defer n.Checkpoint()
	if n.reserve.diskWasFull {
		journal.DrawOnReserve(n.Folder) // what filled the disk may still be writing
	}
	return n.Ledger.Write(change)
}

// Amend edits a copy of one entry, and writes that.
func (n *Node) Amend(key resource.Key, edit func(*journal.Entry)) error {
	entry := *n.Record.Entries[key]
	edit(&entry)
	return n.Write(journal.Change{Entries: map[resource.Key]*journal.Entry{key: &entry}})
}

// Root implements machine.Reader.
func (n *Node) Root() machine.Root { return n.options.Root }

// Pauses implements machine.Reader.
func (n *Node) Pauses() machine.Pauses { return n.options.Pauses }

// OpenSecret implements machine.Reader.
func (n *Node) OpenSecret(secret resource.Secret) (string, error) {
	return n.options.OpenSecret(secret)
}

// Entry implements machine.Reader.
func (n *Node) Entry(key resource.Key) machine.Entry {
	if entry := n.Record.Entries[key]; entry != nil {
		return viewOf(entry)
	}
	return machine.Entry{}
}

// Entries implements machine.Reader.
func (n *Node) Entries() []machine.Entry {
	var entries []machine.Entry
	for _, entry := range n.Record.Ordered() {
		entries = append(entries, viewOf(entry))
	}
	return entries
}

func viewOf(entry *journal.Entry) machine.Entry {
	return machine.Entry{
		Resource:      entry.Resource,
		Pending:       entry.Pending,
		Placed:        entry.Placed,
		FormerSecrets: entry.FormerSecrets,
		Unit:          entry.Unit,
		Loaded:        entry.Loaded,
		Redirect:      entry.Redirect,
	}
}

// Module implements machine.Reader.
func (n *Node) Module(name string) resource.Module { return n.Record.Current().Modules[name] }

// ReadBlob implements machine.Reader.
func (n *Node) ReadBlob(id digest.Digest, use func(io.Reader) error) error {
	return n.Blobs.Use(id, use)
}

// Image implements machine.Reader.
func (n *Node) Image(id digest.Digest) (machine.Image, error) {
	kept := n.Record.Images[id]
	if kept == nil {
		return machine.Image{}, errors.New("the node was not sent the image")
	}
	found, err := oci.Runnables(n.Blobs.Read, kept.Manifest.Digest)
	if err != nil {
		return machine.Image{}, err
	}
	if len(found) != 1 {
		return machine.Image{}, fmt.Errorf("%s is not one runnable image", kept.Manifest.Digest)
	}
	return machine.Image{Runnable: found[0], Tag: n.Root().ImageTag(resource.Image{Name: kept.Name, Digest: id})}, nil
}
