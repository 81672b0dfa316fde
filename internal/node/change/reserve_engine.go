package change

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/resource"
)

// engineReserveFolder has a reserve inside the folder of an engine that has a disk of its own.
const engineReserveFolder = "outfit-reserve"

// presentEngineReserves returns the folders of those that the node has, and notes their sizes.
func (n *Node) presentEngineReserves() []string {
	if n.Root() != "" {
		return nil
	}
	if n.reserve.foundInEngine == nil {
		n.reserve.foundInEngine = map[string]int64{}
	}
	var folders []string
	for _, parent := range host.EngineFolders() {
		folder := filepath.Join(parent, engineReserveFolder)
		if _, err := os.Stat(folder); err == nil {
			n.reserve.foundInEngine[folder] = max(n.reserve.foundInEngine[folder], journal.ReserveSize(folder))
			folders = append(folders, folder)
		}
	}
	return folders
}

// wantedEngineReserves returns a folder on each disk of the engine's that the node's own reserve isn't on.
func (n *Node) wantedEngineReserves() []string {
	if n.Root() != "" || !slices.ContainsFunc(n.Record.Resources(), resource.Resource.NeedsEngine) {
		return nil
	}
	parents := host.DockerFolders()
	if n.Record.Engine == engine.Podman {
		parents = []string{host.PodmanFolder}
	}
	var folders []string
	for _, parent := range host.OnOtherDisks(n.Folder, parents) {
		folders = append(folders, filepath.Join(parent, engineReserveFolder))
	}
	return folders
}

func (n *Node) restoreEngineReserves() error {
	wanted := n.wantedEngineReserves()
	var errs []error
	for _, folder := range n.presentEngineReserves() {
		if !slices.Contains(wanted, folder) {
			errs = append(errs, journal.FreeReserve(folder), os.Remove(folder))
		}
	}
	for _, folder := range wanted {
		errs = append(errs, os.MkdirAll(folder, 0o700), n.restoreReserve(folder, n.reserve.foundInEngine[folder]))
	}
	return errors.Join(errs...)
}
