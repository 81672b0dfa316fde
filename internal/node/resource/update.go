package resource

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// UpdateOrder is a container's `update`: which comes first when it is replaced. Empty leaves that to DecideUpdate.
type UpdateOrder string

// The orders.
const (
	// StartFirst starts the new container beside the old one, and switches once the new one is ready.
	StartFirst UpdateOrder = "start-first"
	// StopFirst stops the old container before the new one starts.
	StopFirst UpdateOrder = "stop-first"
)

// Words returns the orders that users write.
func (UpdateOrder) Words() []string { return []string{string(StartFirst), string(StopFirst)} }

// UnmarshalText validates the order.
func (o *UpdateOrder) UnmarshalText(text []byte) error {
	word := strings.ToLower(string(text))
	if !slices.Contains(o.Words(), word) {
		return fmt.Errorf("the order of an update is start-first or stop-first, not %q", text)
	}
	*o = UpdateOrder(word)
	return nil
}

// StopReason is why a container is stopped before its successor starts.
type StopReason string

// The reasons.
const (
	StatedStopFirst StopReason = "stated"
	OnHostNetwork   StopReason = "host-network"
	HasUDPPort      StopReason = "udp-port"
	HasSocket       StopReason = "socket"
	HasDevice       StopReason = "device"
	IsPrivileged    StopReason = "privileged"
	HasWritable     StopReason = "writable-mount"
	HasImageVolume  StopReason = "image-volume"
	ImageUnknown    StopReason = "image-unknown"
	HasFixedAddress StopReason = "fixed-address"
	NoTCPPort       StopReason = "no-tcp-port"
	NoReadyCheck    StopReason = "no-ready-check"
	NodeHasRoot     StopReason = "node-has-root"
	NotRoot         StopReason = "not-root"
	NoNft           StopReason = "no-nft"
	// TakesOverPort is only found by a plan, which sees the removal.
	TakesOverPort StopReason = "takes-over-port"
)

// UpdateFacts are what DecideUpdate needs to know of a node.
type UpdateFacts struct {
	// ImageVolumes has an entry for each image that is known, even if it declares no volume.
	ImageVolumes ImageVolumes
	// Sockets are the mounted paths that are sockets on the node.
	Sockets []Path
	// Nft means that the node has that program, and Root that Outfit runs as root there.
	Nft  bool
	Root bool
	// HasRootFolder means that all of the node's paths lie under a folder, so the machine's rules aren't its own.
	HasRootFolder bool
}

// UpdateDecision is how a running container is replaced. The zero value stops first.
type UpdateDecision struct {
	Order UpdateOrder `json:"order,omitempty"`
	// Reason is set for StopFirst, and Subject is the mount, device or port that it is about.
	Reason  StopReason `json:"reason,omitempty"`
	Subject string     `json:"subject,omitempty"`
	// OfRunning means that the reason lies in the container that runs now, and so holds for this update alone.
	OfRunning bool `json:"of_running,omitempty"`
}

// StartsFirst reports whether the new container starts beside the old one.
func (d UpdateDecision) StartsFirst() bool { return d.Order == StartFirst }

func stopFor(reason StopReason, subject string) UpdateDecision {
	return UpdateDecision{Order: StopFirst, Reason: reason, Subject: subject}
}

// DecideUpdate says how the container next replaces the running one. running may be the zero Resource.
// It returns the zero decision if next is no container.
func DecideUpdate(running, next Resource, facts UpdateFacts) UpdateDecision {
	body, isContainer := next.Body.(*Container)
	if !isContainer {
		return UpdateDecision{}
	}
	if stop, must := body.needsToBeAlone(body.Update, facts); must {
		return stop
	}
	if body.Update == "" && len(body.Ports) == 0 {
		return stopFor(NoTCPPort, "")
	}
	if body.Update == "" && (next.Ready == nil || next.Ready.IsNone()) {
		return stopFor(NoReadyCheck, "")
	}
	if reason := facts.whyNoRedirect(); reason != "" && len(body.Ports) > 0 {
		return stopFor(reason, "")
	}
	if old, was := running.Body.(*Container); was {
		order := old.Update
		if body.Update == StartFirst {
			order = StartFirst
		}
		if stop, must := old.needsToBeAlone(order, facts); must {
			stop.OfRunning = true
			return stop
		}
	}
	return UpdateDecision{Order: StartFirst}
}

// whyNoRedirect says why the node can't send a port's new connections to another container, or returns "".
func (f UpdateFacts) whyNoRedirect() StopReason {
	switch {
	case f.HasRootFolder:
		return NodeHasRoot
	case !f.Root:
		return NotRoot
	case !f.Nft:
		return NoNft
	default:
		return ""
	}
}

// needsToBeAlone reports whether no other version may run beside c. StartFirst vouches for all that c only shares.
func (c *Container) needsToBeAlone(order UpdateOrder, facts UpdateFacts) (UpdateDecision, bool) {
	if order == StopFirst {
		return stopFor(StatedStopFirst, ""), true
	}
	if c.Network == HostNetwork {
		return stopFor(OnHostNetwork, ""), true
	}
	if port, has := c.UDPPort(); has {
		return stopFor(HasUDPPort, port.String()), true
	}
	if order == StartFirst {
		return UpdateDecision{}, false
	}
	stop := c.firstShared(facts)
	return stop, stop.Reason != ""
}

// firstShared returns the first thing that two of c might not be able to share, or the zero decision.
func (c *Container) firstShared(facts UpdateFacts) UpdateDecision {
	if mount, has := c.WritableMount(facts.Sockets); has {
		return stopFor(HasWritable, mount.String())
	}
	if target, has := c.ImageVolume(facts.ImageVolumes); has {
		return stopFor(HasImageVolume, string(target))
	}
	for _, mount := range c.Volumes {
		if isSocket(mount, facts.Sockets) {
			return stopFor(HasSocket, mount.Source)
		}
		if Path(mount.Source).Within("/dev") {
			return stopFor(HasDevice, mount.Source)
		}
	}
	if len(c.Devices) > 0 {
		return stopFor(HasDevice, string(c.Devices[0].Source))
	}
	if c.Privileged {
		return stopFor(IsPrivileged, "")
	}
	for _, port := range c.Ports {
		if port.Address.IsValid() && !port.Address.IsUnspecified() {
			return stopFor(HasFixedAddress, port.String())
		}
	}
	if _, known := facts.ImageVolumes[c.Image.Digest]; !known {
		return stopFor(ImageUnknown, "")
	}
	return UpdateDecision{}
}

// UDPPort returns the first that c publishes.
func (c *Container) UDPPort() (Port, bool) {
	for _, port := range c.Ports {
		if port.Protocol == UDP {
			return port, true
		}
	}
	return Port{}, false
}

// WritableMount returns the first volume, folder or file that c can write.
func (c *Container) WritableMount(sockets []Path) (Volume, bool) {
	for _, mount := range c.Volumes {
		if !mount.ReadOnly() && !isSocket(mount, sockets) && !Path(mount.Source).Within("/dev") {
			return mount, true
		}
	}
	return Volume{}, false
}

// ImageVolume returns the first path at which c's image declares a volume, and c mounts nothing else.
func (c *Container) ImageVolume(images ImageVolumes) (Location, bool) {
	for _, target := range images[c.Image.Digest] {
		mounted := slices.ContainsFunc(c.Volumes, func(v Volume) bool { return v.Target == target })
		inMemory := slices.ContainsFunc(c.Tmpfs, func(t Tmpfs) bool { return t.Target == target })
		if !mounted && !inMemory {
			return target, true
		}
	}
	return "", false
}

// isSocket also goes by the name, since an earlier step may yet make the socket. :ro doesn't keep a program from using one.
func isSocket(mount Volume, sockets []Path) bool {
	if mount.Named() {
		return false
	}
	return slices.Contains(sockets, Path(mount.Source)) || slices.Contains([]string{".sock", ".socket"}, path.Ext(mount.Source))
}
