package resource

// Once makes a run one that a single copy of its module runs for all, such as a migration. Neither of its
// hashes depends on the node, so that copies can be compared.
type Once struct {
	// Scope is the same for the copies that share the step's data.
	Scope string `json:"scope"`
	// Version changes when the step has to run again.
	Version string `json:"version"`
}

// Once returns nil unless r runs on one of its module's copies only.
func (r Resource) Once() *Once {
	if run, isRun := r.Body.(*Run); isRun {
		return run.Once
	}
	return nil
}

// OnceRecord is the last attempt at a `once` step that a node knows of. Only a rollback with the data changes
// it, since nothing else undoes what the step did.
type OnceRecord struct {
	Once
	// Attempt is higher than that of each earlier record of the scope.
	Attempt int `json:"attempt"`
	// Node ran the step, in the release with that number.
	Node    string      `json:"node"`
	Release int         `json:"release"`
	Outcome OnceOutcome `json:"outcome"`
}

// OnceOutcome is how an attempt ended.
type OnceOutcome string

// The outcomes.
const (
	OncePassed OnceOutcome = "passed"
	OnceFailed OnceOutcome = "failed"
	// OnceUnknown is written before the command starts, and stays if that is cut off.
	OnceUnknown OnceOutcome = "unknown"
	// OnceUndone had passed, and its data has since been returned to the backup before it.
	OnceUndone OnceOutcome = "undone"
)
