package inventory

import (
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/fleet/report"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/volume"
)

// VolumeStatus is a volume on a node, or a folder that holds a module's data.
type VolumeStatus struct {
	// Kind is "volume", "folder" or "file".
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Module string `json:"module"`
	// Source is the engine's name for it, or the folder's path.
	Source string      `json:"source"`
	Size   volume.Size `json:"size"`
	// UsedBy has the ids of its resources. It is empty once they have gone.
	UsedBy []string `json:"used_by"`
	// Backup is set if it is in use, and isn't empty.
	Backup report.Backup `json:"backup,omitzero"`
}

// volumeStatuses leaves out a folder that is empty or has no user: it is then the node's own business.
func volumeStatuses(found protocol.Report) []VolumeStatus {
	var statuses []VolumeStatus
	for _, held := range found.Volumes.Held {
		if !held.Exists || held.IsFolder() && (!held.InUse || !held.HasData()) {
			continue
		}
		status := VolumeStatus{Kind: held.Kind(), Name: held.Label(), Module: held.Module, Source: held.Source, Size: held.Size, UsedBy: []string{}}
		for _, mount := range held.Mounts {
			if held.InUse && !slices.Contains(status.UsedBy, mount.Resource) {
				status.UsedBy = append(status.UsedBy, mount.Resource)
			}
		}
		if held.InUse && held.HasData() && !held.IsSystemFolder() {
			status.Backup = backupOf(held.Source, found)
		}
		statuses = append(statuses, status)
	}
	return statuses
}

// noteCutOffMoves names the volumes that the node's resources have, and can't start on.
func (s *NodeStatus) noteCutOffMoves(inventory volume.Inventory) {
	for _, held := range inventory.Held {
		if held.InUse && held.Mark.Reason == volume.Superseded {
			s.Notes = append(s.Notes, fmt.Sprintf("%s %s, and that move was cut off; run its apply or rollback again, with --move-data", held.Label(), held.Mark))
		}
	}
}
