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
func (r *Rollout) refuseSwitches(d draft) error {
	var faults yamldoc.Faults
	for _, s := range d.wiring.Switches {
		if r.rollback == nil || d.next.Binding(s.Consumer, s.Provision, s.Provider) != nil {
			faults = append(faults, s.Fault)
		}
	}
	if len(faults) == 0 {
		return nil
	}
	return fault.Refused.Errorf("%w", faults.Err())
}

// shareCredentials asks providers' nodes, which needn't be targets, for the passwords of the logins that consumers join.
func (a *applier) shareCredentials(ctx context.Context, next state.State) error {
	providers := map[spec.Name]*connection{}
	defer func() {
		for _, provider := range providers {
			provider.disconnect()
		}
	}()
	return a.plan.draft.work.Share(next, func(name spec.Name, sealed string, keys []string) (resealed string, err error) {
		if providers[name] == nil {
			providers[name] = new(newConnection(a.fleet, name))
			err = providers[name].connectAndAttest(ctx)
		}
		if err == nil {
			resealed, err = providers[name].client.Reseal(ctx, protocol.Reseal{Sealed: sealed, To: keys})
		}
		if err != nil {
			return "", fleet.NodeError(name, fmt.Errorf("sealing a login's password to a further consumer: %w", err))
		}
		return resealed, nil
	})
}
