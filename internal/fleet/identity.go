package fleet

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// checkOwner refuses a machine whose resources are someone else's, since a plan would
// remove them all. A name that the project no longer has is taken for a rename.
func (f *Fleet) checkOwner(name spec.Name, hello protocol.Hello) error {
	_, otherStillExists := f.Project.Spec.Nodes[spec.Name(hello.Node)]
	switch {
	case hello.Empty:
		return nil
	case hello.Project != string(f.Project.Spec.Name):
		return fault.WithHint(fmt.Errorf("it holds the resources of the project %q, not %q", hello.Project, f.Project.Spec.Name),
			"check where the node points; to hand the machine over, first apply that project with no modules on it")
	case hello.Node != string(name) && otherStillExists:
		return fault.WithHint(fmt.Errorf("it holds the resources of the node %q", hello.Node),
			"check where both nodes point; to reuse the machine, first apply it as "+hello.Node+" with no modules")
	default:
		return nil
	}
}

// CheckKeys refuses a machine that isn't the one that was enrolled.
func (f *Fleet) CheckKeys(name spec.Name, hello protocol.Hello) error {
	enrolled := f.Project.State.Nodes[name]
	if !enrolled.Enrolled() || hello.Keys.Equal(enrolled.Keys) {
		return nil
	}
	problem := "its key differs from the one that it was enrolled with"
	if hello.Keys.Age == "" {
		problem = "it has lost the key that it was enrolled with"
	}
	return fault.WithHint(errors.New(problem),
		fmt.Sprintf("check where the node points; if the machine was reinstalled or replaced, run `outfit node forget %s`", name))
}

// CheckNewcomer refuses to enrol a machine whose secrets are in use, since they would all be minted anew.
func (f *Fleet) CheckNewcomer(name spec.Name, hello protocol.Hello) error {
	if own := f.Project.State.Nodes[name]; own.Enrolled() || own.Forgotten {
		return nil
	}
	for _, other := range slices.Sorted(maps.Keys(f.Project.State.Nodes)) {
		if hello.Keys.Age == "" || !hello.Keys.Equal(f.Project.State.Nodes[other].Keys) {
			continue
		}
		if _, exists := f.Project.Spec.Nodes[other]; exists || hello.HoldsSecrets {
			return fault.WithHint(fmt.Errorf("it is enrolled as the node %q", other),
				fmt.Sprintf("if you have renamed it, run `outfit node rename %s %s`; to start afresh, run `outfit node forget` for both names",
					other, name))
		}
	}
	if hello.HoldsSecrets {
		return fault.WithHint(fmt.Errorf("it holds secrets, and %s doesn't have the node", state.Folder),
			fmt.Sprintf("pull the state that it was applied with, or run `outfit state recover`; to mint them all anew instead, run `outfit node forget %s`", name))
	}
	return nil
}

// CheckRelease refuses a checkout that doesn't know what the node has, since it would mint live secrets anew.
func (f *Fleet) CheckRelease(name spec.Name, hello protocol.Hello) error {
	if !f.hasUnknownRelease(name, hello) {
		return nil
	}
	err := fmt.Errorf("it has release %d (%s), which %s doesn't know: this checkout is behind, has forked, or has lost its state",
		hello.Release.Number, hello.Release.ID, state.Folder)
	return fault.WithHint(err,
		"pull the commit of whoever applied it; if there is none, `outfit state recover` rebuilds the state from the nodes")
}

func (f *Fleet) hasUnknownRelease(name spec.Name, hello protocol.Hello) bool {
	id := hello.Release.ID
	own := f.Project.State.Nodes[name]
	// With another key than the one that was forgotten, it has been enrolled since.
	forgotten := own.Forgotten && (own.ForgottenKey == "" || own.ForgottenKey == hello.Keys.Age)
	switch {
	case id == "" || forgotten || own.HasHad(hello.Release):
		return false
	case hello.Project != string(f.Project.Spec.Name): // it was emptied and handed over
		return false
	case hello.Node != string(name): // it was renamed, or emptied and reused
		return !hello.Empty && !f.Project.State.Nodes[spec.Name(hello.Node)].Knows(id)
	default:
		return true
	}
}

// ReleaseNote says how a node's last release ended, unless that was well.
func ReleaseNote(hello protocol.Hello) string {
	switch has := hello.Release; {
	case has.Timed() && hello.NoTimer == "":
		return fmt.Sprintf("release %d isn't confirmed; unless an apply is at work on it, the node reverts it within a minute", has.Number)
	case has.Unsettled():
		return fmt.Sprintf("release %d is unfinished; unless an apply is still at work on it, the next one takes it over", has.Number)
	case hello.Reverted != nil && hello.Reverted.ByTimer && hello.Reverted.Whole():
		return fmt.Sprintf("it reverted release %d by itself, because that was never confirmed", hello.Reverted.Release.Number)
	case has.Stage == resource.Stopped:
		return fmt.Sprintf("release %d failed, and wasn't wholly reverted", has.Number)
	default:
		return ""
	}
}
