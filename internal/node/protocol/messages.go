// Package protocol is the conversation between Outfit and its agent on a node, over
// any pair of streams.
//
// The agent opens with a Hello. Then each Request but a heartbeat gets one Reply, after any
// number of replies that only carry an event. A release is Lock, Begin, a Blob for each that
// the node lacks, Prepare, and an Apply for each wave. Then, over a new connection, comes
// Confirm or Revert, and once all nodes are done, Keep. Nothing on the node changes before
// Apply but its own keys, blobs and ledger, and the engine's images.
package protocol

import (
	"time"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/volume"
)

// Version must be the same at both ends.
const Version = 6

// Request has exactly one field set.
type Request struct {
	// Heartbeat may come at any time between requests' frames.
	Heartbeat bool `json:"heartbeat,omitempty"`
	// Inspect compares the node with a declaration.
	Inspect *resource.Declaration `json:"inspect,omitempty"`
	// Status compares the node with what it was last given, and runs its checks.
	Status bool  `json:"status,omitempty"`
	Logs   *Logs `json:"logs,omitempty"`
	Exec   *Exec `json:"exec,omitempty"`
	// Jobs fills in only that of a report. RunJob takes no lock.
	Jobs   bool    `json:"jobs,omitempty"`
	RunJob *Target `json:"run_job,omitempty"`
	// Input may come while an Exec runs.
	Input *Input `json:"input,omitempty"`
	// Health tries the checks of some modules, once each.
	Health []string `json:"health,omitempty"`
	Data   *Data    `json:"data,omitempty"`
	// Volumes asks where the node's data is.
	Volumes bool `json:"volumes,omitempty"`
	// Recall asks for the node's copy of the state.
	Recall bool `json:"recall,omitempty"`
	// OpenFiles asks for the private files of kept releases, which are sealed to the node.
	OpenFiles []string `json:"open_files,omitempty"`
	Reseal    *Reseal  `json:"reseal,omitempty"`
	// Quote asks the node's TPM.
	Quote *resource.Challenge `json:"quote,omitempty"`

	// Lock takes the node's lock, for as long as the connection lasts.
	Lock *Lock `json:"lock,omitempty"`
	// Confirm and Revert take it too, if need be from an earlier connection of the same release.
	Confirm *resource.Release `json:"confirm,omitempty"`
	Revert  *Revert           `json:"revert,omitempty"`
	// Restart takes it too.
	Restart *Target `json:"restart,omitempty"`

	// The rest need the lock.
	Enrol *Enrol `json:"enrol,omitempty"`
	Begin *Begin `json:"begin,omitempty"`
	Move  *Move  `json:"move,omitempty"`
	// RemoveVolumes is no part of a release.
	RemoveVolumes *RemoveVolumes `json:"remove_volumes,omitempty"`
	// Blob is followed by that many bytes.
	Blob *v1.Descriptor `json:"blob,omitempty"`
	// Prepare gets the images ready, so that no step waits or fails for one.
	Prepare bool `json:"prepare,omitempty"`
	// Skip has Apply pass over these resources' steps.
	Skip []resource.Key `json:"skip,omitempty"`
	// Apply runs steps until that many are done, and watches what they started. The first arms the node's
	// timer. After a failure, another goes on from the step that didn't finish.
	Apply *int  `json:"apply,omitempty"`
	Keep  *Keep `json:"keep,omitempty"`
}

// Lock is refused if the node has changed since Outfit last heard of it.
type Lock struct {
	Release  string        `json:"release"`
	Revision digest.Digest `json:"revision"`
}

// Reseal has the node open a secret that is sealed to it, and seal that to other age keys: to escrow
// it, for a further consumer of a login, or for a module that moves. It changes nothing on the node.
type Reseal struct {
	Sealed string   `json:"sealed"`
	To     []string `json:"to"`
}

// Enrol has the node make its keys.
type Enrol struct {
	// Afresh replaces those that it has.
	Afresh bool `json:"afresh,omitempty"`
}

// Begin is the work to come. A release may have several.
type Begin struct {
	Release     resource.Release     `json:"release"`
	Declaration resource.Declaration `json:"declaration"`
	Steps       []plan.Step          `json:"steps"`
	// Rollback has the node go on past a command that fails, as a revert does.
	Rollback bool `json:"rollback,omitempty"`
	// UpgradeData are the modules whose data is to be dumped and restored if a new image can't start on it.
	UpgradeData []string `json:"upgrade_data,omitempty"`
	// FailedBefore are the unchanged resources whose checks failed when the plan was made. No change waits long for them.
	FailedBefore []resource.Key `json:"failed_before,omitempty"`
	// Copy is kept before any secret in it is put to use.
	Copy journal.Copy `json:"copy"`
	// Manifests has this platform's manifest for each image, except those that the node holds.
	Manifests map[digest.Digest]v1.Descriptor `json:"manifests"`
	// Blobs is what the steps need and Outfit can send.
	Blobs []v1.Descriptor `json:"blobs"`
}

// Revert takes a release back.
type Revert struct {
	Release string `json:"release"`
	// Previous is the one that the node has if this one never began there.
	Previous string `json:"previous,omitempty"`
	// Later are the modules to stop before, because their providers on other nodes go first.
	Later []string `json:"later,omitempty"`
	// Turn is the node's place among those that wait with Later modules, from 1. Its timer goes by that.
	Turn int `json:"turn,omitempty"`
	// Spare are modules to leave as the release has them, because their earlier version no longer starts elsewhere.
	Spare []string `json:"spare,omitempty"`
}

// Keep ends a release, or brings the node's copy of the state up to date.
type Keep struct {
	Copy journal.Copy `json:"copy"`
	// Images and Blobs are what the kept releases need. The node drops all else that it doesn't use.
	Images []digest.Digest `json:"images,omitempty"`
	Blobs  []digest.Digest `json:"blobs,omitempty"`
}

// Reply is an event, an error, or the answer to a request.
type Reply struct {
	Event   *Event               `json:"event,omitempty"`
	Error   string               `json:"error,omitempty"`
	Kind    fault.Kind           `json:"kind,omitempty"`
	Hello   *Hello               `json:"hello,omitempty"`
	Keys    *resource.PublicKeys `json:"keys,omitempty"`
	Report  *Report              `json:"report,omitempty"`
	Missing []v1.Descriptor      `json:"missing,omitempty"`
	Copy    *journal.Copy        `json:"copy,omitempty"`
	Quote   *resource.Quote      `json:"quote,omitempty"`
	// Output comes before the answer to Exec, which is ExitStatus.
	Output     *Output     `json:"output,omitempty"`
	ExitStatus *int        `json:"exit_status,omitempty"`
	Restarted  []Restarted `json:"restarted,omitempty"`
	// Batch answers a Move that reads.
	Batch []byte    `json:"batch,omitempty"`
	Data  DataReply `json:"data,omitzero"`
	// JobRun answers RunJob.
	JobRun *resource.JobRun `json:"job_run,omitempty"`
	// Resealed answers Reseal.
	Resealed string `json:"resealed,omitempty"`
	// Files has an answer for each text of OpenFiles, which is empty if the node can't open that.
	Files [][]byte `json:"files,omitempty"`
	// Reversion is set once a Revert has ended, rather than stopped before a module.
	Reversion *resource.Reversion `json:"reversion,omitempty"`
	// NodeState comes with each answer after which Outfit may hang up.
	NodeState *NodeState `json:"standing,omitempty"`
}

// Restarted is a container or service that a Restart has started afresh.
type Restarted struct {
	ID   string `json:"id"`
	Type string `json:"type"`
	// Interrupted means that it was serving, and was stopped first.
	Interrupted bool `json:"interrupted"`
}

// Hello says who the node is.
type Hello struct {
	Protocol     int    `json:"protocol"`
	Architecture string `json:"architecture"`
	// Identity is the same for two ways to reach one machine.
	Identity string `json:"identity"`
	// Project and Node are who last applied it, and Empty means that it has no resources.
	Project string `json:"project,omitempty"`
	Node    string `json:"node,omitempty"`
	Empty   bool   `json:"empty,omitempty"`
	// Keys is set if the node has made any, and HoldsSecrets if one of its resources does that.
	Keys         resource.PublicKeys `json:"keys,omitzero"`
	HoldsSecrets bool                `json:"holds_secrets,omitempty"`
	// NoTimer says why the node can't revert by itself.
	NoTimer string `json:"no_timer,omitempty"`
	NodeState
}

// NodeState is where the node's ledger is.
type NodeState struct {
	Revision digest.Digest    `json:"revision"`
	Release  resource.Release `json:"release,omitzero"`
	// Reverted is the last release that it took back, until another is applied.
	Reverted *resource.Reversion `json:"reverted,omitempty"`
	// Held are the images of its resources and of its kept releases.
	Held []resource.Image `json:"held,omitempty"`
	// Copy is the fingerprint of its copy of the state.
	Copy digest.Digest `json:"copy,omitempty"`
	// Untidy means that it has something left from a release that didn't end with Keep, or from an agent that was killed.
	// It also means that it lacks the unit which puts files back on a tmpfs.
	Untidy bool `json:"untidy,omitempty"`
	// Once has the last attempt at each of its `once` steps, by their ids.
	Once map[string]resource.OnceRecord `json:"once,omitempty"`
}

// Report is the answer to Inspect, Status and Health.
type Report struct {
	plan.Snapshot
	AppliedAt time.Time `json:"applied_at,omitzero"`
	// Lost are, for Inspect, the declaration's images and large files that the node doesn't have whole.
	Lost []digest.Digest `json:"lost,omitempty"`
	// Failing says, for Status and Health, why a resource's check doesn't pass.
	Failing map[resource.Key]string `json:"failing,omitempty"`
	// LostRules says, for Inspect and Status, that the engine's own firewall rules are gone while containers need them.
	LostRules string `json:"lost_rules,omitempty"`
	// Jobs are set for Status and Jobs.
	Jobs []Job `json:"jobs,omitempty"`
	// BackedUp has, for Status and Volumes, the sources of the volumes that a backup's job covers, by the job's module.
	BackedUp map[string][]string `json:"backed_up,omitempty"`
	// Unmanaged are, for Status, the running containers that Outfit didn't make.
	Unmanaged []Unmanaged `json:"unmanaged,omitempty"`
	// Volumes says where the node's data is.
	Volumes volume.Inventory `json:"volumes,omitzero"`
	// FullDisks has, for Status, a sentence for each of the node's disks that is full.
	FullDisks []string `json:"full_disks,omitempty"`
	// Notes are what the node can't do as other nodes would.
	Notes []string `json:"notes,omitempty"`
}

// Unmanaged is a container that never went through the gate.
type Unmanaged struct {
	Name  string `json:"name"`
	Image string `json:"image"`
}

// Event is progress, or a line of a log.
type Event struct {
	// Done is how many steps have finished.
	Done int `json:"done"`
	// Starting is the id of the step that comes now.
	Starting string `json:"starting,omitempty"`
	Note     string `json:"note,omitempty"`
	Warning  string `json:"warning,omitempty"`
	Log      *Line  `json:"log,omitempty"`
	// Failed comes before an Apply's error. It is the step's resource, or a workload that the step waited for or that has exited.
	Failed resource.Key `json:"failed,omitempty"`
	// PassedOver is the failure of a command that a rollback goes on past.
	PassedOver string `json:"passed_over,omitempty"`
}
