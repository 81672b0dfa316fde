package state

import (
	"testing"
	"time"

	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
)

func TestABackupIsToldFromAFork(t *testing.T) {
	node := Node{History: []NodeRelease{{Release: "x", Number: 30}, {Release: "y", Number: 31}, {Release: "z", Number: 33, Pending: true}}}
	for has, want := range map[resource.Release]bool{
		{ID: "x", Number: 30}:     true,
		{ID: "old", Number: 2}:    true,
		{ID: "fork", Number: 30}:  false,
		{ID: "fork", Number: 32}:  false,
		{ID: "ahead", Number: 34}: false,
	} {
		if node.HasHad(has) != want || (node.Later(has).Number == 31) != want {
			t.Errorf("%+v: want %t", has, want)
		}
	}
}

func TestANewValueIsNewerOnAClockThatIsBehind(t *testing.T) {
	earlier := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	if got := Succeeding(earlier, earlier.Add(-time.Hour)); !got.After(earlier) {
		t.Errorf("got %s", got)
	}
}

func TestRecoveryKeepsACredentialDroppedWithItsProvider(t *testing.T) {
	minted := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	with := func(credential string, changed time.Time) State {
		binding := Binding{Module: "app", Provision: "database", Provider: spec.Instance{Node: "db", Module: "db"}, Credential: credential, Changed: changed}
		return State{Nodes: map[spec.Name]Node{"a": {Bindings: []Binding{binding}}}}
	}
	got := with("", Succeeding(minted, time.Time{})).Recovered(map[spec.Name]State{"a": with("leaked", minted)}, nil)
	if credential := got.Nodes["a"].Bindings[0].Credential; credential != "" {
		t.Errorf("the credential is %q", credential)
	}
}
