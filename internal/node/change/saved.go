package change

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

// savedFolder has what others wrote into Outfit's files, as <number>/<path>. Outfit never deletes anything in it.
const savedFolder = "saved"

// SavedCopies returns the folder of saved copies, and how many it has.
func (n *Node) SavedCopies() (folder string, count int) {
	folder = filepath.Join(n.Folder, savedFolder)
	_ = filepath.WalkDir(folder, func(_ string, entry fs.DirEntry, err error) error { // there may be no such folder
		if err == nil && !entry.IsDir() && !strings.HasPrefix(entry.Name(), atomicfile.TempPrefix) {
			count++
		}
		return err
	})
	return folder, count
}

// placeForCopy returns the first place for p that is free, or the one before that if it already has the content.
func (n *Node) placeForCopy(p resource.Path, content digest.Digest) (place string, saved bool, _ error) {
	for number := 1; ; number++ {
		previous := place
		place = filepath.Join(n.Folder, savedFolder, strconv.Itoa(number), string(p))
		switch _, err := os.Lstat(place); {
		case err == nil || errors.Is(err, syscall.ENOTDIR):
		case !errors.Is(err, fs.ErrNotExist):
			return "", false, err
		case holds(previous, content):
			return previous, true, nil
		default:
			return place, false, nil
		}
	}
}

// holds reports whether the file at a real path has some content.
func holds(path string, content digest.Digest) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	found, err := digest.FromReader(file)
	return err == nil && found == content
}

// declares is false for the units and other files that Outfit writes for itself.
func (s *Step) declares(p resource.Path) bool {
	own, _ := s.resource.Path()
	_, placed := s.entry().Placed[p]
	return p == own || placed
}

// saveIfEdited comes before a claimed path is overwritten or removed.
func (s *Step) saveIfEdited(p resource.Path) error {
	if !s.declares(p) {
		return nil
	}
	content, err := s.node.editedContent(p)
	if err != nil || content == "" {
		return err
	}
	return s.saveFile(p, content)
}

// saveIntruders saves the files that a program has made in a tree, where the tree's next version has its own.
func (s *Step) saveIntruders(next map[resource.Path]machine.Placed) error {
	if len(s.entry().Placed) == 0 {
		return nil // the plan has said that what is there will be put back
	}
	for _, p := range slices.Sorted(maps.Keys(next)) {
		if _, had := s.entry().Placed[p]; had || s.Claimed(p) || next[p].Kind == machine.Folder {
			continue
		}
		content, _ := s.node.contentAt(p) // claiming it reports an error
		if content == "" || content == next[p].Digest {
			continue
		}
		if err := s.saveFile(p, content); err != nil {
			return err
		}
	}
	return nil
}

func (s *Step) saveFile(p resource.Path, content digest.Digest) error {
	place, err := s.node.save(p, content, func(place string) error {
		err := s.Read(p, func(file io.Reader) error { return writePrivate(place, file) })
		if errors.Is(err, syscall.ENOSPC) && !isShared(p) && s.node.Host.Link(p, place) == nil {
			return nil // a second name for the file takes no space
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("%s was changed on the node, and no copy of it can be kept: %w", p, err)
	}
	s.Notef("%s was changed on the node; a copy is kept as %s", p, place)
	return nil
}

// saveBackup saves the file that was at p before Outfit's, since that won't be put back.
func (s *Step) saveBackup(p resource.Path) error {
	if claim := s.node.Record.Claims[p]; claim == nil || claim.Before.Kind != machine.File {
		return nil
	}
	backup, err := os.Open(s.node.backupPath(p))
	if err != nil {
		return err
	}
	defer backup.Close()
	content, err := digest.FromReader(backup)
	if err != nil {
		return err
	}
	place, err := s.node.save(p, content, func(place string) error { return os.Link(backup.Name(), place) })
	if err == nil {
		s.Notef("what was at %s before Outfit wrote it is kept as %s", p, place)
	}
	return err
}

// save has write make a copy of p, unless there is one, and returns where that is.
func (n *Node) save(p resource.Path, content digest.Digest, write func(place string) error) (string, error) {
	place, saved, err := n.placeForCopy(p, content)
	if err != nil || saved {
		return place, err
	}
	if err := os.MkdirAll(filepath.Dir(place), 0o700); err != nil {
		return "", err
	}
	atomicfile.Sweep(filepath.Dir(place))
	if err := write(place); err != nil {
		return "", err
	}
	// The copy must outlast a power cut, as the loss of the original will.
	for folder := place; folder != n.Folder; {
		folder = filepath.Dir(folder)
		if err := atomicfile.SyncFolder(folder); err != nil {
			return "", err
		}
	}
	return place, nil
}

func writePrivate(path string, content io.Reader) error {
	return atomicfile.Write(path, 0o600, func(file io.Writer) error {
		_, err := io.Copy(file, content)
		return err
	})
}
