package render

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

const onceJob = "install: [{id: j, type: job, schedule: '@daily', command: [x], once: true}]"

// runners returns the copies that run the job, and the warnings.
func runners(t *testing.T, in Inputs, faults *yamldoc.Faults) (copies, warnings string) {
	t.Helper()
	_, rendered := renderAll(in, faults)
	if err := faults.Err(); err != nil {
		t.Fatal(err)
	}
	var running []string
	for _, name := range slices.Sorted(maps.Keys(rendered)) {
		warnings += strings.Join(rendered[name].Warnings, "\n")
		for _, r := range rendered[name].Resources {
			if job, isJob := r.Body.(*resource.Job); isJob && job.RunsOn == "" {
				running = append(running, string(name)+"/"+r.Module())
			}
		}
	}
	return strings.Join(running, " "), warnings
}

func TestAOnceJobRunsOnOneCopyForEachDatabase(t *testing.T) {
	const withDatabase = "requires: [database], secrets: {database: /s}, " + onceJob
	const shared = "modules: [{name: m, login: shop}]"
	for _, c := range []struct{ project, module, want string }{
		{on("modules: [web]", "modules: [m]", "modules: [m]"), onceJob, "b/m"},
		{on("modules: [m]", "modules: [m]"), strings.Replace(onceJob, "true", "false", 1), "a/m b/m"},
		{on("modules: [m]", "modules: [m, {name: other, module: m}]"), onceJob, "a/m b/other"},
		{on(shared, shared, "modules: [pg]"), withDatabase, "a/m"},
		{on(shared, shared, "modules: [pg, {name: m, login: test}]"), withDatabase, "a/m c/m"},
	} {
		var faults yamldoc.Faults
		if got, _ := runners(t, fleetOf(c.project, c.module, "", state.State{}, &faults), &faults); got != c.want {
			t.Errorf("%s: got %q, want %q", c.project, got, c.want)
		}
	}
}

func TestAOnceJobStaysWithItsCopyUntilThatLeaves(t *testing.T) {
	for _, c := range []struct {
		project, want string
		warns         bool
	}{
		{on("modules: [m]", "modules: [m]"), "b/m", false},
		{on("modules: [m]", "modules: [web]"), "a/m", false},
		{on("modules: [m]"), "a/m", true},
	} {
		var faults yamldoc.Faults
		f, rendered := renderAll(fleetOf(on("modules: [web]", "modules: [m]"), onceJob, "", state.State{}, &faults), &faults)
		earlier := recorded(f).Clone()
		setup := f.Keep("b", rendered["b"], earlier, nil)
		earlier.Edit("b", func(node *state.Node) { node.History = []state.NodeRelease{{Release: "r", Number: 1, Setup: setup}} })
		got, warnings := runners(t, fleetOf(c.project, onceJob, "", earlier, &faults), &faults)
		if got != c.want || strings.Contains(warnings, "outfit node empty b") != c.warns {
			t.Errorf("%s: got %q and %q, want %q", c.project, got, warnings, c.want)
		}
	}
}

func TestAOnceJobIsNotLeftToANodeThatIsNotEnrolled(t *testing.T) {
	var faults yamldoc.Faults
	in := fleetOf(on("modules: [m]", "modules: [m]"), onceJob, "", state.State{}, &faults)
	absent := in.Facts["a"]
	absent.Absent = true
	in.Facts["a"] = absent
	if got := New(in, &faults).Node(spec.Name("b"), &faults).onceJobs; !slices.Equal(got, []string{"m.j"}) {
		t.Errorf("b runs %v", got)
	}
}
