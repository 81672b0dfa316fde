package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/node/backup"
	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/volume"
)

func (n *node) data(ctx context.Context, request protocol.Data) (reply protocol.DataReply, err error) {
	if err := n.readRecord(); err != nil {
		return reply, err
	}
	needsLock := !slices.Contains([]protocol.DataStep{protocol.ListBackups, protocol.VerifyBackup, protocol.PlanRestore}, request.Step)
	if needsLock && n.Ledger == nil {
		return reply, errors.New("the request came before the lock")
	}
	switch request.Step {
	case protocol.ListBackups:
		reply.Backups, err = n.listBackups(ctx, request)
	case protocol.MakeBackup:
		reply.Backups, err = n.backUpBeforeRelease(ctx, request)
	case protocol.VerifyBackup:
		reply.Backups, err = n.verifyOnRequest(ctx, request)
	case protocol.PlanRestore:
		return n.planRestore(ctx, request)
	case protocol.Restore:
		return n.restoreBackup(ctx, request)
	case protocol.StopModule:
		err = n.stopWorkloads(ctx, n.workloadsTouching(request.Module, nil))
	case protocol.StartModule:
		err = n.startWorkloads(ctx, request.Module, n.workloadsTouching(request.Module, nil))
	case protocol.SetOnce:
		err = n.setOnce(request.Module, request.Once)
	default:
		err = errors.New("the request is unknown")
	}
	return reply, err
}

func (n *node) notef(format string, args ...any) {
	n.emit(protocol.Event{Note: fmt.Sprintf(format, args...)})
}

// backupJob returns a module's, or with no module any. They all have one repository.
func (n *node) backupJob(module string) (*resource.Job, error) {
	var modules []string
	for _, r := range n.Record.Resources() {
		if job, isJob := r.Body.(*resource.Job); isJob && job.Backup != nil && !job.Backup.Verifies {
			if module == "" || module == job.Backup.Module {
				return job, nil
			}
			modules = append(modules, job.Backup.Module)
		}
	}
	if len(modules) == 0 {
		return nil, fault.WithHint(fault.Invalid.Errorf("it backs nothing up"), "set `backups` in outfit.yaml, and apply that")
	}
	return nil, fault.Invalid.Errorf("it doesn't back %s up; it does %s", module, text.Some(modules))
}

// dataPlace is one of a module's volumes, folders or files, and where that is.
type dataPlace struct {
	volume.Volume
	// path has every link followed.
	path   string
	isFile bool
}

func (p dataPlace) held() volume.Held {
	return volume.Held{Volume: p.Volume, Path: p.path, File: p.isFile}
}

// folder returns the one that holds the data, and for a file its name there.
func (p dataPlace) folder() (folder, only string) {
	if p.isFile {
		return filepath.Dir(p.path), filepath.Base(p.path)
	}
	return p.path, ""
}

func (n *node) contentsOf(module string, rules resource.DataRules) backup.Contents {
	return backup.ContentsOf(module, rules, n.volumesOf(n.Record.Resources()))
}

// locate fails for a volume that is missing, since a backup without it must not pass. It leaves out sockets and devices.
func (n *node) locate(ctx context.Context, volumes []volume.Volume) (places []dataPlace, _ error) {
	for _, v := range volumes {
		path := n.Root().Real(v.Source)
		if !v.IsFolder() {
			found, exists, err := n.findVolume(ctx, v.Source)
			switch {
			case err != nil:
				return nil, err
			case !exists:
				return nil, fmt.Errorf("the volume %s is missing; `outfit apply` makes it", v.Source)
			case found.Path == "":
				return nil, fmt.Errorf("the volume %s lies on a device or a share; mount that on the node, or list it under backup.exclude", v.Source)
			}
			path = found.Path
		}
		if mark := n.markOf(v); mark.Reason != "" {
			return nil, fmt.Errorf("the %s %s %s", v.Kind(), v.Source, mark)
		}
		info, err := os.Stat(path)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%s is missing", path)
		} else if err != nil {
			return nil, err
		}
		if info.IsDir() || info.Mode().IsRegular() {
			places = append(places, dataPlace{Volume: v, path: host.Resolve(path), isFile: !info.IsDir()})
		}
	}
	return places, nil
}

// managedIn returns the paths below a folder that Outfit has written. They are no data, and a restore leaves them as they are.
func (n *node) managedIn(place dataPlace) (names []string) {
	if !place.IsFolder() {
		return nil
	}
	for path := range n.managedFiles() {
		if name, err := filepath.Rel(n.Root().Real(place.Source), path); err == nil && name != "." && filepath.IsLocal(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// backedUp returns the sources that each module's backups stand for.
func (n *node) backedUp() map[string][]string {
	sources := map[string][]string{}
	used := n.volumesOf(n.Record.Resources())
	for _, r := range n.Record.Resources() {
		work := r.Backup()
		if work == nil || work.Verifies {
			continue
		}
		for _, covered := range backup.ContentsOf(work.Module, work.Rules, used).All() {
			for _, v := range used {
				if v.Source == covered.Source || v.IsFolder() && covered.IsFolder() && resource.Path(v.Source).Within(resource.Path(covered.Source)) {
					sources[work.Module] = append(sources[work.Module], v.Source)
				}
			}
		}
	}
	return sources
}
