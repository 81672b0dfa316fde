package protocol

import (
	"context"

	"github.com/outfit/outfit/internal/node/backup"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/volume"
)

// Data is work on a module's data. Scheduled backups need none, since they are jobs.
type Data struct {
	Step   DataStep `json:"step"`
	Module string   `json:"module,omitempty"`
	// From is set to read other backups than the module's own on this node.
	From   *Origin       `json:"from,omitempty"`
	Choice backup.Choice `json:"choice,omitzero"`
	// LeaveStopped has a restore start nothing, because a rollback follows.
	LeaveStopped bool `json:"leave_stopped,omitempty"`
	// Once is for SetOnce.
	Once OnceChange `json:"once,omitzero"`
}

// DataStep is what a Data asks for.
type DataStep string

// The steps. From MakeBackup on they are for a connection that has the lock.
const (
	ListBackups  DataStep = "list"
	VerifyBackup DataStep = "verify"
	// PlanRestore says what Restore would do.
	PlanRestore DataStep = "plan"
	// MakeBackup is for the release that Choice names.
	MakeBackup DataStep = "make"
	Restore    DataStep = "restore"
	// StopModule leaves it stopped until StartModule, an apply, a rollback or a restart.
	StopModule  DataStep = "stop"
	StartModule DataStep = "start"
	SetOnce     DataStep = "once"
)

// Origin is a module's backups in any repository.
type Origin struct {
	Module     string              `json:"module"`
	Repository resource.Repository `json:"repository"`
	// Secrets are sealed to the node that reads.
	Secrets []resource.Secret `json:"secrets"`
}

// OnceChange gives a new outcome to the module's `once` steps that have run since a release began, or in it.
type OnceChange struct {
	Since   int                  `json:"since"`
	Outcome resource.OnceOutcome `json:"outcome"`
}

// DataReply answers a Data.
type DataReply struct {
	// Backups are those that were listed, or the one that was made, verified or chosen. A module with no data has none.
	Backups []backup.Backup `json:"backups,omitempty"`
	// Replaced is what a restore overwrites, and Unchanged the module's data that the backup doesn't have.
	Replaced  []volume.Held `json:"replaced,omitempty"`
	Unchanged []volume.Held `json:"unchanged,omitempty"`
	// Unused are the backup's entries that the module has no place for.
	Unused []backup.Entry `json:"unused,omitempty"`
	// Stopped are the workloads that a restore interrupts.
	Stopped []string `json:"stopped,omitempty"`
	// Aside says where the data from before a restore is kept.
	Aside []string `json:"aside,omitempty"`
}

// Data asks for one step.
func (c *Client) Data(ctx context.Context, request Data, onEvent func(Event)) (DataReply, error) {
	reply, err := c.call(ctx, Request{Data: &request}, onEvent)
	return reply.Data, err
}

// VolumesAndJobs returns the part of a status that is about data, and runs no check.
func (c *Client) VolumesAndJobs(ctx context.Context) (Report, error) {
	report, err := c.report(ctx, Request{Volumes: true})
	if err == nil {
		report.Jobs, err = c.Jobs(ctx)
	}
	return report, err
}
