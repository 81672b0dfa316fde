package rollout

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/docker/go-units"

	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/volume"
	"github.com/outfit/outfit/internal/project/spec"
)

// A move comes before the first wave, and at every moment at most one of its two volumes has no mark. So whatever is
// killed, and whichever node reverts by itself, the module never runs in two places, nor on older data.
const (
	// mostLivePasses bounds the chase of a volume that changes as fast as it is copied.
	mostLivePasses = 3
	// smallPass is one after which another would hardly shorten the pause.
	smallPass = 16 << 20
)

// leg is one volume's way between two nodes.
type leg struct {
	volume.Carry
	move     DataMove
	from, to *nodeRun
	probe    string
}

func (a *applier) runOf(name spec.Name) *nodeRun {
	return a.runs[slices.IndexFunc(a.runs, func(n *nodeRun) bool { return n.name == name })]
}

func (a *applier) legs() (legs []leg) {
	for _, move := range a.plan.Moves {
		for _, c := range move.carries {
			legs = append(legs, leg{c, move, a.runOf(move.From.Node), a.runOf(move.To.Node), ".outfit-" + a.id})
		}
	}
	return legs
}

// atSource returns a request for the old node, and atCopy one for the new.
func (l leg) atSource(step protocol.MoveStep) protocol.Move {
	other := volume.Place{Node: string(l.move.To.Node), Module: string(l.move.To.Module), Source: l.To}
	return protocol.Move{Step: step, Source: l.From.Source, File: l.From.File, Probe: l.probe, Other: other}
}

func (l leg) atCopy(step protocol.MoveStep) protocol.Move {
	other := volume.Place{Node: string(l.move.From.Node), Module: string(l.move.From.Module), Source: l.From.Source}
	return protocol.Move{Step: step, Source: l.To, File: l.From.File, Probe: l.probe, Other: other}
}

// tell keeps the node's connection from then on, since that holds what has been sent.
func (a *applier) tell(ctx context.Context, n *nodeRun, request protocol.Move) error {
	n.keepOpen = true
	err := n.lock(ctx, a.id)
	if err == nil {
		_, err = n.client.Move(ctx, request, n.show)
	}
	return n.moveFailed(err)
}

func (n *nodeRun) moveFailed(err error) error {
	if err != nil && n.phase.touched() {
		n.failure = err
	}
	return n.recordError(err)
}

// moveData returns once the new nodes have the data, and the old ones can no longer start on theirs.
func (a *applier) moveData(ctx context.Context) error {
	if err := a.reclaimSuperseded(ctx); err != nil || len(a.plan.Moves) == 0 {
		return err
	}
	legs := a.legs()
	for _, l := range legs {
		if err := a.copyLive(ctx, l); err != nil {
			return err
		}
	}
	a.haltedAt = time.Now()
	for _, move := range a.haltingOrder() {
		a.fleet.Progress.Note(fmt.Sprintf("%s: stopping %s, to copy the rest of its data", move.From.Node, move.From.Module))
		if err := a.halt(ctx, a.runOf(move.From.Node), move.From.Module); err != nil {
			return err
		}
	}
	var rest int
	for _, l := range legs {
		sent, err := a.copyPass(ctx, l, protocol.ReadFinal)
		if err != nil {
			return err
		}
		rest += sent
	}
	a.handingOver = true
	for _, l := range legs {
		if err := a.tell(ctx, l.from, l.atSource(protocol.Supersede)); err != nil {
			return err
		}
	}
	if err := a.accept(ctx, func(l leg) (*nodeRun, string) { return l.to, l.To }); err != nil {
		return err
	}
	a.fleet.Progress.Note(fmt.Sprintf("the data has moved; stopping and the last %s took %s, and the pause goes on until the consumers are rewired",
		units.BytesSize(float64(rest)), time.Since(a.haltedAt).Round(10*time.Millisecond)))
	return nil
}

// notePause comes once the waves have rewired a move's consumers.
func (a *applier) notePause() {
	if !a.haltedAt.IsZero() {
		a.fleet.Progress.Note(fmt.Sprintf("the move's pause lasted at most %s", time.Since(a.haltedAt).Round(100*time.Millisecond)))
	}
}

// haltingOrder has consumers before their providers.
func (a *applier) haltingOrder() []DataMove {
	rank := func(move DataMove) int {
		placed := a.placed(move.To.Node, string(move.To.Module))
		return placed.Wave<<16 + slices.Index(a.inputs.Placement.Nodes[move.To.Node], placed)
	}
	return slices.SortedStableFunc(slices.Values(a.plan.Moves), func(x, y DataMove) int { return rank(y) - rank(x) })
}

func (a *applier) copyLive(ctx context.Context, l leg) error {
	if err := a.tell(ctx, l.to, l.atCopy(protocol.PutProbe)); err != nil {
		return err
	}
	if err := a.tell(ctx, l.from, l.atSource(protocol.SeekProbe)); err != nil {
		return err
	}
	if err := a.tell(ctx, l.to, l.atCopy(protocol.Expect)); err != nil {
		return err
	}
	a.fleet.Progress.Note(fmt.Sprintf("%s: copying %s (%s) to %s", l.from.name, l.From.Label(), l.From.Size, l.to.name))
	for range mostLivePasses {
		if sent, err := a.copyPass(ctx, l, protocol.ReadLive); err != nil || sent < smallPass {
			return err
		}
	}
	return nil
}

// copyPass has one node read the next batch while the other writes the last. It returns how many bytes it sent.
func (a *applier) copyPass(ctx context.Context, l leg, read protocol.MoveStep) (sent int, _ error) {
	l.from.keepOpen = true
	if err := l.from.lock(ctx, a.id); err != nil {
		return 0, l.from.moveFailed(err)
	}
	written := make(chan error, 1)
	written <- nil
	for {
		batch, err := l.from.client.Move(ctx, l.atSource(read), l.from.show)
		if writeErr := <-written; writeErr != nil {
			return sent, writeErr
		} else if err != nil {
			return sent, l.from.moveFailed(fmt.Errorf("reading %s: %w", l.From.Source, err))
		} else if len(batch) == 0 {
			return sent, a.tell(ctx, l.to, l.atCopy(protocol.Flush))
		}
		sent += len(batch)
		request := l.atCopy(protocol.WriteBatch)
		request.Batch = batch
		go func() { written <- a.tell(ctx, l.to, request) }()
	}
}

// halt does nothing on a node where the release has no step for the module, which then has no container.
func (a *applier) halt(ctx context.Context, n *nodeRun, module spec.Name) error {
	if len(stepsIn(string(module), n.due)) == 0 {
		return nil
	}
	if n.access < staged {
		if err := a.stage(ctx, n); err != nil {
			return n.moveFailed(err)
		}
	}
	n.phase = changing
	return a.tell(ctx, n, protocol.Move{Step: protocol.Halt, Module: string(module)})
}

// takeDataBack is for a release that has failed. Unless a moved module has run on its new node, the old volumes are
// still the latest, and a revert can start on them. It reports whether they are free for that.
func (a *applier) takeDataBack(ctx context.Context) bool {
	if slices.ContainsFunc(a.plan.Moves, a.hasRun) {
		return false
	}
	// An earlier apply has handed this over, and there is no telling what has run since.
	if slices.ContainsFunc(a.legs(), func(l leg) bool { return l.From.Mark.Reason != "" }) {
		return false
	}
	for _, move := range a.plan.Moves {
		if to := a.runOf(move.To.Node); to.phase.touched() && a.halt(ctx, to, move.To.Module) != nil {
			return false
		}
	}
	for _, l := range a.legs() {
		if a.tell(ctx, l.to, l.atCopy(protocol.Disown)) != nil {
			return false
		}
	}
	return a.accept(ctx, func(l leg) (*nodeRun, string) { return l.from, l.From.Source }) == nil
}

// accept unmarks one end of every leg. A node gets all of its own at once, so that no kill leaves a module with only some.
func (a *applier) accept(ctx context.Context, end func(leg) (*nodeRun, string)) error {
	sources := map[*nodeRun][]string{}
	for _, l := range a.legs() {
		n, source := end(l)
		sources[n] = append(sources[n], source)
	}
	for _, n := range filter(a.runs, func(n *nodeRun) bool { return len(sources[n]) > 0 }) {
		if err := a.tell(ctx, n, protocol.Move{Step: protocol.Accept, Sources: sources[n]}); err != nil {
			return err
		}
	}
	return nil
}

// hasRun reports whether a step that may write a move's data has finished on the new node, or may have.
func (a *applier) hasRun(move DataMove) bool {
	to := a.runOf(move.To.Node)
	mayWrite := func(step plan.Step) bool {
		return step.Module() == string(move.To.Module) && (step.OnWorkload() || step.Type == "run" || step.Class() == resource.PhaseHook)
	}
	return isUnanswered(to.failure) || slices.ContainsFunc(to.planned.Steps[:to.done], mayWrite)
}

// whyDataStays returns why a failed release can't be reverted, or "".
func (a *applier) whyDataStays(ctx context.Context) string {
	if !a.handingOver || a.takeDataBack(ctx) {
		return ""
	}
	move := a.plan.Moves[0]
	return fmt.Sprintf("the data of %s has moved to %s, and may have changed there", move.From, move.To.Node)
}
