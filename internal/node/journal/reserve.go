package journal

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/resource"
)

// ReserveFile holds disk space in a node's state folder, so that on a full disk a release can still be
// reverted, a module removed and an earlier release brought back.
const ReserveFile = "reserve"

const (
	// leastRoom is what the ledger and the timer of a small node need.
	leastRoom = 256 << 10
	// ledgerCopies are written by a revert: the record, the fallback, the journal and the files.
	ledgerCopies = 4
	// reserveShares is how many times the reserve can be drawn on, roughly, if something else takes the space each time.
	reserveShares = 8
)

func sizeOf(folder, name string) int64 {
	info, err := os.Stat(filepath.Join(folder, name))
	if err != nil {
		return 0
	}
	return info.Size()
}

// ReserveSize is 0 if there is none.
func ReserveSize(folder string) int64 { return sizeOf(folder, ReserveFile) }

// RecordSize is the most that folding the journal into the record writes.
func RecordSize(folder string) int64 { return sizeOf(folder, RecordFile) + sizeOf(folder, journalFile) }

// RoomFor returns the space that reverting a release takes.
func (l *Ledger) RoomFor(coming resource.Declaration) int64 {
	present, _ := json.Marshal(l.Record) // both have been read as JSON
	declared, _ := json.Marshal(coming)
	return leastRoom + ledgerCopies*int64(len(present)+len(declared))
}

// SetReserve gives a folder's reserve a size, and leaves it as it was if the disk has no room for that.
func SetReserve(folder string, size int64) error {
	had := ReserveSize(folder)
	if size == had {
		return nil
	}
	file, err := os.OpenFile(filepath.Join(folder, ReserveFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	if size < had {
		return errors.Join(file.Truncate(size), file.Close())
	}
	err = host.Allocate(file, size)
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EINVAL) {
		_, err = io.CopyN(file, rand.Reader, size-had) // which can't be compressed
	}
	if err != nil {
		err = errors.Join(err, file.Truncate(had))
	}
	return errors.Join(err, file.Close())
}

// DrawOnReserve frees a share of the reserve if the disk is full, and reports whether it was.
// Like FreeReserve it needs no lock, since taking that may need the space.
func DrawOnReserve(folder string) bool {
	size := ReserveSize(folder)
	needed := leastRoom + ledgerCopies*RecordSize(folder)
	_, free := host.Host{}.Disk(folder)
	if size == 0 || free >= needed {
		return free < needed
	}
	left := max(size-max(size/reserveShares, needed), 0)
	_ = os.Truncate(filepath.Join(folder, ReserveFile), left) // the write that needs the space reports it
	return true
}

// FreeReserve frees all of it.
func FreeReserve(folder string) error { return remove(folder, ReserveFile) }
