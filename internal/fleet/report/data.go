package report

import (
	"time"

	"github.com/outfit/outfit/internal/node/volume"
	"github.com/outfit/outfit/internal/project/spec"
)

// Data is a volume or a folder that a module uses, and that isn't empty.
type Data struct {
	spec.Instance
	Name   string      `json:"name"`
	Size   volume.Size `json:"size"`
	Backup Backup      `json:"backup"`
}

// Backup is how the backups of some data stand.
type Backup struct {
	State BackupState `json:"state"`
	// At is when the last one began, if that passed.
	At time.Time `json:"at,omitzero"`
}

// BackupState sums a Backup up.
type BackupState string

// The states.
const (
	BackedUp      BackupState = "ok"
	NoBackup      BackupState = "none"
	NoBackupYet   BackupState = "pending"
	BackupFailed  BackupState = "failed"
	BackupOverdue BackupState = "overdue"
	// BackupUnproven was made, and then failed its verification.
	BackupUnproven BackupState = "unproven"
)

func (b Backup) String() string {
	if b.State == BackedUp {
		return "backed up at " + b.At.UTC().Format(time.RFC3339)
	}
	return map[BackupState]string{
		NoBackup:       "it has no backup",
		NoBackupYet:    "its first backup is still to come, at least in the present repository",
		BackupFailed:   "its last backup has failed",
		BackupOverdue:  "its backup is overdue",
		BackupUnproven: "its backup has failed its verification",
	}[b.State]
}
