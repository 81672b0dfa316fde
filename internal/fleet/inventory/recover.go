package inventory

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/ssh"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// Recovery is what rebuilding the state from the nodes came to.
type Recovery struct {
	Nodes []Recovered `json:"nodes"`
	// Files are those that were written or removed, and Backup is the folder with what they held.
	Files  []string `json:"files"`
	Backup string   `json:"backup,omitempty"`
}

// Recovered is one node's part of a Recovery.
type Recovered struct {
	Name    spec.Name        `json:"name"`
	Release resource.Release `json:"release,omitzero"`
	// Restored means that its own copy replaced its file.
	Restored bool `json:"restored"`
	// Forgotten means that it stays forgotten, and Later is the number of a release that it had and has lost.
	Forgotten bool `json:"forgotten,omitempty"`
	Later     int  `json:"later,omitempty"`
}

// nodeCopy is what a node says of itself.
type nodeCopy struct {
	hello protocol.Hello
	// state is nil if the node has no copy that may be used.
	state *state.State
	// applied are its resources, if it has such a copy.
	applied []plan.Applied
}

// Preference says whose value a secret gets if there is no telling which is newer. With none, Recover refuses.
type Preference string

// The preferences.
const (
	PreferState Preference = "state"
	PreferNodes Preference = "nodes"
)

// Recover rebuilds the state from the nodes' copies. It changes no node, and nothing unless all answer.
func Recover(ctx context.Context, f *fleet.Fleet, prefer Preference) (Recovery, error) {
	names := f.Project.NodeNames()
	answers, errs := parallel.Try(names, fleet.ParallelNodes, func(name spec.Name) (nodeCopy, error) {
		answer, err := fetchCopy(ctx, f, name)
		if err == nil && answer.state == nil && f.CheckRelease(name, answer.hello) != nil {
			err = fault.WithHint(errors.New("it has no copy of the state"),
				fmt.Sprintf("to mint its secrets anew, run `outfit node forget %s`", name))
		}
		return answer, fleet.NodeError(name, err)
	})
	if err := errors.Join(errs...); err != nil {
		return Recovery{}, fmt.Errorf("%w\nnothing was recovered, because every node must answer; "+
			"take one that is gone for good out of the project, "+
			"and `outfit node forget` one that another checkout has enrolled anew", err)
	}
	copies := map[spec.Name]state.State{}
	// known has the nodes whose release the state already has.
	known := map[spec.Name]bool{}
	byName := map[spec.Name]nodeCopy{}
	for i, name := range names {
		byName[name] = answers[i]
		own := f.Project.State.Nodes[name]
		release := answers[i].hello.Release
		known[name] = own.Enrolled() && (release.ID == "" || own.HasHad(release))
		if answers[i].state != nil {
			copies[name] = *answers[i].state
		}
	}
	next, err := merge(f.Project.State, copies, known, prefer)
	if err != nil {
		return Recovery{}, err
	}
	recovery := Recovery{Nodes: []Recovered{}}
	for i, name := range names {
		release := answers[i].hello.Release
		hasCopy := answers[i].state != nil
		if hasCopy {
			next.Settle(name, release)
			takeNewerGrants(next, name, byName)
		}
		recovery.Nodes = append(recovery.Nodes, Recovered{
			Name:      name,
			Release:   release,
			Restored:  hasCopy && !known[name],
			Forgotten: next.Nodes[name].Forgotten,
			Later:     next.Nodes[name].Later(release).Number,
		})
	}
	next.Conclude()
	err = replaceState(f, f.Project.Sealed(next), &recovery)
	return recovery, err
}

func merge(s state.State, copies map[spec.Name]state.State, known map[spec.Name]bool, prefer Preference) (state.State, error) {
	next := s.Recovered(copies, known)
	contested, preferred := s.Contested(next)
	switch {
	case len(contested) == 0 || prefer == PreferNodes:
		return next, nil
	case prefer == PreferState:
		return preferred.Recovered(copies, known), nil
	}
	err := fault.Refused.Errorf("nothing was recovered, because %s and the nodes have different values of these secrets, "+
		"and Outfit 0.1.0 didn't record which is newer:\n  %s", state.Folder, strings.Join(contested, "\n  "))
	err = fault.WithHint(err, "if you have set or rotated them in this checkout since its last apply, add --prefer state")
	return next, fault.WithHint(err, "if another checkout has, add --prefer nodes, and afterwards set or rotate again any that were yours")
}

// fetchCopy ignores the copy of a node that was forgotten, and one from before the node was given new keys.
func fetchCopy(ctx context.Context, f *fleet.Fleet, name spec.Name) (nodeCopy, error) {
	client, err := f.Connect(ctx, name, ssh.Options{UnlessFresh: true})
	if errors.Is(err, ssh.ErrFresh) {
		return nodeCopy{}, nil
	}
	if err != nil {
		return nodeCopy{}, err
	}
	defer client.Close()
	answer := nodeCopy{hello: client.Hello}
	if client.Project != "" && client.Project != string(f.Project.Spec.Name) {
		return answer, nil // it was emptied and handed over
	}
	if key := f.Project.State.Nodes[name].ForgottenKey; key != "" && key == client.Keys.Age {
		return answer, nil // it may be in other hands
	}
	kept, err := client.Recall(ctx)
	if err != nil || kept == nil {
		return answer, err
	}
	part, err := decodeCopy(*kept)
	if err != nil {
		return answer, err
	}
	// It may have been applied under another name.
	own := slices.Collect(maps.Values(part.Nodes))[0]
	part.Nodes = map[spec.Name]state.Node{name: own}
	if !own.Keys.Equal(client.Keys) {
		return answer, nil
	}
	answer.state = &part
	report, err := client.Inspect(ctx, resource.Declaration{Version: resource.Version})
	answer.applied = report.Applied
	return answer, err
}

// decodeCopy returns a state with exactly one node.
func decodeCopy(kept journal.Copy) (state.State, error) {
	files := map[string][]byte{}
	for name, content := range kept.Files {
		if !state.IsFile(name) {
			return state.State{}, fmt.Errorf("its copy of the state has %q, which is no file of a state", name)
		}
		files[name] = content
	}
	part, damaged, err := state.Salvage(files)
	if err == nil && (len(damaged) > 0 || len(part.Nodes) != 1) {
		err = errors.New("its copy of the state is damaged")
	}
	return part, err
}

func replaceState(f *fleet.Fleet, next state.State, recovery *Recovery) error {
	before, beforeErr := f.Project.State.Encode()
	after, afterErr := next.Encode()
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return err
	}
	differing := slices.Concat(f.Project.Damaged(), slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after)))
	slices.Sort(differing)
	differing = slices.DeleteFunc(slices.Compact(differing), func(name string) bool {
		return before[name] != nil && bytes.Equal(before[name], after[name])
	})
	recovery.Files = []string{}
	for _, name := range differing {
		recovery.Files = append(recovery.Files, path.Join(state.Folder, name))
	}
	var err error
	recovery.Backup, err = f.Project.BackUpState(differing, f.Vault.Now())
	if err != nil || len(differing) == 0 {
		return err
	}
	return f.Project.WriteState(next)
}
