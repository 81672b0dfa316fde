package agent

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

type service struct {
	*resource.Service
	resource resource.Resource
}

func (s service) placed() map[resource.Path]journal.Placed {
	if s.Unit == "" {
		return nil
	}
	return map[resource.Path]journal.Placed{s.Name.UnitPath(): {Kind: host.File, Mode: unitMode, Digest: digest.FromString(s.Unit)}}
}

// compareUnit finds no difference for a service with no text of its own.
func (s service) compareUnit(n *node) (plan.Observation, error) {
	if s.Unit == "" {
		return plan.Observation{}, nil
	}
	observation, err := n.compare(s.Name.UnitPath(), wantedOf(s.placed()[s.Name.UnitPath()]), "")
	for i, difference := range observation.Differences {
		observation.Differences[i] = string(s.Name.UnitPath()) + ": " + difference
	}
	return observation, err
}

// unitIsClaimed reports whether any resource has written to the unit's path.
func (s service) unitIsClaimed(n *node) bool { return n.record.Claims[s.Name.UnitPath()] != nil }

// startsAtBoot holds the units that Outfit wrote to more: without [Install] one is
// "static", and nothing would start it.
func (s service) startsAtBoot(n *node, unit host.Unit) bool {
	ours := s.Unit != "" || s.unitIsClaimed(n)
	return unit.Enabled() && (!ours || unit.FileState != "static")
}

func (s service) observe(ctx context.Context, n *node) (plan.Observation, error) {
	if !n.host.HasSystemd() {
		return plan.Observation{}, errors.New("the node doesn't run systemd")
	}
	observation, err := s.compareUnit(n)
	if err != nil {
		return observation, err
	}
	unit, err := n.host.Unit(ctx, s.Name)
	if problem := unitProblem(unit); problem != "" {
		observation.Differences = append(observation.Differences, problem)
	}
	if unit.Known && !s.startsAtBoot(n, unit) {
		observation.Differences = append(observation.Differences, "it is not enabled")
	}
	if err != nil || !unit.Active() {
		return observation, err
	}
	undone, err := s.undone(ctx, n)
	if undone != "" {
		observation.Differences = append(observation.Differences, undone)
	}
	return observation, err
}

// undone says what has been taken from the unit's work behind systemd's back, where Outfit knows that work.
func (s service) undone(ctx context.Context, n *node) (string, error) {
	if s.Name != resource.OverlayUnit {
		return "", nil
	}
	return n.overlayDrift(ctx)
}

func unitProblem(unit host.Unit) string {
	switch {
	case !unit.Known:
		return "systemd has no such unit"
	case unit.Active():
		return ""
	default:
		return "it is not running (" + unit.State + ")"
	}
}

func (s service) apply(ctx context.Context, w *work, step plan.Step) error {
	if err := s.rememberUnit(ctx, w); err != nil {
		return err
	}
	compared, err := s.compareUnit(w.node)
	if err != nil {
		return err
	}
	if err := w.replacePlaced(s.resource.Key(), s.placed()); err != nil {
		return err
	}
	if s.Unit != "" {
		if err := w.writeUnit(s.Name, s.Unit); err != nil {
			return err
		}
	}
	changed := step.Restart || step.Action == plan.Update || len(compared.Differences) > 0
	if err := s.enable(ctx, w, changed); err != nil {
		return err
	}
	undone, err := s.undone(ctx, w.node)
	if err != nil {
		return err
	}
	verb := "start"
	if changed || undone != "" {
		verb = "restart"
	}
	_ = w.host.Systemctl(ctx, "reset-failed", s.Name) // lifts a start limit, and fails if there is nothing to lift
	if err := w.host.Systemctl(ctx, verb, s.Name); err != nil {
		var log tail.Buffer
		_ = s.log(ctx, w.node, tail.Explaining(), &log) // it only adds detail
		return log.Explain(err)
	}
	return nil
}

func (s service) rememberUnit(ctx context.Context, w *work) error {
	if w.record.Entries[s.resource.Key()].Unit != nil {
		return nil
	}
	unit, err := w.host.Unit(ctx, s.Name)
	if err != nil {
		return err
	}
	return w.amend(s.resource.Key(), func(e *journal.Entry) {
		e.Unit = &journal.UnitBefore{Enabled: unit.FileState == "enabled", Active: unit.Active()}
	})
}

// enable always reloads, since an earlier step may have written the unit or a drop-in.
func (s service) enable(ctx context.Context, w *work, changed bool) error {
	// A lost connection must not leave the unit disabled halfway through this.
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	if err := w.host.Systemctl(ctx, "daemon-reload"); err != nil {
		return err
	}
	// A new [Install] section takes effect only once the old one's links are gone.
	if changed && s.hasWrittenUnit(w.node) {
		if err := w.host.Systemctl(ctx, "disable", s.Name); err != nil {
			return err
		}
	}
	unit, err := w.host.Unit(ctx, s.Name)
	switch {
	case err != nil || s.startsAtBoot(w.node, unit):
		return err
	case unit.FileState == "static":
		return w.host.Systemctl(ctx, "add-wants", "multi-user.target", s.Name)
	default:
		return w.host.Systemctl(ctx, "enable", s.Name)
	}
}

// hasWrittenUnit leaves out a unit that is a link, which disabling it would delete.
func (s service) hasWrittenUnit(n *node) bool {
	found, err := n.host.Look(s.Name.UnitPath())
	return err == nil && found.Kind == host.File && s.unitIsClaimed(n)
}

func (s service) remove(ctx context.Context, w *work) error {
	entry := w.record.Entries[s.resource.Key()]
	if entry.Unit == nil {
		return nil // nothing was done to it yet
	}
	return w.retireUnit(ctx, s.resource.Key(), s.Name, *entry.Unit, slices.Collect(maps.Keys(entry.Placed))...)
}

// restartLast has nothing to do for a unit of Outfit's own text, which retiring it has restarted.
func (s service) restartLast(ctx context.Context, w *work) error {
	if len(w.record.Entries[s.resource.Key()].Placed) > 0 {
		return nil
	}
	unit, err := w.host.Unit(ctx, s.Name)
	if err == nil && unit.Known {
		_ = w.host.Systemctl(ctx, "reset-failed", s.Name) // lifts a start limit, and fails if there is nothing to lift
		err = errors.Join(w.host.Systemctl(ctx, "daemon-reload"), w.host.Systemctl(ctx, "restart", s.Name))
	}
	if err != nil && !w.reverting { // which must not hold up every later apply
		w.warn("%s is not as it was before Outfit managed it: %v", s.Name, err)
		return nil
	}
	return err
}

func (s service) life(ctx context.Context, n *node) (life, error) {
	unit, err := n.host.Unit(ctx, s.Name)
	return life{unitProblem(unit), unit.Invocation}, err
}

func (service) exec(ctx context.Context, n *node, command []string, output io.Writer) error {
	return n.host.Run(ctx, host.Command{Args: command}, output)
}

func (s service) log(ctx context.Context, n *node, span tail.Span, output io.Writer) error {
	return n.host.UnitLog(ctx, s.Name, span, output)
}
