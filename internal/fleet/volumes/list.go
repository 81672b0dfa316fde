// Package volumes lists the data that a project's nodes hold, and removes what nothing uses any more.
package volumes

import (
	"context"
	"errors"
	"slices"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/ssh"
	"github.com/outfit/outfit/internal/node/volume"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// Volume is one on a node, or a folder or file that holds a module's data.
type Volume struct {
	Node spec.Name `json:"node"`
	// Kind is "volume", "folder" or "file".
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Module string `json:"module"`
	// Source is the engine's name for it, or its path.
	Source string      `json:"source"`
	Size   volume.Size `json:"size"`
	// State is "in-use", "unused", "newest", or the reason of its mark.
	State string `json:"state"`
	// UsedBy has the ids of its resources. It is empty once they have gone.
	UsedBy []string `json:"used_by"`
	// Rollbacks are the kept releases that may have used it, if nothing does now.
	Rollbacks []int `json:"rollbacks"`

	// successor is where a superseded volume's data has gone.
	successor volume.Place
}

// The states of a volume that has no mark.
const (
	InUse  = "in-use"
	Unused = "unused"
	// Newest is unused, though a move has brought it data that is newer than that of the volume which it came from.
	Newest = "newest"
)

// List asks the named nodes, or all. With an error for those that don't answer, it still returns the rest.
func List(ctx context.Context, f *fleet.Fleet, names []string) ([]Volume, error) {
	targets, err := f.Project.Nodes(names)
	if err != nil {
		return nil, err
	}
	found, errs := parallel.Try(targets, fleet.ParallelNodes, func(name spec.Name) ([]Volume, error) {
		listed, err := listNode(ctx, f, name)
		return listed, fleet.NodeError(name, err)
	})
	listed := slices.Concat(found...)
	for i, v := range listed {
		if v.State == Unused && slices.ContainsFunc(listed, v.succeeds) {
			listed[i].State = Newest
		}
	}
	return listed, errors.Join(errs...)
}

func (v Volume) succeeds(other Volume) bool {
	return other.successor.Node == string(v.Node) && other.successor.Source == v.Source
}

func listNode(ctx context.Context, f *fleet.Fleet, name spec.Name) (listed []Volume, _ error) {
	client, err := f.Connect(ctx, name, ssh.Options{UnlessFresh: true})
	if errors.Is(err, ssh.ErrFresh) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer client.Close()
	inventory, err := client.Volumes(ctx)
	for _, held := range inventory.Listed() {
		listed = append(listed, describe(f.Project.State, name, held))
	}
	return listed, err
}

func describe(s state.State, node spec.Name, held volume.Held) Volume {
	v := Volume{
		Node:      node,
		Kind:      held.Kind(),
		Name:      held.Label(),
		Module:    held.Module,
		Source:    held.Source,
		Size:      held.Size,
		State:     Unused,
		UsedBy:    []string{},
		Rollbacks: rollbacksOf(s, node, held),
	}
	if held.InUse {
		v.State = InUse
		for _, mount := range held.Mounts {
			if !slices.Contains(v.UsedBy, mount.Resource) {
				v.UsedBy = append(v.UsedBy, mount.Resource)
			}
		}
	}
	if held.Mark.Reason != "" {
		v.State = string(held.Mark.Reason)
	}
	if held.Mark.Reason == volume.Superseded {
		v.successor = held.Mark.Other
	}
	return v
}

// rollbacksOf returns the kept releases that had a volume's module, before the one that ended its use.
func rollbacksOf(s state.State, name spec.Name, held volume.Held) []int {
	numbers := []int{}
	if held.InUse || !held.Known {
		return numbers
	}
	node := s.Nodes[name]
	names := append(node.FormerNames(spec.Name(held.Module)), spec.Name(held.Module))
	for _, entry := range node.History {
		hadModule := slices.ContainsFunc(names, func(module spec.Name) bool {
			_, has := s.Setups[entry.Setup].Instances[module]
			return has
		})
		isEarlier := entry.Number < held.Release || held.Release == 0 // 0.1.0 recorded none
		if hadModule && isEarlier && entry.Release != node.Latest().Release {
			numbers = append(numbers, entry.Number)
		}
	}
	return numbers
}
