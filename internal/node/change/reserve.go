package change

import (
	"errors"

	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/resource"
)

const (
	// machineReserve has room for a new agent, and for an engine's own records.
	machineReserve = 32 << 20
	// rootReserve is for a node with a root, which has no agent on its disk.
	rootReserve = 1 << 20
	// unpackFactor is how much room an engine takes to load an image, for each byte of its blobs.
	// It copies the archive, and then unpacks that.
	unpackFactor = 5
	// mostReservePercent is of the disk.
	mostReservePercent = 5
)

// reserve is what a connection knows of the node's reserve of disk space.
type reserve struct {
	// found is the largest that it has been.
	found int64
	// foundInEngine is the same for those on the engine's own disks, by their folders.
	foundInEngine map[string]int64
	// diskWasFull means that the disk was full before the connection changed anything. A release that
	// fills the disk itself gets none of the reserve, which is then for its revert.
	diskWasFull bool
}

// drawOnReserve comes before the lock is taken.
func (n *Node) drawOnReserve() {
	n.reserve.found = max(n.reserve.found, journal.ReserveSize(n.Folder))
	n.reserve.diskWasFull = journal.DrawOnReserve(n.Folder) || n.reserve.diskWasFull
	for _, folder := range n.presentEngineReserves() {
		journal.DrawOnReserve(folder)
	}
}

// FreeReserve gives up all of the reserve until the connection ends.
func (n *Node) FreeReserve() error {
	err := n.freeOwnReserve()
	for _, folder := range n.presentEngineReserves() {
		err = errors.Join(err, journal.FreeReserve(folder))
	}
	return err
}

func (n *Node) freeOwnReserve() error {
	n.reserve.found = max(n.reserve.found, journal.ReserveSize(n.Folder))
	return journal.FreeReserve(n.Folder)
}

// MakeRoomForImage frees the reserve of each disk on which a rollback couldn't load an image that the engine no longer has.
func (n *Node) MakeRoomForImage() error {
	var err error
	for _, folder := range n.presentEngineReserves() {
		if total, free := n.Host.Disk(folder); free < n.wantedReserve(total) {
			err = errors.Join(err, journal.FreeReserve(folder))
		}
	}
	if total, free := n.Host.Disk(string(resource.StateFolder)); free >= n.wantedReserve(total) {
		return err
	}
	n.reserve.diskWasFull = true
	return errors.Join(err, n.freeOwnReserve())
}

// wantedReserve has room for the largest image that a rollback would load, on a disk of some size.
func (n *Node) wantedReserve(total int64) int64 {
	if n.Root() != "" {
		return min(rootReserve, total/100*mostReservePercent)
	}
	var largest int64
	for id, recorded := range n.Record.Images {
		if !recorded.Shelved {
			continue
		}
		image, _ := n.Image(id) // one that is damaged has no layers
		var size int64
		for _, layer := range image.Manifest.Layers {
			size += layer.Size
		}
		largest = max(largest, size)
	}
	return min(machineReserve+unpackFactor*largest, total/100*mostReservePercent)
}

// ReserveFor makes sure that a release could be reverted even if it filled the disk.
// On a disk that is full already, the release goes ahead with what there is: it may be the cure.
func (n *Node) ReserveFor(coming resource.Declaration) error {
	needed := n.Ledger.RoomFor(coming)
	if n.reserve.diskWasFull || journal.ReserveSize(n.Folder) >= needed {
		return nil
	}
	return journal.SetReserve(n.Folder, needed)
}

// restoreReserves takes back what was drawn, before something else does.
func (n *Node) restoreReserves() error {
	err := n.restoreEngineReserves()
	if len(n.Record.Entries) == 0 && !n.Record.Current().Unsettled() {
		return errors.Join(err, journal.FreeReserve(n.Folder))
	}
	return errors.Join(err, n.restoreReserve(n.Folder, n.reserve.found))
}

// restoreReserve grows a reserve past what was found only on a disk with room to spare.
func (n *Node) restoreReserve(folder string, found int64) error {
	size := journal.ReserveSize(folder)
	total, free := host.Host{}.Disk(folder)
	wanted := n.wantedReserve(total)
	if n.Record.Current().Unsettled() {
		wanted = max(wanted, size)
	}
	if free < 2*(wanted-size) {
		const roomToClose = 64 << 10
		wanted = max(size, min(wanted, found, size+free-roomToClose-journal.RecordSize(folder)))
	}
	return journal.SetReserve(folder, wanted)
}
