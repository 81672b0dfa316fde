package state

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/project/spec"
)

// sharing returns a state whose node has a copy of the shared secret app/key, as of a release.
func sharing(node spec.Name, release int, secretID string) State {
	s := State{}.Clone()
	id := strings.Repeat("a", release)
	s.Shared["app/key"] = Shared{ID: secretID}
	s.Authority = Authority{Certificate: secretID}
	s.Releases[id] = Release{Number: release, ID: id, Outcome: Applied}
	s.Nodes[node] = Node{Copies: map[string]Copy{"app/key": {Of: secretID}}, History: []NodeRelease{{Release: id, Number: release}}}
	return s
}

func TestANodesCopyHasNothingOfOtherNodes(t *testing.T) {
	s := sharing("a", 1, "first")
	s.Shared["other/key"] = Shared{ID: "other", Escrow: Escrow{Sealed: "sealed"}}
	s.Nodes["b"] = Node{Copies: map[string]Copy{"other/key": {Of: "other"}}}
	part := s.CopyFor("a")
	if got := slices.Collect(maps.Keys(part.Shared)); len(part.Nodes) != 1 || !slices.Equal(got, []string{"app/key"}) {
		t.Errorf("the copy has %d nodes, and the secrets %q", len(part.Nodes), got)
	}
}

func TestRecoveryTakesWhatNodesShareFromTheLatestRelease(t *testing.T) {
	for name, c := range map[string]struct {
		state  State
		copies map[spec.Name]State
	}{
		"the first node is ahead":  {State{}, map[spec.Name]State{"a": sharing("a", 2, "new"), "b": sharing("b", 1, "old")}},
		"the second node is ahead": {State{}, map[spec.Name]State{"a": sharing("a", 1, "old"), "b": sharing("b", 2, "new")}},
		"the state was rotated":    {sharing("a", 1, "new"), map[spec.Name]State{"b": sharing("b", 1, "old")}},
	} {
		got := c.state.Recovered(c.copies, nil)
		if got.Shared["app/key"].ID != "new" || got.Authority.Certificate != "new" || len(got.Nodes) != 2 {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestRecoveryOrdersForkedReleasesByTheirClocks(t *testing.T) {
	at := func(s State, clock int64) State {
		for id, release := range s.Releases {
			release.Clock = clock
			s.Releases[id] = release
		}
		return s
	}
	for _, number := range []int{2, 3} {
		copies := map[spec.Name]State{"a": at(sharing("a", 2, "new"), 200), "b": at(sharing("b", number, "old"), 100)}
		if got := (State{}).Recovered(copies, nil); got.Shared["app/key"].ID != "new" || got.Authority.Certificate != "new" {
			t.Errorf("against release %d: got %+v", number, got)
		}
	}
}

func TestRecoveryKeepsTheEnrolledAttestationKey(t *testing.T) {
	s := State{Nodes: map[spec.Name]Node{"a": {AttestationKey: []byte("enrolled")}}}
	fromNode := State{Nodes: map[spec.Name]Node{"a": {AttestationKey: []byte("another")}}}
	if got := s.Recovered(map[spec.Name]State{"a": fromNode}, nil).Nodes["a"].AttestationKey; string(got) != "enrolled" {
		t.Errorf("the key is %q", got)
	}
}

func TestAMissingSecretsFileIsAGap(t *testing.T) {
	s := sharing("a", 1, "first")
	if err := s.Gaps(); err != nil {
		t.Fatal(err)
	}
	delete(s.Shared, "app/key")
	if err := s.Gaps(); err == nil || !strings.Contains(err.Error(), "secrets/app.key.json is missing, though node a holds") {
		t.Errorf("got %v", err)
	}
}
