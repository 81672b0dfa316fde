package resource

import "strings"

// stopText has a reason as a plan words it. SUBJECT stands for the decision's.
type stopText struct{ why, remedy string }

const ifShared = "if two containers may share that, set `update: start-first`"

var stopTexts = map[StopReason]stopText{
	StatedStopFirst: {"says `update: stop-first`", "if two versions may run at once, set `update: start-first`"},
	OnHostNetwork:   {"uses the machine's network", "to start first, publish its ports instead"},
	HasUDPPort:      {"publishes the UDP port SUBJECT", "to start first, move that port to a container of its own"},
	HasSocket:       {"mounts the socket SUBJECT", ifShared},
	HasDevice:       {"uses the device SUBJECT", ifShared},
	IsPrivileged:    {"is privileged", "if two containers may share the machine's devices, set `update: start-first`"},
	HasWritable:     {"can write to SUBJECT", "add :ro if it only reads, or set `update: start-first` if two containers may write there at once"},
	HasImageVolume:  {"has its image's volume at SUBJECT", "mount a tmpfs there if it keeps nothing, or set `update: start-first` if two containers may write there at once"},
	ImageUnknown:    {"has an image that the node has lost, which may declare a volume", "if it declares none, set `update: start-first`"},
	HasFixedAddress: {"publishes SUBJECT on a fixed address", "to start first, leave the address to `listens`, or set `update: start-first`"},
	NoTCPPort:       {"publishes no TCP port", "if two versions may run at once, set `update: start-first`"},
	NoReadyCheck:    {"has no `ready` check", "to start first, add one"},
	NodeHasRoot:     {"is on a node that has a root, where Outfit can't redirect connections", "to start first, use a node without one"},
	NotRoot:         {"is on a node where Outfit isn't root, and so can't redirect connections", "to start first, connect as root or with sudo"},
	TakesOverPort:   {"takes a port over from SUBJECT, which is removed", "only a container that keeps its id and module can start first"},
	NoNft:           {"is on a node that lacks nft, which redirects connections", "to start first, install the package nftables there"},
}

// Why says what makes the container stop first. It is empty for one that starts first.
func (d UpdateDecision) Why() string {
	text, stops := stopTexts[d.Reason]
	if !stops {
		return ""
	}
	who := "it "
	if d.OfRunning {
		who = "the running container "
	}
	return who + strings.ReplaceAll(text.why, "SUBJECT", d.Subject)
}

// Remedy says how a container that stops first could start first.
func (d UpdateDecision) Remedy() string {
	if d.OfRunning {
		return "later updates start first"
	}
	return stopTexts[d.Reason].remedy
}

// Explain is Why and Remedy in one sentence.
func (d UpdateDecision) Explain() string {
	if d.Why() == "" {
		return ""
	}
	return d.Why() + "; " + d.Remedy()
}
