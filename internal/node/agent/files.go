package agent

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

// rootOwner owns the files that state no owner.
var rootOwner = host.Owner{}

// compareOwned is compare for a resource that names its owner. An account that doesn't
// exist is no obstacle, since an earlier step may make it.
func (n *node) compareOwned(p resource.Path, want wanted, stated resource.Ownership, lastWritten digest.Digest) (plan.Observation, error) {
	var lookupErr error
	if want.owner, lookupErr = host.LookupOwner(stated, want.owner); lookupErr != nil {
		want.owner = host.Unchanged
	}
	observation, err := n.compare(p, want, lastWritten)
	if lookupErr != nil {
		observation.Differences = append(observation.Differences, lookupErr.Error())
	}
	return observation, err
}

// occupy gets p ready to be replaced by a file or link.
func (w *work) occupy(p resource.Path) error {
	if err := w.makeParents(p); err != nil {
		return err
	}
	return w.claim(false, p)
}

type file struct {
	*resource.File
	key resource.Key
}

func (f file) observe(_ context.Context, n *node) (plan.Observation, error) {
	want, before := wanted{kind: host.File, mode: &f.Mode, owner: rootOwner, digest: n.filledDigest(f.File)}, &resource.File{}
	var lastWritten digest.Digest
	if entry := n.record.Entries[f.key]; entry != nil {
		before, _ = entry.Resource.Body.(*resource.File) // its key has its type
		lastWritten = n.filledDigest(before)
	}
	if len(f.Secrets)+len(before.Secrets) > 0 {
		want.shown = &before.Content
	}
	return n.compareOwned(f.Path, want, f.Ownership, lastWritten)
}

// filledDigest is empty, and so equals no file's, if a secret can't be had.
func (n *node) filledDigest(f *resource.File) digest.Digest {
	if len(f.Secrets) == 0 {
		return f.Digest()
	}
	content, err := resource.FillSecrets(f.Content, "", f.Secrets, n.secrets.open)
	if err != nil {
		return ""
	}
	return digest.FromString(content)
}

func (f file) apply(_ context.Context, w *work, _ plan.Step) error {
	owner, err := host.LookupOwner(f.Ownership, rootOwner)
	if err != nil {
		return err
	}
	text, err := resource.FillSecrets(f.Content, "", f.Secrets, w.secrets.open)
	if err != nil {
		return err
	}
	if err := w.occupy(f.Path); err != nil {
		return err
	}
	write := func(content io.Reader) error { return w.host.WriteFile(f.Path, content, f.Mode, owner) }
	if f.Blob != "" {
		return w.blobs.Use(f.Blob, write)
	}
	return write(strings.NewReader(text))
}

func (f file) remove(_ context.Context, w *work) error { return w.release(f.key, f.Path) }

type directory struct {
	*resource.Directory
	key resource.Key
}

func (d directory) observe(_ context.Context, n *node) (plan.Observation, error) {
	return n.compareOwned(d.Path, wanted{kind: host.Folder, mode: d.Mode, owner: host.Unchanged}, d.Ownership, "")
}

func (d directory) apply(_ context.Context, w *work, _ plan.Step) error {
	owner, err := host.LookupOwner(d.Ownership, host.Unchanged)
	if err != nil {
		return err
	}
	if err := w.makeFolder(d.Path, *cmp.Or(d.Mode, new(resource.Mode(0o755))), owner); err != nil {
		return err
	}
	if err := d.takeBack(w); err != nil || d.Mode == nil && owner == host.Unchanged {
		return err
	}
	if err := errors.Join(w.claim(true, d.Path), d.remember(w)); err != nil {
		return err
	}
	return w.host.SetFolder(d.Path, d.Mode, owner)
}

// remember keeps what an earlier release's resource may not state, and so couldn't restore.
func (d directory) remember(w *work) error {
	if before := w.record.Entries[d.key].Folder; w.reverting || before != nil && before.Release == w.Release.ID {
		return nil
	}
	found, err := w.host.LookThrough(d.Path)
	if err != nil {
		return err
	}
	return w.amend(d.key, func(e *journal.Entry) { e.Folder = &journal.FolderBefore{Release: w.Release.ID, Found: found} })
}

func (d directory) takeBack(w *work) error {
	before := w.record.Entries[d.key].Folder
	if !w.reverting || before == nil || before.Release != w.record.Current().ID {
		return nil
	}
	if found, err := w.host.LookThrough(d.Path); err != nil || found.Kind != host.Folder {
		return err
	} else if !host.CanChangeOwners() {
		return w.host.SetFolder(d.Path, &before.Found.Mode, host.Unchanged)
	}
	return w.host.SetFolder(d.Path, &before.Found.Mode, before.Found.Owner)
}

func (d directory) remove(_ context.Context, w *work) error {
	if err := d.takeBack(w); err != nil {
		return err
	} else if d.Keep {
		return w.forget(map[resource.Path]*journal.Claim{d.Path: nil})
	}
	return w.release(d.key, d.Path)
}

type link struct {
	*resource.Link
	key resource.Key
}

func (l link) observe(_ context.Context, n *node) (plan.Observation, error) {
	return n.compare(l.Path, wanted{kind: host.Link, owner: host.Unchanged, target: n.host.LinkTarget(string(l.Target))}, "")
}

func (l link) apply(_ context.Context, w *work, _ plan.Step) error {
	if err := w.occupy(l.Path); err != nil {
		return err
	}
	return w.host.WriteLink(l.Path, w.host.LinkTarget(string(l.Target)), host.Unchanged)
}

func (l link) remove(_ context.Context, w *work) error { return w.release(l.key, l.Path) }
