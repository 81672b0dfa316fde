package treecopy

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// clockStep allows for the coarsest timestamps. A file that had changed this recently may change again and keep its stamp.
const clockStep = 2 * time.Second

// Sender remembers what it has sent, so it needs no answers. Its Receiver must get every batch, in order.
type Sender struct {
	tree Tree
	top  *sent
	now  func() time.Time
}

// sent is an entry as the copy has it.
type sent struct {
	// kind is its type, or 0 for a further name of a file.
	kind  uint32
	stamp stamp
	// settled means that any later change shows in the stamp.
	settled  bool
	blocks   [][sha256.Size]byte
	children map[string]*sent
}

type stamp struct {
	inode   inode
	size    int64
	changed unix.Timespec
}

type inode struct{ device, number uint64 }

// NewSender returns one whose first pass assumes an empty copy.
func NewSender(tree Tree) *Sender {
	return &Sender{tree: tree, top: &sent{children: map[string]*sent{}}, now: time.Now}
}

// pass is one walk of the tree.
type pass struct {
	*Sender
	ctx   context.Context
	root  *os.Root
	final bool
	// named has the first path of each file that has several.
	named map[inode]string
	block [blockSize]byte
	batch []change
	size  int
	yield func([]byte, error) bool
	// ended is why nothing more can be sent.
	ended error
}

// Pass yields the batches that bring the copy up to date. Unless it is final, it leaves out what it can't read, since
// that may be changing. After a pass that wasn't taken to its end, the Sender is of no more use.
func (s *Sender) Pass(ctx context.Context, final bool) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		root, err := os.OpenRoot(s.tree.Folder)
		if err != nil {
			yield(nil, err)
			return
		}
		defer root.Close()
		p := &pass{Sender: s, ctx: ctx, root: root, final: final, named: map[inode]string{}, yield: yield}
		if err = p.folder(".", s.top); err == nil {
			p.flush()
			err = p.ended
		}
		if err != nil && !errors.Is(p.ended, errUnwanted) {
			yield(nil, err)
		}
	}
}

var errUnwanted = errors.New("no more batches are wanted")

func (p *pass) send(c change) {
	const overhead = 256
	p.batch = append(p.batch, c)
	p.size += len(c.Data) + len(c.Path) + overhead
	if p.size >= batchSize {
		p.flush()
	}
}

func (p *pass) flush() {
	var encoded bytes.Buffer
	if p.ended == nil {
		p.ended = gob.NewEncoder(&encoded).Encode(p.batch)
	}
	if p.ended == nil && !p.yield(encoded.Bytes(), nil) {
		p.ended = errUnwanted
	}
	p.batch = nil
	p.size = 0
}

func (p *pass) stopped() error {
	if p.ended == nil {
		p.ended = context.Cause(p.ctx)
	}
	return p.ended
}

func (p *pass) folder(name string, record *sent) error {
	folder, err := p.root.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer folder.Close()
	names := []string{p.tree.Only}
	if p.tree.Only == "" {
		if names, err = folder.Readdirnames(0); err != nil {
			return err
		}
	}
	slices.Sort(names)
	for child := range record.children {
		if _, stays := slices.BinarySearch(names, child); !stays {
			p.forget(name, child, record)
		}
	}
	for _, child := range names {
		err := p.entry(folder, name, child, record)
		if stopped := p.stopped(); stopped != nil {
			return stopped
		} else if err != nil && p.final {
			return fmt.Errorf("%s: %w", child, err)
		} else if err != nil {
			p.forget(name, child, record)
			clear(p.named) // no later name may be linked to what has gone
		}
	}
	if p.tree.Only != "" {
		return nil
	}
	return p.finishOpen(folder, name, 0)
}

func (p *pass) forget(folder, child string, parent *sent) {
	if parent.children[child] == nil {
		return
	}
	delete(parent.children, child)
	p.send(change{Action: remove, Path: path.Join(folder, child)})
}

func (p *pass) entry(folder *os.File, parentName, child string, parent *sent) error {
	name := path.Join(parentName, child)
	var stat unix.Stat_t
	if err := unix.Fstatat(int(folder.Fd()), child, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	kind := attributesOf(stat).Mode & unix.S_IFMT
	if kind == unix.S_IFREG && p.named[stampOf(stat).inode] != "" {
		kind = 0
	}
	if kind == unix.S_IFSOCK || kind != unix.S_IFDIR && p.tree.Skip(path.Join(p.tree.Folder, name)) {
		p.forget(parentName, child, parent)
		return nil
	}
	// Only folders and files are brought up to date. The rest is made anew.
	record := parent.children[child]
	isNew := record == nil || record.kind != kind || kind != unix.S_IFDIR && kind != unix.S_IFREG
	if isNew {
		if record != nil {
			p.send(change{Action: remove, Path: name})
		}
		record = &sent{kind: kind}
		parent.children[child] = record
	}
	return p.update(name, record, stat, isNew)
}

func (p *pass) update(name string, record *sent, stat unix.Stat_t, isNew bool) error {
	attributes := attributesOf(stat)
	found := stampOf(stat)
	switch record.kind {
	case 0:
		p.send(change{Action: makeHardLink, Path: name, Target: p.named[found.inode]})
		return nil
	case unix.S_IFDIR:
		if isNew {
			record.children = map[string]*sent{}
			p.send(change{Action: makeFolder, Path: name})
		}
		return p.folder(name, record)
	case unix.S_IFREG:
		if isNew {
			p.send(change{Action: makeFile, Path: name})
		}
		err := p.file(name, record, found)
		if err == nil && stat.Nlink > 1 {
			p.named[found.inode] = name
		}
		return err
	case unix.S_IFLNK:
		target, err := p.root.Readlink(name)
		if err == nil {
			p.send(change{Action: makeSymlink, Path: name, Target: target, Attributes: attributes})
		}
		return err
	default:
		p.send(change{Action: makeSpecial, Path: name, Attributes: attributes})
		return nil
	}
}

func (p *pass) file(name string, record *sent, found stamp) error {
	if record.settled && record.stamp == found {
		return nil
	}
	record.stamp = found
	record.settled = p.now().Sub(time.Unix(found.changed.Unix())) > clockStep
	file, err := p.root.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	// A write through a mapping changes the stamp only if its page was clean.
	if !p.final && (isInMemory(file) || file.Sync() != nil) {
		record.settled = false
	}
	length, err := p.content(io.LimitReader(file, found.size), name, record)
	if err != nil {
		return err
	}
	return p.finishOpen(file, name, length)
}

// content sends the blocks that differ from those sent before. New ones of zeros are left as holes.
func (p *pass) content(from io.Reader, name string, record *sent) (length int64, _ error) {
	before := record.blocks
	record.blocks = nil
	block := p.block[:]
	for p.stopped() == nil {
		n, err := io.ReadFull(from, block)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
			return 0, err
		}
		index := len(record.blocks)
		hash := sha256.Sum256(block[:n])
		record.blocks = append(record.blocks, hash)
		isSame := index < len(before) && before[index] == hash
		isHole := index >= len(before) && bytes.Count(block[:n], []byte{0}) == n
		if !isSame && !isHole {
			p.send(change{Action: write, Path: name, Offset: length, Data: slices.Clone(block[:n])})
		}
		length += int64(n)
		if n < blockSize { // the file may grow again, and the next block wouldn't be in its place
			break
		}
	}
	return length, p.ended
}

func (p *pass) finishOpen(file *os.File, name string, length int64) error {
	var stat unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil {
		return err
	}
	attributes := attributesOf(stat)
	attributes.Size = length
	var err error
	if attributes.Xattrs, err = readXattrs(file); err == nil {
		p.send(change{Action: finish, Path: name, Attributes: attributes})
	}
	return err
}

//nolint:unconvert // the types differ between systems
func attributesOf(stat unix.Stat_t) Attributes {
	return Attributes{Mode: uint32(stat.Mode), UID: int(stat.Uid), GID: int(stat.Gid), Device: uint64(stat.Rdev), Modified: time.Unix(stat.Mtim.Unix())}
}

//nolint:unconvert // the types differ between systems
func stampOf(stat unix.Stat_t) stamp {
	return stamp{inode: inode{uint64(stat.Dev), stat.Ino}, size: stat.Size, changed: stat.Ctim}
}
