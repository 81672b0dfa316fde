package rollout

import (
	"context"
	"fmt"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// refuseSwitches keeps consumers with their data. A rollback is refused only for a binding that it would make.
func (r *Rollout) refuseSwitches(d draft, moves []DataMove) error {
	var faults yamldoc.Faults
	for _, s := range d.wiring.Switches {
		if r.followsData(s, moves) {
			continue
		}
		if r.rollback == nil || d.next.Binding(s.Consumer, s.Provision, s.Provider) != nil {
			faults = append(faults, s.Fault)
		}
	}
	if len(faults) == 0 {
		return nil
	}
	return fault.Refused.Errorf("%w", faults.Err())
}

// resealOnNodes asks nodes, which needn't be targets, for the passwords of the logins that consumers join, and for the secrets that move.
func (a *applier) resealOnNodes(ctx context.Context, next state.State) error {
	holders := map[spec.Name]*connection{}
	defer func() {
		for _, holder := range holders {
			holder.disconnect()
		}
	}()
	reseal := func(name spec.Name, sealed string, keys []string) (resealed string, err error) {
		if holders[name] == nil {
			holders[name] = new(newConnection(a.fleet, name))
			err = holders[name].connectAndAttest(ctx)
		}
		if err == nil {
			resealed, err = holders[name].client.Reseal(ctx, protocol.Reseal{Sealed: sealed, To: keys})
		}
		return resealed, fleet.NodeError(name, err)
	}
	work := a.plan.draft.work
	if err := work.Share(next, reseal); err != nil {
		return fmt.Errorf("sealing a login's password to a further consumer: %w", err)
	}
	return work.FinishMoves(next, reseal)
}
