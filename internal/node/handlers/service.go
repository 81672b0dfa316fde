package handlers

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

func init() {
	register(func(body *resource.Service, r resource.Resource) Handler { return service{body, r.Key()} })
}

type service struct {
	*resource.Service
	key resource.Key
}

func (s service) placed() map[resource.Path]machine.Placed {
	if s.Unit == "" {
		return nil
	}
	unitFile := machine.Placed{Kind: machine.File, Mode: unitMode, Digest: digest.FromString(s.Unit)}
	return map[resource.Path]machine.Placed{s.Name.UnitPath(): unitFile}
}

// compareUnit finds no difference for a service with no text of its own.
func (s service) compareUnit(node machine.Reader) (plan.Observation, error) {
	if s.Unit == "" {
		return plan.Observation{}, nil
	}
	p := s.Name.UnitPath()
	observation, err := compare(node, p, wantedOf(s.placed()[p]))
	observation.Differences = atPath(p, observation.Differences)
	return observation, err
}

// startsAtBoot is false for a "static" unit that Outfit wrote: it has no [Install], so nothing would start it.
func (s service) startsAtBoot(node machine.Reader, unit machine.Unit) bool {
	writtenByOutfit := s.Unit != "" || node.Claimed(s.Name.UnitPath())
	return unit.Enabled() && (!writtenByOutfit || unit.FileState != "static")
}

func (s service) Observe(ctx context.Context, node machine.Reader) (plan.Observation, error) {
	if !node.HasSystemd() {
		return plan.Observation{}, errors.New("the node doesn't run systemd")
	}
	observation, err := s.compareUnit(node)
	if err != nil {
		return observation, err
	}
	unit, err := node.Unit(ctx, s.Name)
	if problem := unitProblem(unit); problem != "" {
		observation.Differences = append(observation.Differences, problem)
	}
	if unit.Known && !s.startsAtBoot(node, unit) {
		observation.Differences = append(observation.Differences, "it is not enabled")
	}
	if err != nil || !unit.Active() {
		return observation, err
	}
	drift, err := s.hiddenDrift(ctx, node)
	if drift != "" {
		observation.Differences = append(observation.Differences, drift)
	}
	return observation, err
}

// hiddenDrift says what an active unit has lost without systemd noticing. Outfit knows that only of the overlay.
func (s service) hiddenDrift(ctx context.Context, node machine.Reader) (string, error) {
	if s.Name != resource.OverlayUnit {
		return "", nil
	}
	return overlayDrift(ctx, node)
}

func unitProblem(unit machine.Unit) string {
	switch {
	case !unit.Known:
		return "systemd has no such unit"
	case unit.Active():
		return ""
	default:
		return "it is not running (" + unit.State + ")"
	}
}

func (s service) Apply(ctx context.Context, node machine.Writer, step plan.Step) error {
	if err := node.RecordUnit(ctx); err != nil {
		return err
	}
	compared, err := s.compareUnit(node)
	if err != nil {
		return err
	}
	if err := node.Place(s.placed()); err != nil {
		return err
	}
	if s.Unit != "" {
		if err := writeUnit(node, s.Name, s.Unit); err != nil {
			return err
		}
	}
	changed := step.Restart || step.Action == plan.Update || len(compared.Differences) > 0
	if err := s.enable(ctx, node, changed); err != nil {
		return err
	}
	drift, err := s.hiddenDrift(ctx, node)
	if err != nil {
		return err
	}
	verb := "start"
	if changed || drift != "" {
		verb = "restart"
	}
	resetFailed(ctx, node, s.Name)
	if err := node.Systemctl(ctx, verb, s.Name); err != nil {
		var log tail.Buffer
		_ = s.Log(ctx, node, tail.ErrorContext(), &log) // it only adds detail
		return log.Explain(err)
	}
	return nil
}

// enable always reloads, since an earlier step may have written the unit or a drop-in.
func (s service) enable(ctx context.Context, node machine.Writer, changed bool) error {
	// A lost connection must not leave the unit disabled halfway through this.
	ctx, cancel := machine.Uninterrupted(ctx)
	defer cancel()
	if err := node.ReloadSystemd(ctx); err != nil {
		return err
	}
	// A new [Install] section takes effect only once the old one's links are gone.
	if changed && s.hasWrittenUnit(node) {
		if err := node.Systemctl(ctx, "disable", s.Name); err != nil {
			return err
		}
	}
	unit, err := node.Unit(ctx, s.Name)
	switch {
	case err != nil || s.startsAtBoot(node, unit):
		return err
	case unit.FileState == "static":
		return node.WantAtBoot(ctx, s.Name)
	default:
		return node.Systemctl(ctx, "enable", s.Name)
	}
}

// hasWrittenUnit is false for a unit that is a link, which `systemctl disable` would delete.
func (s service) hasWrittenUnit(node machine.Reader) bool {
	found, err := node.Lstat(s.Name.UnitPath())
	return err == nil && found.Kind == machine.File && node.Claimed(s.Name.UnitPath())
}

func (s service) Remove(ctx context.Context, node machine.Writer) error {
	entry := node.Entry(s.key)
	if entry.Unit == nil {
		return nil // nothing was done to it yet
	}
	return retireUnit(ctx, node, s.Name, *entry.Unit, slices.Collect(maps.Keys(entry.Placed))...)
}

func (s service) RestartAfterRemoval(ctx context.Context, node machine.Writer) error {
	if len(node.Entry(s.key).Placed) > 0 {
		return nil // Remove has restarted it, with its earlier text
	}
	unit, err := node.Unit(ctx, s.Name)
	if err == nil && unit.Known {
		resetFailed(ctx, node, s.Name)
		err = errors.Join(node.ReloadSystemd(ctx), node.Systemctl(ctx, "restart", s.Name))
	}
	// A revert reports the failure. Anywhere else it would hold up every later apply.
	if err != nil && !node.Reverting() {
		warnUnitNotRestored(node, s.Name, err)
		return nil
	}
	return err
}

func (s service) State(ctx context.Context, node machine.Reader) (WorkloadState, error) {
	unit, err := node.Unit(ctx, s.Name)
	return WorkloadState{Problem: unitProblem(unit), Start: unit.Invocation, Started: unit.Started, Restarts: unit.Restarts}, err
}

func (service) Check(ctx context.Context, node machine.Reader, check resource.Check) error {
	return node.Check(ctx, check, "")
}

func (s service) Log(ctx context.Context, node machine.Reader, span tail.Span, output io.Writer) error {
	return node.UnitLog(ctx, s.Name, span, output)
}
