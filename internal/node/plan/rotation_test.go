package plan

import (
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/node/resource"
)

func secretFile(id, sealed string) resource.Resource {
	secrets := []resource.Secret{{Name: "password", Sealed: sealed}}
	return resource.Resource{ID: id, Body: &resource.File{Path: "/etc/shop/password", Content: "${secret:password}", Secrets: secrets}}
}

func mounting(id, source string) resource.Resource {
	return container(id, resource.ContainerOptions{Volumes: []resource.Volume{{Source: source, Target: "/in"}}})
}

func unit(id, text string) resource.Resource {
	return resource.Resource{ID: id, Body: &resource.Service{Name: resource.UnitName(id + ".service"), Unit: text}}
}

func TestANewSecretRestartsWhatReadsIt(t *testing.T) {
	type list = []resource.Resource
	app := mounting("m.app", "/etc/shop")
	reload := resource.Resource{ID: "m.reload", RestartOn: []string{"m.key"}, Body: &resource.Run{Command: []string{"reload"}}}
	for name, c := range map[string]struct {
		earlier, later   list
		grant, sameValue bool
		want             string
	}{
		"its folder is mounted":             {later: list{app}, want: "m.app"},
		"a folder above it is mounted":      {later: list{mounting("m.app", "/etc")}, want: "m.app"},
		"another folder is mounted":         {later: list{mounting("m.app", "/etc/shopping")}},
		"another module mounts its folder":  {later: list{mounting("other.app", "/etc/shop")}, want: "other.app"},
		"another module mounts all of /etc": {later: list{mounting("other.app", "/etc")}},
		"the container is listed first":     {earlier: list{app, container("m.next", resource.ContainerOptions{}, "m.app")}, want: "m.app m.next"},
		"another module is listed first":    {earlier: list{mounting("other.app", "/etc/shop")}, later: list{app}, want: "m.app other.app"},
		"what follows that one restarts too": {
			earlier: list{mounting("other.app", "/etc/shop"), container("other.next", resource.ContainerOptions{}, "other.app")},
			want:    "other.app other.next",
		},
		"an earlier module mounts all of /etc": {earlier: list{mounting("other.app", "/etc")}},
		"an earlier module mounts a grant":     {earlier: list{mounting("other.app", "/etc/shop")}, grant: true},
		"only another module mounts it":        {earlier: list{mounting("other.app", "/etc/shop")}, later: list{unit("m.a", "")}, want: "m.a other.app"},
		"a command follows the secret":         {later: list{app, reload}, want: "m.reload"},
		"it is a grant":                        {later: list{app, unit("m.db", "")}, grant: true},
		"it is only sealed again":              {later: list{app}, sameValue: true},
		"one of two units names it":            {later: list{unit("m.a", "EnvironmentFile=-/etc/shop/password\n"), unit("m.b", "ExecStart=/etc/shop/run")}, want: "m.a"},
		"a unit names its folder":              {later: list{unit("m.a", "ExecStart=app --keys /etc/shop/"), unit("m.b", "")}, want: "m.a"},
		"nothing names it":                     {later: list{unit("m.a", ""), unit("other.b", "")}, want: "m.a"},
		"it is the container's":                {later: list{app, unit("m.a", "")}, want: "m.app"},
		"a command reloads the service":        {later: list{unit("m.a", ""), reload}, want: "m.reload"},
	} {
		with := func(sealed string) list {
			return append(append(append(list{}, c.earlier...), secretFile("m.key", sealed)), c.later...)
		}
		snapshot := Snapshot{Observed: map[resource.Key]Observation{}}
		for _, r := range with("old") {
			applied := Applied{Resource: r}
			if c.grant && r.ID == "m.key" {
				applied.Role.Kind = resource.Grant
			}
			snapshot.Applied = append(snapshot.Applied, applied)
		}
		if !c.sameValue {
			snapshot.Observed[secretFile("m.key", "").Key()] = Observation{Exists: true, Differences: []string{"its content differs"}}
		}
		var ids []string
		steps := Make(with("new"), snapshot)
		MarkUpkeep(steps, with("new"), snapshot)
		for _, step := range steps {
			ids = append(ids, step.ID)
			if step.Upkeep {
				t.Errorf("%s: a failure of %s would revert nothing", name, step.ID)
			}
		}
		if got, want := strings.Join(ids, " "), strings.TrimSpace("m.key "+c.want); got != want {
			t.Errorf("%s: the steps are %q, want %q", name, got, want)
		}
	}
}

func TestRepairingASecretsFileRestartsNothing(t *testing.T) {
	key, app := secretFile("m.key", "same"), mounting("m.app", "/etc/shop")
	steps := Make([]resource.Resource{key, app}, Snapshot{
		Applied:  []Applied{{Resource: key}, {Resource: app}},
		Observed: map[resource.Key]Observation{key.Key(): {Differences: []string{"it is missing"}}},
	})
	if len(steps) != 1 || steps[0].Action != Repair {
		t.Errorf("got %+v", steps)
	}
}
