package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/node/resource"
)

func file(id, path, content string) resource.Resource {
	return resource.Resource{ID: id, Body: &resource.File{Path: resource.Path(path), Content: content}}
}

func container(id string, options resource.ContainerOptions, follows ...string) resource.Resource {
	image := resource.Image{Name: "i", Digest: digest.FromString("")}
	return resource.Resource{ID: id, RestartOn: follows, Body: &resource.Container{Image: image, ContainerOptions: options}}
}

func TestSteps(t *testing.T) {
	conf, app := file("conf", "/conf", "1"), container("app", resource.ContainerOptions{}, "conf")
	proxy := container("proxy", resource.ContainerOptions{}, "app")
	checked := app
	checked.Ready = &resource.Check{TCP: "a:1"}
	before := []resource.Resource{conf, app, proxy}
	for name, c := range map[string]struct {
		wanted           []resource.Resource
		drifted, pending string
		want             string
	}{
		"nothing differs":                  {wanted: before},
		"a change restarts down the chain": {wanted: []resource.Resource{file("conf", "/conf", "2"), app, proxy}, want: "update conf, restart app!, restart proxy!"},
		"so does a repair":                 {wanted: before, drifted: "app", want: "repair app, restart proxy!"},
		"a restart that fell due":          {wanted: before, pending: "proxy", want: "repair proxy!"},
		"a new check restarts nothing":     {wanted: []resource.Resource{conf, checked, proxy}, want: "record app"},
		"removals come first, in reverse":  {wanted: []resource.Resource{file("conf", "/moved", "1")}, want: "remove proxy, remove app, remove conf, create conf"},
		"a removal restarts its follower":  {wanted: []resource.Resource{container("app", resource.ContainerOptions{}), proxy}, want: "remove conf, restart app!, restart proxy!"},
		"the order given is kept":          {wanted: append([]resource.Resource{file("z", "/z", ""), file("a", "/a", "")}, before...), want: "create z, create a"},
	} {
		snapshot := Snapshot{Observed: map[resource.Key]Observation{}}
		for _, r := range before {
			snapshot.Applied = append(snapshot.Applied, Applied{Resource: r, Pending: r.ID == c.pending})
			if r.ID == c.drifted {
				snapshot.Observed[r.Key()] = Observation{Differences: []string{"it is missing"}}
			}
		}
		var steps []string
		for _, step := range Make(c.wanted, snapshot) {
			described := fmt.Sprintf("%s %s", step.Action, step.ID)
			if step.Restart {
				described += "!"
			}
			steps = append(steps, described)
		}
		if got := strings.Join(steps, ", "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAnUpdateNamesWhatChangesAndOnlyThePowersThatAreNew(t *testing.T) {
	before := container("app", resource.ContainerOptions{Network: "host", Env: map[resource.EnvName]string{"A": "1", "B": "1"}})
	after := container("app", resource.ContainerOptions{Network: "host", Env: map[resource.EnvName]string{"A": "1", "B": "2"}, Privileged: true})
	step := Make([]resource.Resource{after}, Snapshot{Applied: []Applied{{Resource: before}}})[0]
	if !slices.Equal(step.Reasons, []string{`env.B: "1" -> "2"`, "privileged: (none) -> true"}) || !slices.Equal(step.Notices, []string{"is privileged"}) {
		t.Errorf("got %+v", step)
	}
}

func TestAPortThatSomethingElseHoldsStopsAPlanUnlessAStepMayFreeIt(t *testing.T) {
	var port resource.Port
	if err := port.UnmarshalText([]byte("8080:80")); err != nil {
		t.Fatal(err)
	}
	app, busy := container("app", resource.ContainerOptions{Ports: []resource.Port{port}}), []resource.Socket{port.Outside()}
	stop := resource.Resource{ID: "stop", Body: &resource.Run{Command: []string{"stop"}}}
	for name, c := range map[string]struct {
		wanted  []resource.Resource
		applied []Applied
		busy    []resource.Socket
		clashes bool
	}{
		"it is held":            {wanted: []resource.Resource{app}, busy: busy, clashes: true},
		"it is free":            {wanted: []resource.Resource{app}},
		"a command comes first": {wanted: []resource.Resource{stop, app}, busy: busy},
		"a command comes later": {wanted: []resource.Resource{app, stop}, busy: busy, clashes: true},
		"a container goes":      {wanted: []resource.Resource{app}, applied: []Applied{{Resource: container("old", resource.ContainerOptions{})}}, busy: busy},
	} {
		if err := Clashes(c.wanted, c.busy, Make(c.wanted, Snapshot{Applied: c.applied})); (err != nil) != c.clashes {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
