package cluster

import (
	"context"
	"errors"
	"fmt"
)

// RunOptions say how a planned upgrade is carried out.
type RunOptions struct {
	// Confirm is asked before anything is written. An error stops the upgrade.
	Confirm func() error
	// BackupFolder is "" for the default. Naming one asks for a backup even if no version changes.
	BackupFolder string
	// NoWait leaves the rollout to the operator, without following it.
	NoWait bool
	// OnBackup and OnNewSANs are called as soon as there are those.
	OnBackup  func(*Backup)
	OnNewSANs func()
}

// Ending is where Run left the nodes.
type Ending int

// The endings.
const (
	// Stopped means that an error or a refusal says the rest.
	Stopped Ending = iota
	NothingToDo
	LeftToOperator
	Finished
)

// Run backs up, writes an upgrade, and follows it until every node has it. If one part is
// refused the other still goes ahead, so an error may come with any ending.
func (c *Cluster) Run(ctx context.Context, u *Upgrade, options RunOptions) (Ending, error) {
	if !u.Idle() {
		if err := c.start(ctx, u, options); err != nil {
			return Stopped, errors.Join(err, u.Refusal())
		}
	}
	switch {
	case u.Refuses() && !u.Written:
		return Stopped, u.Refusal()
	case !u.UnderWay:
		return NothingToDo, u.Refusal()
	case options.NoWait:
		return LeftToOperator, u.Refusal()
	}
	if err := c.Follow(ctx); err != nil {
		return Stopped, errors.Join(u.Refusal(), err)
	}
	u.UnderWay = false
	return Finished, u.Refusal()
}

func (c *Cluster) start(ctx context.Context, u *Upgrade, options RunOptions) error {
	if err := options.Confirm(); err != nil {
		return err
	}
	if u.Writes() || options.BackupFolder != "" {
		made, err := c.Backup(ctx, c.BackupFolder(u.target.Project, options.BackupFolder))
		if err != nil {
			return fmt.Errorf("%w\nnothing was written", err)
		}
		u.Backup = made.Folder
		options.OnBackup(made)
	}
	if err := c.Write(ctx, u); err != nil {
		return err
	}
	if u.Written && u.addsSANs {
		options.OnNewSANs()
	}
	return nil
}
