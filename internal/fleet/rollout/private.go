package rollout

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/secret/detect"
)

// withholdDiffs drops each diff that would show a private file, as it is to be or as the node has it.
func withholdDiffs(steps []plan.Step, declared render.Rendered, applied []plan.Applied) []plan.Step {
	wasPrivate := map[resource.Key]bool{}
	for _, a := range applied {
		// 0.1.0 stored no role. A file with a secret has a private mode by default, and is shown with placeholders.
		file, isFile := a.Resource.Body.(*resource.File)
		wasPrivate[a.Resource.Key()] = a.Role.Kind == resource.PrivateFile || isFile && file.Mode.IsPrivate() && len(file.Secrets) == 0
	}
	for i, step := range steps {
		why := declared.WhyPrivate[step.ID]
		switch {
		case step.Diff == "":
			continue
		case why != "":
		case wasPrivate[step.Key]:
			why = "it was until now"
		case holdsKey(step, applied):
			why = "it holds a key"
		default:
			continue
		}
		steps[i].Diff = ""
		steps[i].Reasons = append(slices.Clip(step.Reasons), "its content is private, so it isn't shown: "+why)
	}
	return steps
}

// holdsKey looks at the whole of the old text too, since a diff may have a key's lines without its first.
func holdsKey(step plan.Step, applied []plan.Applied) bool {
	return detect.HoldsKey([]byte(step.Diff)) || detect.HoldsKey([]byte(step.Replaces)) ||
		slices.ContainsFunc(applied, func(a plan.Applied) bool {
			text, _ := a.Resource.Text()
			return a.Resource.Key() == step.Key && detect.HoldsKey([]byte(text))
		})
}

// open has the node open the private files of some kept modules. It passes over those that the node can't.
func (l *connection) open(ctx context.Context, modules []state.Module) error {
	var wanted []string
	for _, module := range modules {
		wanted = append(wanted, filter(module.Sealed, func(sealed string) bool { return l.opened[sealed].IsEmpty() })...)
	}
	if len(wanted) == 0 {
		return nil
	}
	documents, err := l.client.OpenFiles(ctx, wanted)
	for i, document := range documents {
		var private state.Module
		if json.Unmarshal(document, &private) == nil {
			l.opened[wanted[i]] = private
		}
	}
	return err
}

// openKept comes before a release, which can then tell private files that are as they were.
func (r *Rollout) openKept(ctx context.Context, n *node) error {
	if r.purpose != ToApply || r.rollback != nil {
		return nil
	}
	s := r.inputs.State
	return n.open(ctx, s.SealedModules(s.Nodes[n.name].History...))
}

// sealer returns what seals a node's private files. Sealing twice gives two texts, so files that a
// kept release has already keep theirs. Otherwise each release would seem to change them.
func (n *node) sealer(into state.State) render.Sealer {
	return func(public, private state.Module) state.Module {
		whole := state.Hash(public.With(private))
		for _, kept := range into.SealedModules(into.Nodes[n.name].History...) {
			had, isOpen := n.opened.PrivatePart(kept)
			if isOpen && state.Hash(kept.With(had)) == whole && state.Hash(had) == state.Hash(private) {
				return kept
			}
		}
		sealed, err := project.SealModule(public, private, into.Nodes[n.name])
		if err != nil {
			n.warnf("this release can't be rolled back to, because its private files can't be sealed: %v", err)
			return public
		}
		n.opened[sealed.Sealed[0]] = private
		return sealed
	}
}

// privateBlobs returns the large or binary private files that the node must keep for its releases.
func (l *connection) privateBlobs(ctx context.Context, s state.State) (blobs []digest.Digest, _ error) {
	modules := s.SealedModules(filter(s.Nodes[l.name].History, func(entry state.NodeRelease) bool { return !entry.Partial })...)
	err := l.open(ctx, modules)
	for _, module := range modules {
		private, _ := l.opened.PrivatePart(module) // what the node can't open, no rollback can use
		blobs = slices.AppendSeq(blobs, maps.Values(private.Blobs))
	}
	return blobs, err
}

// openForRollback has each target open the private files of the release that it returns to. So a rollback
// takes no admin's key, and nothing from the project's folder.
func openForRollback(ctx context.Context, f *fleet.Fleet, targets []string, to map[spec.Name]state.NodeRelease) (state.Opened, error) {
	names, err := f.Project.Nodes(targets)
	if err != nil {
		return nil, err
	}
	opened := state.Opened{}
	var merging sync.Mutex
	return opened, fleet.EachNode(names, func(name spec.Name) error {
		modules := f.Project.State.SealedModules(to[name])
		if len(modules) == 0 {
			return nil
		}
		l := newConnection(f, name)
		defer l.disconnect()
		if err := l.connectAndAttest(ctx); err != nil {
			return err
		}
		if err := l.open(ctx, modules); err != nil {
			return err
		}
		for _, module := range modules {
			if _, whole := l.opened.PrivatePart(module); !whole {
				return fault.WithHint(fmt.Errorf("it can't open the private files of release %d", to[name].Number),
					"put the project back as it was then, and apply that")
			}
		}
		merging.Lock()
		defer merging.Unlock()
		maps.Copy(opened, l.opened)
		return nil
	})
}

// requireComplete keeps a node from being given the blanks that stand for private files.
func (rendered rendering) requireComplete() error {
	var errs []error
	for name, declared := range rendered.nodes {
		if declared.Incomplete {
			errs = append(errs, fleet.NodeError(name, errors.New("its private files haven't been opened")))
		}
	}
	return errors.Join(errs...)
}
