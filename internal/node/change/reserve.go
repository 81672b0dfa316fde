package change

import (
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
	// diskWasFull means that the disk was full before the connection changed anything. A release that
	// fills the disk itself gets none of the reserve, which is then for its revert.
	diskWasFull bool
}

// drawOnReserve comes before the lock is taken.
func (n *Node) drawOnReserve() {
	n.reserve.found = max(n.reserve.found, journal.ReserveSize(n.Folder))
	n.reserve.diskWasFull = journal.DrawOnReserve(n.Folder) || n.reserve.diskWasFull
}

// FreeReserve gives up all of the reserve until the connection ends.
func (n *Node) FreeReserve() error {
	n.reserve.found = max(n.reserve.found, journal.ReserveSize(n.Folder))
	return journal.FreeReserve(n.Folder)
}

// MakeRoomForImage frees the reserve if a rollback couldn't load an image that the engine no longer has.
func (n *Node) MakeRoomForImage() error {
	if _, free := n.Host.Disk(string(resource.StateFolder)); free >= n.wantedReserve() {
		return nil
	}
	n.reserve.diskWasFull = true
	return n.FreeReserve()
}

// wantedReserve has room for the largest image that a rollback would load.
func (n *Node) wantedReserve() int64 {
	total, _ := n.Host.Disk(string(resource.StateFolder))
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
	return n.Ledger.SetReserve(needed)
}

// restoreReserve takes back what was drawn, before something else does. It grows the reserve only on a disk with room to spare.
func (n *Node) restoreReserve() error {
	if len(n.Record.Entries) == 0 && !n.Record.Current().Unsettled() {
		return journal.FreeReserve(n.Folder)
	}
	size := journal.ReserveSize(n.Folder)
	_, free := n.Host.Disk(string(resource.StateFolder))
	wanted := n.wantedReserve()
	if n.Record.Current().Unsettled() {
		wanted = max(wanted, size)
	}
	if free < 2*(wanted-size) {
		const roomToClose = 64 << 10
		wanted = max(size, min(wanted, n.reserve.found, size+free-roomToClose-journal.RecordSize(n.Folder)))
	}
	return n.Ledger.SetReserve(wanted)
}
