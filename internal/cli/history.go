package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/project/state"
)

type historyReport struct {
	Releases []state.Release `json:"releases"`
	failure
}

func (a *app) historyCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "history",
		Short:   "List the releases that are kept, oldest first",
		Example: "  outfit history",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			p, err := a.withState(command.Context())
			if err != nil {
				return err
			}
			releases := orEmpty(p.State.History())
			a.report = &historyReport{Releases: releases}
			a.print(historyText(releases))
			return nil
		},
	}
}

func historyText(releases []state.Release) string {
	if len(releases) == 0 {
		return "Nothing has been applied yet.\n"
	}
	rows := []string{"RELEASE\tID\tAT\tCOMMIT\tAUTHOR\tOUTCOME\tNODES\tCHANGES\n"}
	for _, r := range releases {
		changes := cmp.Or(strings.Join(r.Changes(), "; "), "-")
		if r.IsRollback() {
			changes = strings.TrimSuffix(fmt.Sprintf("rollback to %d: %s", r.Restores, changes), ": -")
		}
		at := r.At.Format(time.RFC3339)
		commit := cmp.Or(r.ShortCommit(), "-")
		author := cmp.Or(r.Author, "-")
		rows = append(rows, fmt.Sprintf("%d\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", r.Number, r.ID, at, commit, author, r.Outcome, someOrDash(r.Nodes), changes))
	}
	return aligned(rows)
}

func someOrDash[T ~string](items []T) string {
	if len(items) == 0 {
		return "-"
	}
	return text.Some(items)
}
