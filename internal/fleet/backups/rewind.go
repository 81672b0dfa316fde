package backups

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/node/backup"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/state"
)

// Rewind takes the data back to before the `once` steps that a rollback passes. The rollback itself follows it.
type Rewind struct {
	state.Migration
	Restorations []Restoration
}

// PlanRewind finds the backups, and changes nothing.
func PlanRewind(ctx context.Context, f *fleet.Fleet, back state.Return) (*Rewind, error) {
	migration, err := f.Project.State.MigrationUndoneBy(back)
	if err != nil {
		return nil, err
	}
	r := &Rewind{Migration: migration}
	for _, saved := range migration.Saved {
		restoration, err := PlanRestore(ctx, f, saved.Instance, Source{}, backup.Choice{Before: saved.Release})
		if err != nil {
			return nil, err
		}
		// The rollback starts a migrated module, in the version that fits the data.
		restoration.request.LeaveStopped = slices.Contains(migration.Modules, saved.Instance)
		r.Restorations = append(r.Restorations, restoration)
	}
	return r, nil
}

// Run leaves the migrated modules stopped, unless it fails before any data has changed.
func (r *Rewind) Run(ctx context.Context, f *fleet.Fleet) error {
	// Until all is back, no apply may take the steps for done or for undone.
	err := errors.Join(r.tell(ctx, f, protocol.StopModule, ""), r.tell(ctx, f, protocol.SetOnce, resource.OnceUnknown))
	restored := 0
	for err == nil && restored < len(r.Restorations) {
		if err = r.Restorations[restored].Run(ctx, f); err == nil {
			restored++
		}
	}
	_, isUnanswered := errors.AsType[protocol.UnansweredError](err)
	switch {
	case err == nil:
		return r.tell(ctx, f, protocol.SetOnce, resource.OnceUndone)
	case restored > 0 || isUnanswered || ctx.Err() != nil:
		return fault.WithHint(err, "the migrated modules stay stopped, since some of their data may be back; run the same command again")
	default:
		return errors.Join(err, r.tell(ctx, f, protocol.SetOnce, resource.OncePassed), r.startAgain(ctx, f))
	}
}

// tell has each migrated module's node take a step.
func (r *Rewind) tell(ctx context.Context, f *fleet.Fleet, step protocol.DataStep, outcome resource.OnceOutcome) error {
	for _, module := range r.Modules {
		request := protocol.Data{Step: step, Module: string(module.Module), Once: protocol.OnceChange{Since: r.Since, Outcome: outcome}}
		if _, err := underLock(ctx, f, module.Node, request); err != nil {
			return err
		}
	}
	return nil
}

func (r *Rewind) startAgain(ctx context.Context, f *fleet.Fleet) error {
	if err := r.tell(ctx, f, protocol.StartModule, ""); err != nil {
		return fmt.Errorf("starting the migrated modules again: %w", err)
	}
	return nil
}
