package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/decl"
)

func file(id, path, content string) decl.Resource {
	return decl.Resource{ID: id, Body: &decl.File{Path: decl.Path(path), Content: content}}
}

func container(id string, options decl.ContainerOptions, follows ...string) decl.Resource {
	image := decl.Image{Name: "i", Digest: digest.FromString("")}
	return decl.Resource{ID: id, RestartOn: follows, Body: &decl.Container{Image: image, ContainerOptions: options}}
}

func TestSteps(t *testing.T) {
	conf, app := file("conf", "/conf", "1"), container("app", decl.ContainerOptions{}, "conf")
	proxy := container("proxy", decl.ContainerOptions{}, "app")
	checked := app
	checked.Ready = &decl.Check{TCP: "a:1"}
	before := []decl.Resource{conf, app, proxy}
	for name, c := range map[string]struct {
		wanted           []decl.Resource
		drifted, pending string
		want             string
	}{
		"nothing differs":                  {wanted: before},
		"a change restarts down the chain": {wanted: []decl.Resource{file("conf", "/conf", "2"), app, proxy}, want: "update conf, restart app!, restart proxy!"},
		"so does a repair":                 {wanted: before, drifted: "app", want: "repair app, restart proxy!"},
		"a restart that fell due":          {wanted: before, pending: "proxy", want: "repair proxy!"},
		"a new check restarts nothing":     {wanted: []decl.Resource{conf, checked, proxy}, want: "record app"},
		"removals come first, in reverse":  {wanted: []decl.Resource{file("conf", "/moved", "1")}, want: "remove proxy, remove app, remove conf, create conf"},
		"a removal restarts its follower":  {wanted: []decl.Resource{container("app", decl.ContainerOptions{}), proxy}, want: "remove conf, restart app!, restart proxy!"},
		"the order given is kept":          {wanted: append([]decl.Resource{file("z", "/z", ""), file("a", "/a", "")}, before...), want: "create z, create a"},
	} {
		snapshot := Snapshot{Observed: map[decl.Key]Observation{}}
		for _, r := range before {
			snapshot.Applied = append(snapshot.Applied, Applied{Resource: r, Pending: r.ID == c.pending})
			if r.ID == c.drifted {
				snapshot.Observed[r.Key()] = Observation{Differences: []string{"it is missing"}}
			}
		}
		var steps []string
		for _, step := range Make(c.wanted, snapshot) {
			steps = append(steps, fmt.Sprintf("%s %s%s", step.Action, step.ID, map[bool]string{true: "!"}[step.Restart]))
		}
		if got := strings.Join(steps, ", "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAnUpdateNamesWhatChangesAndOnlyThePowersThatAreNew(t *testing.T) {
	before := container("app", decl.ContainerOptions{Network: "host", Env: map[decl.EnvName]string{"A": "1", "B": "1"}})
	after := container("app", decl.ContainerOptions{Network: "host", Env: map[decl.EnvName]string{"A": "1", "B": "2"}, Privileged: true})
	step := Make([]decl.Resource{after}, Snapshot{Applied: []Applied{{Resource: before}}})[0]
	if !slices.Equal(step.Reasons, []string{`env.B: "1" -> "2"`, "privileged: (none) -> true"}) || !slices.Equal(step.Notices, []string{"is privileged"}) {
		t.Errorf("got %+v", step)
	}
}

func TestAPortThatSomethingElseHoldsStopsAPlanUnlessAStepMayFreeIt(t *testing.T) {
	var port decl.Port
	if err := port.UnmarshalText([]byte("8080:80")); err != nil {
		t.Fatal(err)
	}
	app, busy := container("app", decl.ContainerOptions{Ports: []decl.Port{port}}), []decl.Socket{port.Outside()}
	stop := decl.Resource{ID: "stop", Body: &decl.Run{Command: []string{"stop"}}}
	for name, c := range map[string]struct {
		wanted  []decl.Resource
		applied []Applied
		busy    []decl.Socket
		clashes bool
	}{
		"it is held":            {wanted: []decl.Resource{app}, busy: busy, clashes: true},
		"it is free":            {wanted: []decl.Resource{app}},
		"a command comes first": {wanted: []decl.Resource{stop, app}, busy: busy},
		"a command comes later": {wanted: []decl.Resource{app, stop}, busy: busy, clashes: true},
		"a container goes":      {wanted: []decl.Resource{app}, applied: []Applied{{Resource: container("old", decl.ContainerOptions{})}}, busy: busy},
	} {
		if err := Clashes(c.wanted, c.busy, Make(c.wanted, Snapshot{Applied: c.applied})); (err != nil) != c.clashes {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
