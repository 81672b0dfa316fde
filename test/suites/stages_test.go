package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/testutil/clitest"
)

// runStages runs stand-ins for the stages of .ci/run, and returns its summary without the times.
func runStages(t *testing.T, stages string, exitCode int) (output, summary string) {
	t.Helper()
	script := "set -u; . ../../.ci/stages.sh\n" + stages + "\nfinish"
	printed := clitest.Execute(t, "bash", "-c", script).Exits(exitCode).Stdout
	output, summary, _ = strings.Cut(printed, "== Summary\n")
	return output, regexp.MustCompile(` +\d+:\d\d +`).ReplaceAllString(summary, " ")
}

func TestCIPassesWhenEveryStageDoes(t *testing.T) {
	output, summary := runStages(t, "background one echo ok first; stage two echo suite main 0:01 passed", 0)
	if want := "one passed\ntwo passed\n  suite main passed\ntotal passed\n"; summary != want || !strings.Contains(output, "\nok first\n") {
		t.Errorf("got\n%s%s", output, summary)
	}
}

func TestCIGoesOnAfterAStageFailsAndThenFails(t *testing.T) {
	for _, start := range []string{"stage", "background"} {
		output, summary := runStages(t, "broken() { echo the cause >&2; false; echo went on; }\n"+start+" one broken; stage two true", 1)
		if summary != "one FAILED\ntwo passed\ntotal FAILED\n" {
			t.Errorf("%s: the summary is\n%s", start, summary)
		}
		if strings.Count(output, "the cause") != 2 || strings.Contains(output, "went on") {
			t.Errorf("%s: the output is\n%s", start, output)
		}
	}
}

func TestCIFailsWhenAStageLeavesNoResult(t *testing.T) {
	_, summary := runStages(t, "background one true; join; rm $logs/one.result", 1)
	if !strings.HasPrefix(summary, "one FAILED") {
		t.Errorf("the summary is\n%s", summary)
	}
}
