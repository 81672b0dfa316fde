package resource

// Release is the apply that last changed a node, and how far it got there. Its zero value is none.
type Release struct {
	ID     string `json:"id,omitempty"`
	Number int    `json:"number,omitempty"`
	Stage  Stage  `json:"stage,omitempty"`
}

// Stage is how far a release has got on one node.
type Stage string

// The stages.
const (
	// Open has begun and isn't confirmed, so the node's timer would revert it.
	Open Stage = "open"
	// Paused is confirmed so far, and waits for a later wave.
	Paused Stage = "paused"
	// Reverting is on its way back to the release before it.
	Reverting Stage = "reverting"
	Applied   Stage = "applied"
	// Stopped failed, and was left wholly or partly as it was then.
	Stopped Stage = "stopped"
)

// Unsettled reports whether the release has still to be finished or undone.
func (r Release) Unsettled() bool { return r.Timed() || r.Stage == Paused }

// Timed reports whether the node's timer may act on the release.
func (r Release) Timed() bool { return r.Stage == Open || r.Stage == Reverting }

// Reversion is what a node did to take a release back.
type Reversion struct {
	Release Release `json:"release"`
	// ByTimer means that the node acted by itself.
	ByTimer bool `json:"by_timer,omitempty"`
	// Restored are the steps that it took, and Failed those that it couldn't.
	Restored []string `json:"restored,omitempty"`
	Failed   []string `json:"failed,omitempty"`
	// Kept are the modules that stay as the release left them, because of `revert: false` unless they are Spared.
	Kept []string `json:"kept,omitempty"`
	// Spared stay because their earlier version didn't start on another node.
	Spared []string `json:"spared,omitempty"`
}

// Whole reports whether the node is back at its last release.
func (r Reversion) Whole() bool { return len(r.Failed)+len(r.Kept) == 0 }
