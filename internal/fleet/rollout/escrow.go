package rollout

import (
	"context"
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// unescrowed returns the secrets that a node must hand over, because the project now escrows them.
// A rollback asks for none: it goes by an earlier release, and not by what the project says.
func (r *Rollout) unescrowed(d draft, s state.State, node spec.Name) []state.Secret {
	if r.rollback != nil {
		return nil
	}
	return d.work.Unescrowed(s, node)
}

// noteEscrows tells the user of them in the plan.
func (p *planner) noteEscrows() {
	for name, planned := range p.inspected {
		for _, secret := range p.unescrowed(p.plan.draft, p.plan.draft.next, name) {
			planned.Notes = append(slices.Clip(planned.Notes), fmt.Sprintf("the secret %s isn't escrowed yet; an apply seals it to the admins", secret))
		}
		p.inspected[name] = planned
	}
}

// escrowAll goes node by node, so that a shared secret is asked of only one.
func (a *applier) escrowAll(ctx context.Context) error {
	for _, n := range a.runs {
		for _, secret := range a.unescrowed(a.plan.draft, a.next, n.name) {
			err := a.fleet.Vault.EscrowFromNode(a.next, secret, func(sealed, key string) (string, error) {
				if err := n.lock(ctx, a.id); err != nil {
					return "", err
				}
				defer n.endVisit()
				return n.client.Reseal(ctx, protocol.Reseal{Sealed: sealed, To: []string{key}})
			})
			if err != nil {
				return n.recordError(err)
			}
		}
	}
	return nil
}
