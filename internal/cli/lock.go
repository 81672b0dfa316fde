package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/lockfile"
)

type lockReport struct {
	lockfile.Lock
	Changes []lockfile.Change `json:"changes"`
	failure
}

func (a *app) lockCommand() *cobra.Command {
	var update, check bool
	command := &cobra.Command{
		Use:     "lock [--update [NAME...]]",
		Short:   "Pin module versions and image digests, keeping the pins that still fit",
		Example: "  outfit lock --update postgres           # the module and its images\n  outfit lock --update postgres/server    # one image",
		RunE: func(command *cobra.Command, names []string) error {
			if len(names) > 0 && !update {
				return fault.Invalid.Errorf("lock takes names only with --update")
			}
			a.locked = a.locked || check
			a.update = lockfile.Update{All: update && len(names) == 0, Names: names}
			return a.lock(command.Context())
		},
	}
	command.Flags().BoolVar(&update, "update", false, "move the named modules and images, or all, to the best version and their tag's digest")
	command.Flags().BoolVar(&check, "check", false, "write nothing, and exit 4 if the lock would change")
	return command
}

func (a *app) lock(ctx context.Context) error {
	p, err := a.open(ctx)
	if err != nil {
		return err
	}
	pins, err := a.pinner().PinAndBuild(ctx, a.update)
	if unresolved := pins.Err(); unresolved != nil {
		return unresolved
	}
	if pins.Changes != nil {
		a.report = &lockReport{Lock: pins.Lock, Changes: pins.Changes}
	}
	if err != nil {
		return err
	}
	if err := a.pinner().Save(pins); err != nil {
		return err
	}
	for _, change := range pins.Changes {
		a.printf("%s\n", change)
	}
	switch {
	case !p.HasLock():
		a.print("There is nothing to pin.\n")
	case len(pins.Changes) > 0:
		a.printf("%s is now up to date\n", project.LockFile)
	default:
		a.printf("%s is up to date\n", project.LockFile)
	}
	return nil
}

// requireCurrentLock is --locked for the commands that never write the lock.
func (a *app) requireCurrentLock(ctx context.Context) error {
	if !a.locked {
		return nil
	}
	if a.gate == nil {
		if _, err := a.open(ctx); err != nil {
			return err
		}
	}
	_, err := a.pinner().Pin(ctx, lockfile.Update{})
	return err
}
