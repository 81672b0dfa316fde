package cli

import (
	"context"

	"github.com/outfit/outfit/internal/project"
)

// watch runs work whenever the project changes, until it is interrupted. Errors only get
// shown, since the next edit may mend them.
func (a *app) watch(ctx context.Context, work func() error) error {
	watcher, err := project.Watch(a.folder)
	if err != nil {
		return err
	}
	for ctx.Err() == nil && a.outputErr == nil {
		if err := work(); err != nil && ctx.Err() == nil {
			a.tell(errorText(err))
		}
		a.close()
		a.tell("Watching for changes; Ctrl-C ends that.\n")
		if watcher.Await(ctx) == nil {
			a.print("\n")
		}
		if next, err := project.Watch(a.folder); err == nil { // which repositories it follows may have changed
			watcher = next
		}
	}
	return nil
}
