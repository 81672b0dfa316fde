package agent

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/outfit/outfit/internal/node/handlers"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/testutil/enginetest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const jobID = "m.job"

// amendLedger stands in for a release, since only a node with systemd takes a job.
func (s site) amendLedger(change journal.Change) {
	n := s.connect(s.root)
	defer n.close()
	imagetest.Check(n.openLedger(context.Background(), "test"))
	imagetest.Check(n.Write(change))
}

func (s site) giveJob(job resource.Job) {
	r := resource.Resource{ID: jobID, Body: &job}
	s.amendLedger(journal.Change{Entries: map[resource.Key]*journal.Entry{r.Key(): {Resource: r, Order: 9}}})
}

func (s site) runJob(ctx context.Context, output io.Writer) error {
	n := s.connect(s.root)
	defer n.close()
	return n.runJob(ctx, jobID, output)
}

func (s site) lastRun() resource.JobRun {
	runs, _, err := s.connect(s.root).runsOf(jobID)
	imagetest.Check(err)
	return *runs.Last
}

func TestAJobRunsInEachPlaceAndIsRecorded(t *testing.T) {
	s := newSite(t)
	s.apply(s.container("m.web", serves))
	for place, run := range map[string]resource.Run{"node": {}, "container": {Container: "m.web"}, "throwaway": {Image: s.image()}} {
		run.Env = map[resource.EnvName]string{"WORD": "100% $HOME"}
		for script, want := range map[string]string{
			"echo $WORD":            "",
			"echo $WORD; exit 3":    "exit status 3\n  | 100% $HOME",
			"echo $WORD; sleep 999": "its timeout of 1s has passed\n  | 100% $HOME",
		} {
			job := resource.Job{Run: run}
			job.Command = enginetest.Shell(script)
			if strings.Contains(script, "sleep") {
				job.Timeout = resource.Duration(time.Second)
			}
			s.giveJob(job)
			var output bytes.Buffer
			err := s.runJob(t.Context(), &output)
			last := s.lastRun()
			if last.Error != want || (err == nil) != (want == "") || (last.Outcome == resource.JobPassed) != (want == "") || output.String() != "100% $HOME\n" {
				t.Errorf("%s, %s: got %v, %+v and %q", place, script, err, last, output.String())
			}
			s.requireRunning("m.web")
		}
	}
}

func TestAJobWaitsForAnOpenReleaseAndThenRunsWhatThatLeft(t *testing.T) {
	s := newSite(t)
	s.apply(s.container("m.web", serves))
	s.amendLedger(journal.Change{Release: &journal.Release{Release: resource.Release{ID: "next", Stage: resource.Open}}})
	s.giveJob(resource.Job{Run: resource.Run{Command: enginetest.Shell("echo unconfirmed")}})
	n := s.connect(s.root)
	n.emit = func(protocol.Event) { // it says that it waits
		s.giveJob(resource.Job{Run: resource.Run{Command: enginetest.Shell("echo reverted")}})
		s.amendLedger(journal.Change{Release: &journal.Release{Release: resource.Release{ID: "last", Stage: resource.Applied}}})
	}
	var output bytes.Buffer
	if err := n.runJob(t.Context(), jobID, &output); err != nil || output.String() != "reverted\n" {
		t.Errorf("got %v and %q", err, output.String())
	}
}

func TestARunThatWasCutOffHasFailedAndADamagedRecordStopsNoRun(t *testing.T) {
	s := newSite(t)
	s.giveJob(resource.Job{Run: resource.Run{Command: []string{"true"}}})
	files := journal.JobIn(s.connect(s.root).Folder, jobID)
	imagetest.Check(files.Make())
	imagetest.Check(files.SetRuns(journal.Runs{Current: &resource.JobRun{Outcome: resource.JobRunning}}))
	if last := s.lastRun(); last.Outcome != resource.JobFailed || last.Error != cutOff {
		t.Errorf("got %+v", last)
	}
	imagetest.Check(os.WriteFile(filepath.Join(string(files), "runs.json"), []byte("{"), 0o600))
	if err := s.runJob(t.Context(), io.Discard); err != nil || s.lastRun().Outcome != resource.JobPassed {
		t.Errorf("got %v and %+v", err, s.lastRun())
	}
}

func TestAJobIsJudgedByItsRunsAndTheClock(t *testing.T) {
	at := func(clock string) time.Time {
		return imagetest.Must(time.Parse(time.DateTime, "2027-01-01 "+clock+":00"))
	}
	ended := func(from, to string, outcome resource.JobOutcome) *resource.JobRun {
		return &resource.JobRun{Started: at(from), Ended: at(to), Outcome: outcome, Error: "exit status 1"}
	}
	running := &resource.JobRun{Started: at("02:00"), Outcome: resource.JobRunning}
	for name, c := range map[string]struct {
		facts   jobFacts
		timeout time.Duration
		now     string
		want    string
	}{
		"new, and not yet late": {now: "01:05", want: "ok "},
		"never started":         {now: "01:06", want: "overdue it is overdue: the run of 2027-01-01T01:00:00Z hasn't started"},
		"passed":                {facts: jobFacts{Runs: journal.Runs{Last: ended("02:00", "02:01", resource.JobPassed)}}, now: "03:00", want: "ok "},
		"missed one":            {facts: jobFacts{Runs: journal.Runs{Last: ended("02:00", "02:01", resource.JobPassed)}}, now: "03:06", want: "overdue"},
		"by hand across a time": {facts: jobFacts{Runs: journal.Runs{Last: ended("01:59", "02:01", resource.JobPassed)}}, now: "02:30", want: "ok "},
		"running":               {facts: jobFacts{Runs: journal.Runs{Current: running}}, now: "02:59", want: "running "},
		"hung":                  {facts: jobFacts{Runs: journal.Runs{Current: running}}, now: "03:06", want: "is still going"},
		"long, as it may be":    {facts: jobFacts{Runs: journal.Runs{Current: running}}, timeout: 2 * time.Hour, now: "03:06", want: "running "},
		"unrecorded":            {facts: jobFacts{unitFailed: true}, now: "00:30", want: "failed its last run failed before"},
		"failed, and running again": {
			facts: jobFacts{Runs: journal.Runs{Current: running, Last: ended("01:00", "01:01", resource.JobFailed)}},
			now:   "02:01",
			want:  "failed its run of 2027-01-01T01:00:00Z failed: exit status 1",
		},
	} {
		timetable := resource.Timetable{Schedule: "@hourly", Timeout: resource.Duration(c.timeout)}
		c.facts.schedule = imagetest.Must(handlers.ScheduleOf(timetable))
		c.facts.since = at("00:10")
		job := c.facts.judge(protocol.Job{Timetable: timetable}, at(c.now))
		if got := fmt.Sprint(job.State, " ", job.Problem); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
