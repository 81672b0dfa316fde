package rollout

import (
	"fmt"
	"os"
	"runtime"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/testutil/fleettest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestOnlyTheResourceThatRunsADigestMayKeepIt(t *testing.T) {
	old := resource.Image{Name: "app/box", Digest: digest.FromString("old")}
	fixed := resource.Image{Name: "app/box", Digest: digest.FromString("fixed")}
	container := func(id string, image resource.Image) resource.Resource {
		return resource.Resource{ID: id, Body: &resource.Container{Image: image}}
	}
	extract := func(id string) resource.Resource {
		return resource.Resource{ID: id, Body: &resource.Extract{Image: old, Path: "/app"}}
	}
	confirmedWith := func(image resource.Image) state.RenderInputs {
		return state.RenderInputs{Instances: map[spec.Name]state.Use{"app": {Images: []resource.Image{image}}}}
	}
	web := container("app.web", old)
	for name, c := range map[string]struct {
		wanted    resource.Resource
		has       plan.Applied
		confirmed state.RenderInputs
		want      bool
	}{
		"it runs it":                  {web, plan.Applied{Resource: web}, state.RenderInputs{}, true},
		"it has moved on":             {web, plan.Applied{Resource: container("app.web", fixed)}, confirmedWith(old), false},
		"its neighbour runs it":       {web, plan.Applied{Resource: container("app.worker", old)}, confirmedWith(old), false},
		"its restart was cut short":   {web, plan.Applied{Resource: web, Pending: true}, confirmedWith(old), true},
		"its update was cut short":    {web, plan.Applied{Resource: web, Pending: true}, confirmedWith(fixed), false},
		"only its id is new":          {extract("app.new"), plan.Applied{Resource: extract("app.tree")}, state.RenderInputs{}, true},
		"another module had its path": {extract("app.tree"), plan.Applied{Resource: extract("waived.tree")}, confirmedWith(old), false},
	} {
		if got := runsNow(c.wanted, []plan.Applied{c.has}, c.confirmed); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

// freshMachine stands in for ssh and a machine that was never applied. It records what it is sent.
const freshMachine = `#!/bin/sh
case "$1" in -G) echo hostname 192.0.2.1; exit; esac
echo "outfit-bootstrap: Linux %s fresh"
head -n 1 >> "${0%%/*}/received"
`

// onFreshMachine puts the module app on an SSH node. uname is the machine's architecture.
func onFreshMachine(t *testing.T, uname string) *site {
	s := &site{Site: fleettest.New(t), t: t}
	s.Write("bin/ssh", fmt.Sprintf(freshMachine, uname))
	imagetest.Check(os.Chmod(s.Path("bin/ssh"), 0o700)) //nolint:gosec // it is a program
	t.Setenv("PATH", s.Path("bin")+":"+os.Getenv("PATH"))
	s.Write(project.File, "{outfit: 1, name: p, gate: {advisories: [advisories]}, nodes: {new: {ssh: new, modules: [app]}}}")
	s.App("1")
	return s
}

func TestARejectedImageLeavesAFreshNodeUntouched(t *testing.T) {
	s := onFreshMachine(t, runtime.GOARCH)
	s.Image("1", "libx")
	s.Advise("SAMPLE-1", "libx")
	_, err := s.tryApply()
	fleettest.RequireError(t, err, fault.Refused, "SAMPLE-1")
	s.requireFile("bin/received", "")
}
