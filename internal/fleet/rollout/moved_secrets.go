package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/node/volume"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/secret"
)

// source is a module on another node from which an arriving one's data may have been copied.
type source struct {
	departure
	asked   bool
	hasData bool
}

// secretFor returns the source's counterpart of an arriving module's secret.
func (s source) secretFor(wanted state.Secret) state.Secret {
	wanted.Instance = s.Instance
	return wanted
}

// moveSecrets gives a module whose data has been copied from another node the secrets that it had there,
// since a database keeps the password that it was made with.
func (p *planner) moveSecrets(ctx context.Context) error {
	var errs []error
	refused := map[string]bool{}
	for _, n := range filter(p.nodes, func(n *node) bool { return !p.inspected[n.name].engineOnly }) {
		for _, module := range n.volumes.Arrivals() {
			if refused[module] { // each further copy would be held against all the departed ones, to say the same
				continue
			}
			err := p.findMoves(ctx, n, spec.Name(module))
			refused[module] = err != nil
			errs = append(errs, n.recordError(err))
		}
	}
	if err := errors.Join(errs...); err != nil || len(p.moves) == 0 {
		return err
	}
	if err := p.draft(); err != nil {
		return err
	}
	return p.inspectAll(ctx)
}

func (p *planner) findMoves(ctx context.Context, n *node, module spec.Name) error {
	s := p.inputs.State
	arriving := spec.Instance{Node: n.name, Module: module}
	if s.Runs(n.name, module) || p.isAbandoning[arriving] || !n.volumes.MayBeCopied(string(module)) {
		return nil
	}
	seen := map[state.Secret]bool{}
	for _, wanted := range p.plan.draft.nodes[n.name].Secrets {
		if wanted.Kind != state.Own || wanted.Instance != arriving || seen[wanted] {
			continue
		}
		seen[wanted] = true
		sources := p.sourcesOf(ctx, n, wanted)
		hasSame := func(from source) bool { return s.Own(from.secretFor(wanted)).SameValue(s.Own(wanted)) }
		if len(sources) == 0 || slices.ContainsFunc(sources, hasSame) {
			continue
		}
		move, err := chooseMove(s, wanted, sources)
		if err != nil {
			return err
		}
		p.moves = append(p.moves, move)
	}
	return nil
}

// sourcesOf returns the likeliest of those that have a secret like the wanted one.
func (p *planner) sourcesOf(ctx context.Context, n *node, wanted state.Secret) []source {
	s := p.inputs.State
	var sources, outdated []source
	preceding := filter(p.departedCopies(), func(copies []departure) bool {
		return p.succeeds(p.placed(n.name, string(wanted.Module)), copies[0])
	})
	for _, d := range slices.Concat(preceding...) {
		from := source{departure: d}
		if d.Node == n.name || !s.Exists(from.secretFor(wanted)) {
			continue
		}
		// A value that the node has gives way only to a newer one, or to one that is in use.
		if s.Exists(wanted) && !d.running && !s.Own(from.secretFor(wanted)).Changed.After(s.Own(wanted).Changed) {
			continue
		}
		there := volume.Departed{Running: d.running}
		p.ask(ctx, []spec.Name{d.Node})
		there.Data, from.asked = p.dataOf(d.Instance)
		from.hasData = !from.asked || len(there.Data) > 0
		if !p.isAbandoning[d.Instance] && n.volumes.Copied(string(wanted.Module), there) {
			sources = append(sources, from)
		} else if n.volumes.HasOutdatedCopy(string(wanted.Module), there.Data) {
			outdated = append(outdated, from)
		}
	}
	// The user has given up only what was written after the copy, which has the passwords in it.
	if len(sources) == 0 && len(outdated) == 1 {
		return outdated
	}
	for _, likelier := range []func(source) bool{
		func(from source) bool { return from.running },
		func(from source) bool { return from.Module == wanted.Module },
		func(from source) bool { return from.hasData },
	} {
		if slices.ContainsFunc(sources, likelier) {
			sources = filter(sources, likelier)
		}
	}
	if len(sources) > 1 && !sources[0].hasData {
		return nil
	}
	return sources
}

func chooseMove(s state.State, wanted state.Secret, sources []source) (secret.Move, error) {
	from := sources[0]
	theirs := from.secretFor(wanted)
	if slices.ContainsFunc(sources[1:], func(other source) bool { return !s.Own(other.secretFor(wanted)).SameValue(s.Own(theirs)) }) {
		var names []string
		for _, other := range sources {
			names = append(names, other.String())
		}
		err := fault.Refused.Errorf("%s would start on data that may be that of any of %s, and those have different secrets",
			wanted.Module, text.Some(names))
		return secret.Move{}, fault.WithHint(err,
			"move one of them at a time, or add --abandon-data NODE/MODULE for each whose data wasn't copied, which deletes nothing")
	}
	move := secret.Move{From: theirs, To: wanted, ByEscrow: !from.asked || s.Sealed(theirs) == ""}
	if move.ByEscrow && s.Escrow(theirs).Sealed == "" {
		err := fault.Refused.Errorf("%s would start on the data of %s without its secret %s, which isn't escrowed, while %s can't be asked",
			wanted.Module, from.Instance, wanted.Name, from.Node)
		err = fault.WithHint(err, fmt.Sprintf("to keep the secret, apply while %s is in the project and answers; it needs no modules", from.Node))
		return move, fault.WithHint(err,
			fmt.Sprintf("to go on with another value, add --abandon-data %s, and then set that in the program's data yourself", from.Instance))
	}
	return move, nil
}

// beforeMoves returns the state without the values that moves replace, so that the plan has a step for each of their uses.
func (r *Rollout) beforeMoves() state.State {
	if len(r.moves) == 0 {
		return r.inputs.State
	}
	s := r.inputs.State.Clone()
	for _, move := range r.moves {
		delete(s.Nodes[move.To.Node].Secrets, move.To.Key())
	}
	return s
}

// noteMoves tells the user of them in the plan.
func (p *planner) noteMoves() {
	for _, move := range p.moves {
		planned := p.inspected[move.To.Node]
		planned.Notes = append(slices.Clip(planned.Notes),
			fmt.Sprintf("the secret %s takes the value of %s, since the module starts on copied data", move.To, move.From))
		p.inspected[move.To.Node] = planned
	}
}
