package handlers

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

// UntouchedError is the failure of an Apply that has left the resource's containers as they were.
type UntouchedError struct{ error }

func (e UntouchedError) Unwrap() error { return e.error }

// swap replaces, adds and removes a resource's containers one at a time, while the others serve.
//
// The first replica has the published ports, and every other container has spare ones. To start first, a stand-in
// of the new definition serves while the replicas are replaced, and then goes. So the node ends as if it had stopped first.
//
// A container joins the redirect only once it is ready, and leaves it before it is stopped. The redirect is in the
// journal and is loaded at boot, so wherever a swap is cut short, something serves, and the next swap goes on from there.
type swap struct {
	container
	node machine.Writer
	step plan.Step
	// spec is the first replica's.
	spec    engine.Spec
	standIn string
	// states has each container that exists, and the ports of one that is about to.
	states  map[string]engine.State
	serving []string
	standby string
	// left is when each container last got new connections.
	left map[string]time.Time
	pins pins
	// hadClients means that something served when the swap began.
	hadClients bool
}

// needsSwap is false where there is only the one container, to be stopped and started.
func (c container) needsSwap(node machine.Reader, step plan.Step, states map[string]engine.State) bool {
	first, exists := states[c.name(node)]
	hasOthers := len(states) > 1 || len(states) == 1 && !exists
	startsFirst := step.Update.StartsFirst() && first.Running() && c.isStale(node, step, first)
	return startsFirst || hasOthers || c.ReplicaCount() > 1 || !node.Entry(c.resource.Key()).Redirect.IsZero()
}

func (c container) newSwap(node machine.Writer, step plan.Step, spec engine.Spec, states map[string]engine.State) *swap {
	s := &swap{
		container: c,
		node:      node,
		step:      step,
		spec:      spec,
		standIn:   node.Root().StandInName(c.resource.ID),
		states:    states,
		left:      map[string]time.Time{},
		pins:      pinsOf(node, c.resource),
	}
	recorded := node.Entry(c.resource.Key()).Redirect
	for _, name := range recorded.Serving {
		if name == s.standIn && states[recorded.Standby].Running() { // it never finished its trial
			s.left[name] = time.Now()
			name = recorded.Standby
		}
		if states[name].Running() {
			s.serving = append(s.serving, name)
		}
	}
	if len(s.serving) == 0 && states[spec.Name].Running() {
		s.serving = []string{spec.Name}
	}
	s.hadClients = len(s.serving) > 0
	// A revert has no cause to restart an old container that only stood beside the failed release's stand-in.
	if standIn := states[s.standIn]; node.Reverting() && standIn.Exists && !c.isCurrent(standIn) && len(c.resource.RestartOn) == 0 {
		s.step.Restart = false
	}
	return s
}

func (s *swap) serves(name string) bool { return slices.Contains(s.serving, name) }

func (s *swap) run(ctx context.Context) error {
	stopWatching := s.pins.watch(s.node)
	defer stopWatching()
	recorded := s.node.Entry(s.resource.Key()).Redirect
	if err := s.clearLeftovers(ctx); err != nil {
		return err
	}
	due := s.dueReplicas()
	if at := slices.IndexFunc(due, s.serves); at >= 0 && s.step.Update.StartsFirst() && !s.serves(s.standIn) {
		if err := s.tryStandIn(ctx, due[at]); err != nil {
			return s.abandon(ctx, recorded, err)
		}
	}
	for i, name := range due {
		if err := s.renew(ctx, name); err != nil {
			return err
		}
		// With no stand-in, the first new replica shows that the others may follow.
		if i == 0 && !s.serves(s.standIn) && slices.ContainsFunc(due[1:], s.serves) {
			if err := s.node.Trial().Watch(); err != nil {
				return errors.Join(err, s.leave(ctx, name))
			}
		}
	}
	if err := s.retireSurplus(ctx); err != nil {
		return err
	}
	return s.retireStandIn(ctx)
}

// clearLeftovers loads the redirect as the swap finds it, and removes what may not run beside a new container.
func (s *swap) clearLeftovers(ctx context.Context) error {
	if err := s.redirect(ctx); err != nil {
		return err
	}
	alone := !s.step.Update.StartsFirst() && s.ReplicaCount() == 1 && s.isStale(s.node, s.step, s.states[s.spec.Name])
	if alone {
		if err := s.retireSurplus(ctx); err != nil {
			return err
		}
	}
	if s.states[s.standIn].Exists && (alone || !s.serves(s.standIn)) {
		return s.retireStandIn(ctx)
	}
	return nil
}

// dueReplicas returns those that are to be made, replaced or let in. Those that don't serve come first.
func (s *swap) dueReplicas() []string {
	var idle, serving []string
	for _, replica := range s.replicas(s.node) {
		if !s.serves(replica.Name) {
			idle = append(idle, replica.Name)
		} else if s.isStale(s.node, s.step, s.states[replica.Name]) {
			serving = append(serving, replica.Name)
		}
	}
	return append(idle, serving...)
}

// tryStandIn gives the stand-in an old container's place. That one stands by until the stand-in has stayed up.
func (s *swap) tryStandIn(ctx context.Context, old string) error {
	s.node.Notef("starting the new %s beside the old one", s.resource.ID)
	if err := s.start(ctx, s.standIn); err != nil {
		return err
	}
	if err := s.node.Trial().AwaitReady(s.standIn); err != nil {
		return err
	}
	s.serving[slices.Index(s.serving, old)] = s.standIn
	s.standby = old
	if err := s.redirect(ctx); err != nil {
		return err
	}
	s.left[old] = time.Now()
	if err := s.pin(ctx, s.standIn); err != nil {
		return err
	}
	s.node.Notef("new connections go to the new %s", s.resource.ID)
	if err := s.node.Trial().Watch(); err != nil {
		return err
	}
	if err := s.pin(ctx, s.standIn); err != nil { // a restart that was excused may have changed its address
		return err
	}
	s.standby = ""
	return nil
}

// abandon takes a failed stand-in away, and puts back the redirect that the swap found.
func (s *swap) abandon(ctx context.Context, found resource.Redirect, cause error) error {
	if s.standby != "" {
		s.serving = append(s.serving, s.standby)
		s.standby = ""
	}
	if err := s.retireStandIn(ctx); err != nil {
		return errors.Join(cause, err)
	}
	if !slices.Equal(slices.Sorted(slices.Values(found.Serving)), s.currentRedirect(false).Serving) {
		return cause // the swap has changed more than that, or went on from an earlier one
	}
	ctx, cancel := machine.Uninterrupted(ctx)
	defer cancel()
	if err := s.node.SetRedirect(ctx, found); err != nil {
		return errors.Join(cause, err)
	}
	return UntouchedError{cause}
}

// renew brings a replica up to date while it gets no connections, and lets it in once it is ready.
func (s *swap) renew(ctx context.Context, name string) error {
	if s.isStale(s.node, s.step, s.states[name]) {
		if err := s.withdraw(ctx, name); err != nil {
			return err
		}
		if err := s.start(ctx, name); err != nil {
			return err
		}
	}
	if err := s.node.Trial().AwaitReady(name); err != nil {
		return err
	}
	s.serving = append(s.serving, name)
	return s.redirect(ctx)
}

// withdraw returns once no new connection reaches a replica, by a published port or by its name.
func (s *swap) withdraw(ctx context.Context, name string) error {
	if err := s.leave(ctx, name); err != nil {
		return err
	}
	if s.hadClients && !s.pins.avoid(name) {
		others := s.serving
		if s.serves(s.standIn) {
			others = []string{s.standIn} // which outlasts each replica's turn
		}
		if err := s.pin(ctx, others...); err != nil {
			return err
		}
	}
	s.awaitStragglers(name)
	return nil
}

// leave takes a container out of the redirect.
func (s *swap) leave(ctx context.Context, name string) error {
	if s.serves(name) {
		s.serving = slices.DeleteFunc(s.serving, func(other string) bool { return other == name })
		defer func() { s.left[name] = time.Now() }()
	}
	return s.redirect(ctx)
}

// awaitStragglers gives a container the time to accept the connections that were on their way to it.
func (s *swap) awaitStragglers(name string) {
	if len(s.serving) == 0 {
		return // they have nowhere else to go
	}
	pauses := s.node.Pauses()
	time.Sleep(time.Until(s.left[name].Add(pauses.Accept)))
	if name == s.standIn && s.pins.unread() {
		return // only a pin gives its address away
	}
	s.pins.await(pauses.HostsCache)
}

func (s *swap) pin(ctx context.Context, names ...string) error {
	ctx, cancel := machine.Uninterrupted(ctx)
	defer cancel()
	addresses := map[string]netip.Addr{}
	for _, name := range names {
		state, err := s.node.Container(ctx, name)
		if err != nil {
			return err
		}
		addresses[name] = state.Address
	}
	return s.pins.set(s.node, addresses)
}

// retireSurplus removes the replicas that are no longer declared.
func (s *swap) retireSurplus(ctx context.Context) error {
	surplus := slices.DeleteFunc(slices.Sorted(maps.Keys(s.states)), func(name string) bool {
		return name == s.standIn || ReplicaNamed(s.node, s.resource, name).Number > 0
	})
	// They leave together, so that there is only one wait.
	for _, name := range surplus {
		if err := s.leave(ctx, name); err != nil {
			return err
		}
	}
	for _, name := range surplus {
		if err := s.withdraw(ctx, name); err != nil {
			return err
		}
		if err := s.discard(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// retireStandIn gives the published ports and the name back to the replicas, and removes the stand-in if there is one.
func (s *swap) retireStandIn(ctx context.Context) error {
	if err := s.leave(ctx, s.standIn); err != nil {
		return err
	}
	if _, exists := s.states[s.standIn]; exists {
		var heirs []string
		if len(s.pins.to) > 0 { // the name stays pinned, for the reason that shieldName gives
			heirs = s.serving
		}
		if err := s.pin(ctx, heirs...); err != nil {
			return err
		}
		s.awaitStragglers(s.standIn)
		if err := s.discard(ctx, s.standIn); err != nil {
			return err
		}
	}
	return s.pin(ctx)
}

// shieldName pins the name before a container starts on Podman, whose DNS drops the queries under way whenever one starts or stops.
func (s *swap) shieldName(ctx context.Context) error {
	if engineName, err := s.node.EngineName(ctx); err != nil || engineName != engine.Podman {
		return err
	}
	if err := s.pin(ctx, s.serving...); err != nil {
		return err
	}
	s.pins.await(s.node.Pauses().HostsCache)
	return nil
}

// discard removes a container, and only then its rules: without any, the kernel may forget the connections that it is finishing.
func (s *swap) discard(ctx context.Context, name string) error {
	ctx, cancel := s.uninterrupted(ctx)
	defer cancel()
	if err := discardContainer(ctx, s.node, s.resource.ID, name); err != nil {
		return err
	}
	delete(s.states, name)
	return s.redirect(ctx)
}

// start replaces, restarts or makes a container that isn't serving.
func (s *swap) start(ctx context.Context, name string) error {
	ctx, cancel := s.uninterrupted(ctx)
	defer cancel()
	restarted, err := s.restartOrRemove(ctx, s.node, name, s.states[name])
	if err != nil {
		return err
	}
	if !restarted {
		if err := s.create(ctx, name); err != nil {
			return err
		}
	}
	s.states[name], err = s.node.Container(ctx, name)
	return err
}

// create closes a container's spare ports before it opens them.
func (s *swap) create(ctx context.Context, name string) error {
	spec := s.spec
	if name != spec.Name {
		spares, err := s.node.SparePorts(ctx, len(s.Ports))
		if err != nil {
			return err
		}
		spec.Name = name
		spec.Ports = s.onSpares(spec.Ports, spares)
		s.states[name] = engine.State{Ports: spec.Ports}
		if err := s.redirect(ctx); err != nil {
			return err
		}
	}
	if name == s.standIn {
		spec.Alias = "" // the engine would give its address out before it is ready
		if err := s.shieldName(ctx); err != nil {
			return err
		}
	}
	return createAndStart(ctx, s.node, spec)
}

// onSpares moves the ports that the engine publishes to spares, of which there is one for each declared port.
func (s *swap) onSpares(published []resource.Port, spares []uint16) []resource.Port {
	moved := slices.Clone(published)
	for i, port := range moved {
		moved[i].Machine = spares[slices.IndexFunc(s.Ports, func(declared resource.Port) bool { return declared.Outside() == port.Outside() })]
	}
	return moved
}

func (s *swap) redirect(ctx context.Context) error {
	ctx, cancel := machine.Uninterrupted(ctx)
	defer cancel()
	engineName, err := s.node.EngineName(ctx)
	if err != nil {
		return err
	}
	return s.node.SetRedirect(ctx, s.currentRedirect(engineName == engine.Docker))
}

// currentRedirect is the zero one once the first replica is all that there is, and is to be.
func (s *swap) currentRedirect(servesIPv6 bool) resource.Redirect {
	others := slices.DeleteFunc(slices.Collect(maps.Keys(s.states)), func(name string) bool { return name == s.spec.Name })
	if len(others) == 0 {
		return resource.Redirect{}
	}
	redirect := resource.Redirect{Serving: slices.Sorted(slices.Values(s.serving)), Standby: s.standby}
	for _, name := range others {
		for _, port := range s.states[name].Ports {
			redirect.Spares = append(redirect.Spares, port.Machine)
		}
	}
	slices.Sort(redirect.Spares)
	redirect.Spares = slices.Compact(redirect.Spares)
	for _, port := range s.Ports {
		forward := resource.Forward{
			Port:       port,
			Fallback:   s.portOf(s.standby, port),
			ForMachine: !port.Address.IsValid() && slices.Contains(s.MachinePorts, port.Outside()),
			IPv6:       servesIPv6,
		}
		for _, name := range redirect.Serving {
			if target := s.portOf(name, port); target != 0 {
				forward.To = append(forward.To, target)
			}
		}
		if slices.ContainsFunc(forward.To, func(target uint16) bool { return target != port.Machine }) {
			redirect.Forwards = append(redirect.Forwards, forward)
		}
	}
	return redirect
}

// portOf returns the machine's port at which a container takes the connections to a declared port, or 0.
// One of an earlier definition may have none.
func (s *swap) portOf(name string, declared resource.Port) uint16 {
	var found uint16
	for _, port := range s.states[name].Ports {
		number := port.Machine
		if name != s.spec.Name && port.Container == declared.Container {
			port.Machine = declared.Machine
		}
		if declared.Protocol != resource.TCP || !port.Clashes(declared) {
			continue
		}
		// Several spares may lead to one port inside, and one that is on a single address won't do for all.
		if port.Address == declared.Address || !port.Address.IsValid() || port.Address.IsUnspecified() {
			return number
		}
		found = cmp.Or(found, number)
	}
	return found
}
