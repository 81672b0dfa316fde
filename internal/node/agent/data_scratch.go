package agent

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/node/dataswap"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
)

// scratchFile lists the stores that hold no live data, each before it is made. It belongs to the holder of the data's lock.
const scratchFile = "scratch.json"

// store is one of the engine's volumes, or else a folder, beside a module's data.
type store struct {
	Volume string `json:"volume,omitempty"`
	Path   string `json:"path,omitempty"`
}

func (s store) String() string {
	if s.Volume != "" {
		return "the volume " + s.Volume
	}
	return s.Path
}

// mountAt mounts all of it, or with only the one file.
func (s store) mountAt(target resource.Location, only string) resource.Volume {
	if s.Volume != "" && only == "" {
		return resource.Volume{Source: s.Volume, Target: target}
	}
	return resource.Volume{Source: filepath.Join(s.Path, only), Target: target, Options: "z"}
}

func (n *node) makeStore(ctx context.Context, s store) (store, error) {
	if s.Volume == "" {
		return s, os.Mkdir(s.Path, 0o700)
	}
	e, err := n.Engine(ctx)
	if err == nil {
		err = e.CreateVolume(ctx, s.Volume)
	}
	if err != nil {
		return s, err
	}
	found, _, err := n.findVolume(ctx, s.Volume)
	if err == nil && found.Path == "" {
		err = fmt.Errorf("the engine doesn't say where the volume %s is", s.Volume)
	}
	s.Path = found.Path
	return s, err
}

func (n *node) removeStore(ctx context.Context, s store) error {
	if s.Volume == "" {
		return os.RemoveAll(s.Path)
	}
	e, err := n.Engine(ctx)
	if err != nil {
		return err
	}
	return e.RemoveVolume(ctx, s.Volume)
}

// storeBeside makes a store that a place's files can be renamed into. That lies inside a place which is a mount point.
func (n *node) storeBeside(ctx context.Context, place dataPlace, suffix string, create func(context.Context, store) (store, error)) (store, error) {
	beside := store{Volume: place.Source + "." + suffix}
	if place.IsFolder() {
		beside = store{Path: place.path + "." + suffix}
	}
	folder, _ := place.folder()
	beside, err := create(ctx, beside)
	if err != nil || dataswap.CanMove(folder, beside.Path) {
		return beside, err
	}
	if err := n.removeStore(ctx, beside); err != nil {
		return beside, err
	}
	return create(ctx, store{Path: filepath.Join(folder, dataswap.OwnPrefix+suffix)})
}

func scratchSuffix() string { return "scratch-" + strings.ToLower(rand.Text()[:8]) }

// blankStore is scratch that is never swapped in.
func (n *node) blankStore(ctx context.Context) (store, error) {
	return n.makeScratch(ctx, store{Volume: n.Root().VolumeName(resource.OwnModule, scratchSuffix())})
}

func (n *node) makeScratch(ctx context.Context, s store) (store, error) {
	listed, err := n.scratch()
	if err != nil {
		return s, err
	}
	text, _ := json.Marshal(append(listed, s)) // it is only text
	if err := atomicfile.WriteFile(n.resticPath(scratchFile), text, 0o600); err != nil {
		return s, err
	}
	return n.makeStore(ctx, s)
}

func (n *node) scratch() (listed []store, _ error) {
	text, err := os.ReadFile(n.resticPath(scratchFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	err = json.Unmarshal(text, &listed)
	return listed, err
}

// sweepScratch only warns of a failure. It leaves everything while a swap is open.
func (n *node) sweepScratch(ctx context.Context) {
	ctx, cancel := machine.Uninterrupted(ctx)
	defer cancel()
	listed, err := n.scratch()
	if err == nil && len(listed) == 0 || n.Record.Swap != nil {
		return
	}
	for _, s := range listed {
		err = errors.Join(err, n.removeStore(ctx, s))
	}
	if err == nil {
		err = os.Remove(n.resticPath(scratchFile))
	}
	if err != nil {
		n.emit(protocol.Event{Warning: "a copy of some data stays until the next backup: " + err.Error()})
	}
}
