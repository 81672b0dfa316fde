// Package protocol is the conversation between Outfit and its agent on a node, over
// any pair of streams.
//
// The agent opens with a Hello. Then each Request gets one Reply, after any number of
// replies that only carry an event. An apply is Begin, a Blob for each that the node
// lacks, Prepare, and an Apply for each wave. Nothing on the node changes before Apply but
// its own keys, blobs and ledger, and the engine's images.
package protocol

import (
	"time"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/decl"
	"github.com/outfit/outfit/internal/fault"
	"github.com/outfit/outfit/internal/plan"
)

// Version must be the same at both ends.
const Version = 2

// Request has exactly one field set.
type Request struct {
	// Inspect compares the node with a declaration.
	Inspect *decl.Declaration `json:"inspect,omitempty"`
	// Status compares the node with what it was last given, and runs its checks.
	Status bool `json:"status,omitempty"`
	// Enrol has the node make its keys.
	Enrol *Enrol `json:"enrol,omitempty"`
	// Begin takes the node's lock.
	Begin *Begin `json:"begin,omitempty"`
	// Blob is followed by that many bytes.
	Blob *v1.Descriptor `json:"blob,omitempty"`
	// Prepare gets the images ready, so that no step waits or fails for one.
	Prepare bool `json:"prepare,omitempty"`
	// Apply runs steps until that many are done. After the last it releases the lock.
	Apply *int `json:"apply,omitempty"`
}

// Enrol asks for a node's public keys.
type Enrol struct {
	// Afresh replaces those that it has.
	Afresh bool `json:"afresh,omitempty"`
}

// Begin is the work to come.
type Begin struct {
	Declaration decl.Declaration `json:"declaration"`
	Steps       []plan.Step      `json:"steps"`
	// Partial means that the steps leave some of the declaration for another apply.
	Partial bool `json:"partial,omitempty"`
	// Revision is that of the report that the steps were planned from.
	Revision digest.Digest `json:"revision"`
	// Manifests has this platform's manifest for each image, except those that the node holds.
	Manifests map[digest.Digest]v1.Descriptor `json:"manifests"`
	// Blobs is what the steps need and Outfit can send.
	Blobs []v1.Descriptor `json:"blobs"`
}

// Reply is an event, an error, or the answer to a request.
type Reply struct {
	Event   *Event           `json:"event,omitempty"`
	Error   string           `json:"error,omitempty"`
	Kind    fault.Kind       `json:"kind,omitempty"`
	Hello   *Hello           `json:"hello,omitempty"`
	Keys    *decl.PublicKeys `json:"keys,omitempty"`
	Report  *Report          `json:"report,omitempty"`
	Missing []v1.Descriptor  `json:"missing,omitempty"`
}

// Hello says who the node is.
type Hello struct {
	Protocol     int    `json:"protocol"`
	Architecture string `json:"architecture"`
	// Identity is the same for two ways to reach one machine.
	Identity string `json:"identity"`
	// Project and Node are whose resources the node has, if it has any.
	Project string `json:"project,omitempty"`
	Node    string `json:"node,omitempty"`
	// Held are the images that resources on the node have been applied with.
	Held []decl.Image `json:"held,omitempty"`
	// Keys is set if the node has made any, and HoldsSecrets if one of its resources does that.
	Keys         decl.PublicKeys `json:"keys,omitzero"`
	HoldsSecrets bool            `json:"holds_secrets,omitempty"`
}

// Report is the answer to Inspect and Status.
type Report struct {
	plan.Snapshot
	Revision  digest.Digest `json:"revision"`
	AppliedAt time.Time     `json:"applied_at,omitzero"`
	// Failing says, for Status, why a resource's check doesn't pass.
	Failing map[decl.Key]string `json:"failing,omitempty"`
	// Notes are what the node can't do as other nodes would.
	Notes []string `json:"notes,omitempty"`
}

// Event is progress.
type Event struct {
	// Done is how many steps have finished.
	Done    int    `json:"done"`
	Note    string `json:"note,omitempty"`
	Warning string `json:"warning,omitempty"`
}
