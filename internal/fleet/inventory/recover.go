package inventory

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"sync"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/ssh"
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
	// Forgotten means that it stays so, and Later is the number of a release that it had and has lost.
	Forgotten bool `json:"forgotten,omitempty"`
	Later     int  `json:"later,omitempty"`
}

type recalled struct {
	Name spec.Name
	said protocol.Hello
}

// Recover rebuilds the state from the nodes' copies. It changes no node, and nothing unless all answer.
func Recover(ctx context.Context, f *fleet.Fleet) (Recovery, error) {
	nodes := map[spec.Name]*recalled{}
	for _, name := range allNodes(f) {
		nodes[name] = &recalled{Name: name}
	}
	var mu sync.Mutex
	copies, known := map[spec.Name]state.State{}, map[spec.Name]bool{}
	if err := fleet.EachNode(allNodes(f), func(name spec.Name) error {
		n := nodes[name]
		part, err := recall(ctx, f, n)
		own := f.Project.State.Nodes[n.Name]
		mu.Lock()
		defer mu.Unlock()
		if known[n.Name] = own.Enrolled() && (n.said.Release.ID == "" || own.Knows(n.said.Release.ID)); part != nil {
			copies[n.Name] = *part
		} else if err == nil && f.CheckRelease(n.Name, n.said) != nil {
			err = fault.WithHint(errors.New("it has no copy of the state"), fmt.Sprintf("to mint its secrets anew, run `outfit node forget %s`", n.Name))
		}
		return err
	}); err != nil {
		return Recovery{}, fmt.Errorf("%w\nnothing was recovered, because every node must answer; take one that is gone for good out of the project, "+
			"and `outfit node forget` one that another checkout has enrolled anew", err)
	}
	next, recovery := f.Project.State.Recovered(copies, known), Recovery{Nodes: []Recovered{}}
	for _, name := range allNodes(f) {
		n := nodes[name]
		_, hasCopy := copies[n.Name]
		if hasCopy {
			next.Settle(n.Name, n.said.Release)
		}
		recovery.Nodes = append(recovery.Nodes, Recovered{
			Name: n.Name, Release: n.said.Release, Restored: hasCopy && !known[n.Name],
			Forgotten: next.Nodes[n.Name].Forgotten, Later: next.Nodes[n.Name].Later(n.said.Release.ID).Number,
		})
	}
	next.Conclude()
	return recovery, replaceState(f, next, &recovery)
}

// recall returns nil for a node that was forgotten, one with no copy, or with one from before it was given new keys.
//
//nolint:nilnil // having none is an answer
func recall(ctx context.Context, f *fleet.Fleet, n *recalled) (*state.State, error) {
	client, err := f.Connect(ctx, n.Name, ssh.Options{UnlessFresh: true})
	if errors.Is(err, ssh.ErrFresh) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer client.Close()
	if n.said = client.Hello; client.Project != "" && client.Project != string(f.Project.Spec.Name) {
		return nil, nil // it was emptied and handed over
	} else if key := f.Project.State.Nodes[n.Name].ForgottenKey; key != "" && key == client.Keys.Age {
		return nil, nil // it may be in other hands
	}
	kept, err := client.Recall(ctx)
	if err != nil || kept == nil {
		return nil, err
	}
	files := map[string][]byte{}
	for name, content := range kept.Files {
		if !state.IsFile(name) {
			return nil, fmt.Errorf("its copy of the state has %q, which is no file of a state", name)
		}
		files[name] = content
	}
	part, damaged, err := state.Salvage(files)
	if err != nil {
		return nil, err
	} else if len(damaged) > 0 || len(part.Nodes) != 1 {
		return nil, errors.New("its copy of the state is damaged")
	}
	// It may have been applied under another name.
	own := slices.Collect(maps.Values(part.Nodes))[0]
	if part.Nodes = (map[spec.Name]state.Node{n.Name: own}); !own.Keys.Equal(client.Keys) {
		return nil, nil
	}
	return &part, nil
}

func replaceState(f *fleet.Fleet, next state.State, recovery *Recovery) error {
	before, beforeErr := f.Project.State.Encode()
	after, afterErr := next.Encode()
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return err
	}
	differing := slices.Concat(f.Project.Damaged(), slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after)))
	differing = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(differing))), func(name string) bool {
		return before[name] != nil && bytes.Equal(before[name], after[name])
	})
	recovery.Files = []string{}
	for _, name := range differing {
		recovery.Files = append(recovery.Files, path.Join(state.Folder, name))
	}
	var err error
	if recovery.Backup, err = f.Project.BackUpState(differing, f.Vault.Now()); err != nil || len(differing) == 0 {
		return err
	}
	return f.Project.WriteState(next)
}
