package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/gate/pin"
	"github.com/outfit/outfit/internal/module"
)

type outdatedReport struct {
	Modules []module.Lag `json:"modules"`
	Images  []pin.Moved  `json:"images"`
	failure
}

func (a *app) outdatedCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "outdated",
		Short:   "List the modules that have newer versions, and the images whose tags or inputs have moved",
		Example: "  outfit outdated\n  outfit lock --update",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return a.outdated(command.Context()) },
	}
}

func (a *app) outdated(ctx context.Context) error {
	p, err := a.openAsLocked(ctx, a.withModules)
	if err != nil {
		return err
	}
	lags, modulesErr := module.Outdated(ctx, p, a.moduleOptions())
	moved, imagesErr := a.pinner().Moved(ctx)
	a.report = &outdatedReport{Modules: lags, Images: moved}
	a.print(outdatedText(lags, moved))
	if err = errors.Join(modulesErr, imagesErr); err == nil && len(lags)+len(moved) == 0 {
		a.print("Nothing is outdated.\n")
	}
	return err
}

func outdatedText(lags []module.Lag, moved []pin.Moved) string {
	var tables []string
	rows := []string{"MODULE\tCURRENT\tWANTED\tLATEST\tREPOSITORY\n"}
	for _, lag := range lags {
		wanted := lag.Wanted.String()
		notes := []string{}
		if lag.Wanted.IsZero() {
			wanted = "none"
		} else if lag.Commit != "" {
			wanted += fmt.Sprintf("@%.12s", lag.Commit)
		}
		for _, demand := range lag.HeldBy {
			notes = append(notes, demandText(demand))
		}
		if lag.Reason != "" {
			notes = append(notes, lag.Reason)
		}
		row := fmt.Sprintf("%s\t%s\t%s\t%s\t%s", lag.Name, lag.Current, wanted, lag.Latest, lag.Repository)
		if len(notes) > 0 {
			row += "  (" + text.Some(notes) + ")"
		}
		rows = append(rows, row+"\n")
	}
	if len(lags) > 0 {
		tables = append(tables, aligned(rows))
	}
	rows = []string{"IMAGE\tLOCKED\tNOW\tFROM\n"}
	for _, m := range moved {
		from := m.From
		if m.Through != "" {
			from += ", through " + m.Through
		}
		if m.Gone {
			from += "  (what is locked can no longer be fetched)"
		}
		rows = append(rows, fmt.Sprintf("%s\t%.19s\t%.19s\t%s\n", m.Name, m.Locked, cmp.Or(m.Now, "nothing"), from))
	}
	if len(moved) > 0 {
		tables = append(tables, aligned(rows))
	}
	return strings.Join(tables, "\n")
}
