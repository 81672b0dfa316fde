package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/volume"
)

// A volume's size is counted up to this many entries, and for this long.
const (
	entriesForPlan   = 2_000
	entriesForStatus = 50_000
	measureTimeout   = 2 * time.Second

	parallelMeasures = 8
)

// hangTimeout is for the calls on a file system that nothing can interrupt.
const hangTimeout = 2 * measureTimeout

// imageVolumes adds, to those that are known, the volumes of the resources' images that the node holds.
func (n *node) imageVolumes(resources []resource.Resource, known resource.ImageVolumes) resource.ImageVolumes {
	all := resource.ImageVolumes{}
	maps.Copy(all, known)
	for _, r := range resources {
		used, usesImage := r.Image()
		if _, done := all[used.Digest]; done || !usesImage || !r.NeedsEngine() {
			continue
		}
		if image, err := n.Image(used.Digest); err == nil { // no container is made from an image that can't be read
			all[used.Digest] = volume.Targets(image.Config.Config.Volumes)
		}
	}
	return all
}

// volumesOf returns the volumes of some resources, with the names that the ledger remembers for them.
func (n *node) volumesOf(resources []resource.Resource) []volume.Volume {
	used := volume.Used(resources, n.imageVolumes(resources, nil), n.Root().VolumeName)
	for i, v := range used {
		if recorded := n.Record.Volumes[v.Source]; recorded != nil {
			used[i] = v.After(*recorded)
		}
	}
	return used
}

// recordVolumes journals the volumes that are in use, before a step on r can end that use. So the
// ledger goes on knowing whose data each holds, also if 0.1.0 made it.
func (w *work) recordVolumes(r resource.Resource) error {
	if !r.NeedsEngine() && !resource.Is[*resource.Directory](r) && !resource.Is[*resource.Service](r) {
		return nil
	}
	if volumes := w.unrecordedVolumes(); len(volumes) > 0 {
		return w.Write(journal.Change{Volumes: volumes})
	}
	return nil
}

// unrecordedVolumes returns those in use that the ledger lacks, or has otherwise. Within a release a
// volume loses no mount, so that one whose resources go one by one is remembered with all of them.
func (w *work) unrecordedVolumes() map[string]*volume.Volume {
	volumes := map[string]*volume.Volume{}
	for _, v := range w.volumesOf(w.Record.Resources()) {
		v.Release = w.Record.Current().Number
		if !v.IsFolder() {
			v.Engine = w.Record.Engine
		}
		recorded := w.Record.Volumes[v.Source]
		if recorded == nil || !recorded.Includes(v) {
			volumes[v.Source] = &v
		}
	}
	return volumes
}

// takeInventory finds the node's volumes, and the folders of a declaration. It counts up to limit entries of each.
func (n *node) takeInventory(ctx context.Context, declaration resource.Declaration, limit int) (volume.Inventory, error) {
	ctx, cancel := context.WithTimeout(ctx, observeTimeout)
	defer cancel()
	present := n.Record.Resources()
	all := slices.Concat(present, declaration.Resources)
	inventory := volume.Inventory{ImageVolumes: n.imageVolumes(all, declaration.ImageVolumes)}
	wanted := volume.Used(declaration.Resources, inventory.ImageVolumes, n.Root().VolumeName)

	held := map[string]volume.Held{}
	for _, v := range wanted {
		if v.IsFolder() {
			held[v.Source] = volume.Held{Volume: v}
		}
	}
	for source := range n.Record.Marks {
		if isFolder(source) && held[source].Source == "" {
			held[source] = volume.Held{Volume: volume.Volume{Source: source}}
		}
	}
	for source, v := range n.Record.Volumes {
		held[source] = volume.Held{Volume: *v, Known: true}
	}
	for _, v := range n.volumesOf(present) {
		held[v.Source] = volume.Held{Volume: v, Known: true, InUse: true}
	}

	var listed map[string]engine.Volume
	if n.Record.Engine != "" || slices.ContainsFunc(all, resource.Resource.NeedsEngine) {
		var err error
		listed, inventory.Writers, err = n.askEngine(ctx, len(wanted)+len(held) > 0)
		if err != nil {
			return inventory, fmt.Errorf("listing its volumes: %w", err)
		}
	}
	for name, found := range listed {
		module, own, isOurs := n.Root().SplitVolumeName(name)
		if _, has := held[name]; isOurs && !has {
			// 0.1.0 left it behind, or someone made it ready for a module.
			v := volume.Volume{Source: name, Module: module, Name: own}
			held[name] = volume.Held{Volume: v, Known: found.Labels[machine.ModuleLabel] != ""}
		} else if theirs, isComposes := volume.OfCompose(name, found.Labels, wanted); isComposes && !has {
			held[name] = theirs
		}
	}

	measuring, stop := context.WithTimeout(ctx, measureTimeout)
	defer stop()
	look := volumeLook{root: n.Root(), engine: n.ConnectedEngine(), listed: listed, wanted: wanted, limit: limit, managed: n.managedFiles()}
	inventory.Held = parallel.Map(slices.Sorted(maps.Keys(held)), parallelMeasures, func(source string) volume.Held {
		unknown := held[source]
		unknown.Exists = true
		unknown.Size.Partial = true
		return unlessHung(unknown, func() volume.Held { return look.inAnyEngine(measuring, held[source]) })
	})
	inventory.Held = n.withMarks(inventory.Held)
	// Looking at every process is slow, so a plan does that only for a new mount.
	if limit == entriesForStatus || inventory.LacksMountOf(wanted) {
		inventory.Writers = append(inventory.Writers, n.otherWriters(ctx, inventory.Writable(wanted))...)
	}
	return inventory, nil
}

// unlessHung returns what look does, or a fallback if that never comes back, as from a share whose server has gone.
func unlessHung[T string | []string | volume.Held | []host.Writing](fallback T, look func() T) T {
	found := make(chan T, 1)
	go func() { found <- look() }()
	select {
	case result := <-found:
		return result
	case <-time.After(hangTimeout):
		return fallback
	}
}

// askEngine returns no volumes, and no error, if the engine can't be reached. Its resources report that.
func (n *node) askEngine(ctx context.Context, forWriters bool) (map[string]engine.Volume, []volume.Writer, error) {
	e, err := n.Engine(ctx)
	if errors.Is(err, engine.ErrNone) {
		return map[string]engine.Volume{}, nil, nil
	} else if err != nil {
		return nil, nil, nil //nolint:nilerr // see above
	}
	volumes, err := e.Volumes(ctx)
	listed := map[string]engine.Volume{}
	for _, v := range volumes {
		listed[v.Name] = v
	}
	if err != nil || !forWriters {
		return listed, nil, err
	}
	running, err := e.Running(ctx)
	running = slices.DeleteFunc(running, n.isLiveThrowaway)
	var writers []volume.Writer
	for _, c := range slices.DeleteFunc(running, n.isOwnContainer) {
		for _, mount := range c.Mounts {
			if mount.Volume != "" {
				mount.Path = listed[mount.Volume].Path
			}
			if mount.Writable {
				path := unlessHung(mount.Path, func() string { return resolvedPath(n.Root(), mount.Path) })
				writers = append(writers, volume.Writer{Container: c.Name, Volume: mount.Volume, Path: path})
			}
		}
	}
	slices.SortStableFunc(writers, func(a, b volume.Writer) int { return strings.Compare(a.Container, b.Container) })
	return listed, writers, err
}

func (n *node) isOwnContainer(c engine.Summary) bool {
	id := c.Labels[machine.ResourceLabel]
	return n.Root().IsContainerOf(id, c.Name) && slices.ContainsFunc(n.Record.Resources(), func(r resource.Resource) bool { return r.ID == id })
}

// resolvedPath follows the links in a real path, and returns it as the node's resources would write it.
func resolvedPath(root machine.Root, realPath string) string {
	if realPath == "" {
		return ""
	}
	resolved := host.Resolve(realPath)
	if root == "" {
		return resolved
	}
	if below, err := filepath.Rel(host.Resolve(string(root)), resolved); err == nil && filepath.IsLocal(below) {
		return filepath.Join("/", below)
	}
	return resolved
}

// managedFiles returns the real paths of the files that Outfit has written, which are no data.
func (n *node) managedFiles() map[string]bool {
	managed := map[string]bool{}
	for p := range n.Record.Claims {
		managed[n.Root().Real(string(p))] = true
	}
	for _, r := range n.Record.Resources() {
		if !r.IsSeed() {
			continue
		}
		p, _ := r.Path()
		if untouched, err := n.IsAsWritten(p); err != nil || !untouched { // it holds what a program wrote
			delete(managed, n.Root().Real(string(p)))
		}
	}
	return managed
}

// volumeLook measures volumes.
type volumeLook struct {
	root   machine.Root
	engine string
	// listed is nil if the engine didn't answer.
	listed  map[string]engine.Volume
	wanted  []volume.Volume
	limit   int
	managed map[string]bool
}

// inAnyEngine is at, but allows for a volume that was left in another engine. One by the same name in this
// engine stands for it only if someone has made that by hand, and filled it.
func (l volumeLook) inAnyEngine(ctx context.Context, h volume.Held) volume.Held {
	here := l.at(ctx, h)
	if h.InUse || h.Engine == "" || h.Engine == l.engine || l.listed == nil {
		return here
	}
	if here.HasData() && l.listed[h.Source].Labels[machine.ModuleLabel] == "" {
		return here
	}
	h.Unreachable = true
	h.Exists = true
	h.Size.Partial = true
	return h
}

func (l volumeLook) at(ctx context.Context, h volume.Held) volume.Held {
	folder := l.root.Real(h.Source)
	if !h.IsFolder() {
		found, exists := l.listed[h.Source]
		if !exists && l.listed != nil {
			return h
		}
		folder = found.Path
	}
	h.Path = resolvedPath(l.root, folder)
	info, err := os.Stat(folder)
	h.Exists = !h.IsFolder() || !errors.Is(err, fs.ErrNotExist)
	switch {
	case !h.Exists:
	case err != nil:
		h.Size.Partial = true
	case info.IsDir():
		h.Size, h.Stamp = l.measure(ctx, folder)
		h.Covered = l.covered(ctx, h, folder)
	case info.Mode().IsRegular():
		h.File = true
		if info.Size() > 0 && !l.managed[folder] { // an empty one was only made so that it can be mounted
			h.Size = volume.Size{Bytes: info.Size(), Files: 1}
			h.Stamp = host.StampFile(folder)
		}
	default:
		h.Special = true
	}
	return h
}

// measure gives even the last of many volumes the moment that it takes to tell that it is empty.
func (l volumeLook) measure(ctx context.Context, folder string) (volume.Size, volume.Stamp) {
	const entries, timeout = 64, 500 * time.Millisecond
	isManaged := func(path string) bool { return l.managed[path] }
	size, stamp := host.MeasureAndStamp(ctx, folder, l.limit, isManaged)
	if size.Files > 0 || ctx.Err() == nil {
		return size, stamp
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	return host.MeasureAndStamp(ctx, folder, entries, isManaged)
}

// hasFiles is also true of a path that is itself a file with data.
func (l volumeLook) hasFiles(ctx context.Context, folder string) bool {
	if info, err := os.Lstat(folder); err == nil && info.Mode().IsRegular() {
		return info.Size() > 0 && !l.managed[folder]
	}
	size, _ := l.measure(ctx, folder)
	return !size.IsEmpty()
}

// covered returns the wanted targets below one of h's own, if h has data there.
func (l volumeLook) covered(ctx context.Context, h volume.Held, folder string) []resource.Location {
	var covered []resource.Location
	for _, v := range l.wanted {
		for _, wanted := range v.Mounts {
			for _, present := range h.Mounts {
				below, isBelow := strings.CutPrefix(string(wanted.Target), string(present.Target)+"/")
				if h.InUse && isBelow && present.Target != "" && l.hasFiles(ctx, filepath.Join(folder, below)) {
					covered = append(covered, wanted.Target)
				}
			}
		}
	}
	return covered
}
