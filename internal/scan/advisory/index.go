package advisory

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/httpx"
	"github.com/outfit/outfit/internal/scan/osv"
)

// label is what an index says of itself. It is swapped with the records, as one file.
type label struct {
	Built     time.Time     `json:"built"`
	Summaries []osv.Summary `json:"holdings"`
	// Stamp is that of a local source's files.
	Stamp string `json:"stamp,omitempty"`
	// Newest is the date of a feed's newest record.
	Newest     time.Time        `json:"newest,omitzero"`
	Validators httpx.Validators `json:"validators,omitzero"`
	// DownloadedWhole is when a feed was last downloaded, rather than patched.
	DownloadedWhole time.Time `json:"downloaded_whole,omitzero"`
	// Imported counts each ecosystem's records, as the summaries of imports may overlap.
	Imported map[string]int `json:"imported,omitempty"`
	Bundled  *Exported      `json:"bundled,omitempty"`
}

// count returns how many current records the index has.
func (l label) count() int {
	total := 0
	for _, h := range l.Summaries {
		total += h.Records
	}
	return total
}

// trigger is why a source is looked at.
type trigger int

const (
	whenDue trigger = iota
	onRequest
)

// needsRedating reports whether the dates should be taken again, as the clock may have been
// wrong. One that was behind leaves no date at all, but so do records that are dated in
// the future, and mere waiting must not make those count.
func (l label) needsRedating(now time.Time, why trigger) bool {
	return slices.ContainsFunc(l.Summaries, func(h osv.Summary) bool { return h.Date.After(now) || h.Date.IsZero() && why == onRequest })
}

// index is an open file of records. It stays readable when another takes its name.
type index struct {
	label
	source  source
	records *osv.Index
	file    *os.File
	info    fs.FileInfo
	damaged atomic.Bool
}

// openIndex opens the file at path. A damaged one that can be made again is removed,
// whenever that comes to light.
func openIndex(path string, s source) (*index, error) {
	file, size, err := openSized(path)
	if err != nil {
		return nil, err
	}
	x := &index{source: s, file: file}
	failed := func(err error) error { return x.failed(s, err) }
	x.info, err = file.Stat()
	if err == nil {
		x.records, err = osv.OpenIndex(file, size, failed)
	}
	if err == nil && json.Unmarshal(x.records.Label, &x.label) != nil {
		err = failed(osv.ErrDamaged)
	}
	if err != nil {
		_ = file.Close() // it was only read
		return nil, err
	}
	return x, nil
}

func (x *index) failed(s source, err error) error {
	next := "try again"
	switch {
	case errors.Is(err, osv.ErrNewer):
		next = "upgrade Outfit"
	case !errors.Is(err, osv.ErrDamaged) && !errors.Is(err, syscall.EIO):
	case s == importsSource():
		next = "remove it, and run `outfit advisories import` again"
	case s.kept:
		next = "remove it, and import a whole bundle again"
	default:
		next = "run the command again, which makes a new one"
		x.damaged.Store(true)
		if x.isAt(x.file.Name()) {
			_ = os.Remove(x.file.Name()) // if it stays, it fails again
		}
	}
	return fmt.Errorf("the index %s of the advisories from %s can't be read: %w; %s", x.file.Name(), s.shown, err, next)
}

func (x *index) isAt(path string) bool {
	info, err := os.Stat(path)
	return err == nil && os.SameFile(info, x.info) && info.Size() == x.info.Size() && info.ModTime().Equal(x.info.ModTime())
}

// indexContent adds records to an index, and returns its label.
type indexContent func(add func(*osv.Record) error) (label, error)

// writeIndex replaces the file at path, unless anything fails.
func writeIndex(path string, fill indexContent) error {
	return atomicfile.Write(path, 0o644, func(out io.Writer) error { return fill.writeTo(out) })
}

func (fill indexContent) writeTo(out io.Writer) error {
	w := osv.NewWriter(out)
	l, err := fill(w.Add)
	if err != nil {
		return err
	}
	data, err := json.Marshal(l)
	if err != nil {
		return err
	}
	return w.Finish(data)
}
