package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/fleet/rollout"
	"github.com/outfit/outfit/internal/node/resource"
)

// unknownOnceFlag is the value of --unknown-once.
type unknownOnceFlag string

func (f *unknownOnceFlag) addTo(command *cobra.Command) {
	command.Flags().StringVar((*string)(f), "unknown-once", "", "`rerun` a once step that was cut off, or take it as done")
}

func (f unknownOnceFlag) choice() (rollout.UnknownOnce, error) {
	choice := rollout.UnknownOnce(strings.ToLower(string(f)))
	if choice != "" && choice != rollout.RerunUnknown && choice != rollout.AcceptUnknown {
		return "", fault.Invalid.Errorf("--unknown-once is rerun or done, not %q", f)
	}
	return choice, nil
}

func onceText(runs []rollout.OnceRun) string {
	if len(runs) == 0 {
		return ""
	}
	var out strings.Builder
	for _, run := range runs {
		fmt.Fprintf(&out, "  %s: on %s, for %s\n", run.ID, run.Node, text.Some(run.Copies))
	}
	return "once:\n" + out.String()
}

// onceOutcomesText is for a release that failed.
func onceOutcomesText(runs []rollout.OnceRun) string {
	var out strings.Builder
	for _, run := range runs {
		switch run.Outcome {
		case resource.OncePassed:
			fmt.Fprintf(&out, "%s passed on %s. What it did stays, and it won't run again unless it changes.\n", run.ID, run.Node)
		case resource.OnceFailed:
			fmt.Fprintf(&out, "%s failed on %s, and wasn't retried. The next apply runs it again.\n", run.ID, run.Node)
		case resource.OnceUndone: // no release ends so
		case resource.OnceUnknown:
			fmt.Fprintf(&out, "%s was cut off on %s, so its outcome is unknown. Look at the data before you apply again.\n", run.ID, run.Node)
		}
	}
	return out.String()
}
