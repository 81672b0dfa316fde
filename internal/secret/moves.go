package secret

import (
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// Move is an own secret that follows its module's data to another node.
type Move struct {
	From, To state.Secret
	// ByEscrow means that the old node can't seal it for the new one, so that it takes an admin's key.
	ByEscrow bool
}

// Follow has the work move some secrets, where it would mint them.
func (w *Work) Follow(moves []Move) {
	w.moves = moves
	moved := map[string]bool{}
	for _, move := range moves {
		moved[move.To.String()] = true
	}
	w.fresh = slices.DeleteFunc(w.fresh, func(secret state.Secret) bool { return secret.Kind == state.Own && moved[secret.String()] })
	w.Minted = slices.DeleteFunc(w.Minted, func(name string) bool { return moved[name] })
}

// startMoves does all of each move that takes no node.
func (w *Work) startMoves(s state.State) error {
	for _, move := range w.moves {
		held := s.Own(move.From)
		held.Sealed = ""
		// A recovery must not prefer what the new node had before.
		if replaced := w.vault.Project.State.Own(move.To).Changed; !replaced.IsZero() && !held.Changed.After(replaced) {
			held.Changed = state.Succeeding(replaced, w.vault.Now())
		}
		s.Edit(move.To.Node, func(node *state.Node) { node.Secrets[move.To.Key()] = held })
		if !move.ByEscrow {
			continue
		}
		if err := sealToNode(s, move.To, w.opened[held.Escrow.Sealed]); err != nil {
			return fmt.Errorf("sealing %s: %w", move.To, err)
		}
	}
	return nil
}

// FinishMoves has each old node seal its secrets for the new one. It changes s, which Do has returned.
func (w *Work) FinishMoves(s state.State, reseal func(holder spec.Name, sealed string, keys []string) (string, error)) (err error) {
	for _, move := range w.moves {
		if move.ByEscrow {
			continue
		}
		held := s.Own(move.To)
		held.Sealed, err = reseal(move.From.Node, s.Sealed(move.From), []string{s.Nodes[move.To.Node].Keys.Age})
		if err != nil {
			return fmt.Errorf("sealing %s for node %s: %w", move.From, move.To.Node, err)
		}
		s.Nodes[move.To.Node].Secrets[move.To.Key()] = held
	}
	return nil
}
