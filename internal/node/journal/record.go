// Package journal is a node's own account of what Outfit put on it and what was there
// before. Intent is written down before each change, so a run that is killed at any
// instant leaves nothing that the next one doesn't know of.
package journal

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/node/dataswap"
	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/volume"
)

// Version is the format that this build writes. It reads format 1 too: format 2 only added keys, but an
// Outfit that ignored them would start a renamed module's containers on empty volumes.
const Version = 2

// Record is a node's stored state: its resources, its releases and its backups.
type Record struct {
	Version int `json:"ledger"`
	Change
}

// Change is a line of the journal. In it a nil value deletes its key, and a field that
// is left out stays as it was.
type Change struct {
	Project string `json:"project,omitempty"`
	Node    string `json:"node,omitempty"`
	// Engine is the one that holds the node's containers.
	Engine string `json:"engine,omitempty"`
	// AppliedAt is when an apply last finished.
	AppliedAt time.Time `json:"applied_at,omitzero"`
	// Release and Reverted are cleared by their zero values.
	Release  *Release            `json:"release,omitempty"`
	Reverted *resource.Reversion `json:"reverted,omitempty"`
	// Copy is the fingerprint of the node's copy of the state.
	Copy digest.Digest `json:"copy,omitempty"`
	// Untidy is set from the first blob of a release until what nothing needs has been dropped.
	Untidy *bool `json:"untidy,omitempty"`

	Entries map[resource.Key]*Entry  `json:"entries,omitempty"`
	Claims  map[resource.Path]*Claim `json:"claims,omitempty"`
	Images  map[digest.Digest]*Image `json:"images,omitempty"`
	// Xattrs are for a revert, and go once the release has ended.
	Xattrs map[resource.Path]*XattrsBefore `json:"xattrs,omitempty"`
	// Volumes are by their Source. One stays here when nothing uses it any more.
	Volumes map[string]*volume.Volume `json:"volumes,omitempty"`
	// Marks are by their volumes' sources.
	Marks map[string]*volume.Mark `json:"marks,omitempty"`
	// Once is by the steps' ids.
	Once map[string]*resource.OnceRecord `json:"once,omitempty"`
	// Swap is cleared by its zero value.
	Swap *Swap `json:"swap,omitempty"`
}

// Swap is a restore or an upgrade that has begun to replace a module's data. If it is cut off, the node takes it back.
type Swap struct {
	Module string `json:"module,omitempty"`
	// Workloads are stopped for it.
	Workloads []resource.Key   `json:"workloads,omitempty"`
	Places    []dataswap.Place `json:"places,omitempty"`
	// Filled means that all the present data is aside, and that the places hold none of it.
	Filled bool `json:"filled,omitempty"`
}

// Release is the one that the node has, and what it says of its modules.
type Release struct {
	resource.Release
	Modules map[string]resource.Module `json:"modules,omitempty"`
}

// Entry is a resource that the node has been given.
type Entry struct {
	Resource resource.Resource `json:"resource"`
	// Order is its place in the declaration.
	Order int `json:"order"`
	// Pending means that work on it began or fell due, and never finished.
	Pending bool `json:"pending,omitempty"`
	// Due means that it is pending, and that nothing has been done to it yet.
	Due bool `json:"due,omitempty"`
	// Restarting means that `outfit restart` is at work on it. If that is killed, the node's timer takes over.
	Restarting bool `json:"restarting,omitempty"`
	// DisplacedBy is the release in which another resource's step stopped or overwrote this one. It is then pending.
	DisplacedBy string `json:"displaced_by,omitempty"`
	// Role is what Outfit generated the resource for.
	Role resource.Role `json:"role,omitzero"`
	// Folder is how a directory was before the release that last set it.
	Folder *FolderBefore `json:"folder,omitempty"`
	// Placed is what an extract or a service wrote.
	Placed map[resource.Path]machine.Placed `json:"placed,omitempty"`
	// Former has the digests of what its earlier definitions wrote, while it is pending.
	Former map[resource.Path][]digest.Digest `json:"former,omitempty"`
	// FormerSecrets are the last that a seed had before its present ones, the latest first. Its file may still have them.
	FormerSecrets []resource.Secret `json:"former_secrets,omitempty"`
	// Unit is how a service was before Outfit managed it.
	Unit *machine.UnitBefore `json:"unit,omitempty"`
	// Loaded is the digest of a filter's table, as nft listed it once it was loaded.
	Loaded digest.Digest `json:"loaded,omitempty"`
	// Redirect is where a container's new connections go, while it is being swapped or has replicas.
	Redirect resource.Redirect `json:"redirect,omitzero"`
	// Recovered names the start of a workload that had been restarted, and that an apply then saw stay up.
	Recovered string `json:"recovered,omitempty"`
}

// FolderBefore is a folder's mode and owner before a release.
type FolderBefore struct {
	Release string        `json:"release"`
	Found   machine.Found `json:"found"`
}

// XattrsBefore are the extended attributes that a path had before a release changed or removed it.
type XattrsBefore struct {
	Release string       `json:"release"`
	Kind    machine.Kind `json:"kind"`
	Xattrs  host.Xattrs  `json:"xattrs"`
}

// Claim is a path that Outfit has changed. If Before is a file, it has a backup.
type Claim struct {
	Before machine.Found `json:"before"`
	// Xattrs are nil if Outfit 0.1.0 made the claim.
	Xattrs host.Xattrs `json:"xattrs,omitzero"`
	// Folder means that Outfit wants a folder there.
	Folder bool `json:"folder,omitempty"`
}

// Image is an image whose blobs the node keeps, by the digest that was admitted.
type Image struct {
	Name string `json:"name"`
	// Manifest is the one for this node's platform.
	Manifest v1.Descriptor `json:"manifest"`
	// Used means that a resource has been applied with it, rather than it only being staged.
	Used bool `json:"used,omitempty"`
	// Shelved means that only a kept release needs it, and that the engine no longer has it.
	Shelved bool `json:"shelved,omitempty"`
}

func newRecord() Record {
	return Record{Version, Change{
		Entries: map[resource.Key]*Entry{}, Claims: map[resource.Path]*Claim{}, Images: map[digest.Digest]*Image{},
		Xattrs:  map[resource.Path]*XattrsBefore{},
		Volumes: map[string]*volume.Volume{},
		Marks:   map[string]*volume.Mark{},
		Once:    map[string]*resource.OnceRecord{},
	}}
}

func (r *Record) apply(change Change) {
	r.Project = cmp.Or(change.Project, r.Project)
	r.Node = cmp.Or(change.Node, r.Node)
	r.Engine = cmp.Or(change.Engine, r.Engine)
	r.AppliedAt = cmp.Or(change.AppliedAt, r.AppliedAt)
	r.Release = cmp.Or(change.Release, r.Release)
	r.Reverted = cmp.Or(change.Reverted, r.Reverted)
	r.Copy = cmp.Or(change.Copy, r.Copy)
	r.Untidy = cmp.Or(change.Untidy, r.Untidy)
	if r.Reverted != nil && r.Reverted.Release.ID == "" {
		r.Reverted = nil
	}
	r.Swap = cmp.Or(change.Swap, r.Swap)
	if r.Swap != nil && r.Swap.Module == "" {
		r.Swap = nil
	}
	update(r.Entries, change.Entries)
	update(r.Claims, change.Claims)
	update(r.Images, change.Images)
	update(r.Xattrs, change.Xattrs)
	update(r.Volumes, change.Volumes)
	update(r.Marks, change.Marks)
	update(r.Once, change.Once)
}

func update[K comparable, V Entry | Claim | Image | XattrsBefore | volume.Volume | volume.Mark | resource.OnceRecord](into, changes map[K]*V) {
	for key, value := range changes {
		if value == nil {
			delete(into, key)
		} else {
			into[key] = value
		}
	}
}

// Ordered returns the entries in the order in which they were declared.
func (r *Record) Ordered() []*Entry {
	return slices.SortedFunc(maps.Values(r.Entries), func(a, b *Entry) int {
		return cmp.Or(cmp.Compare(a.Order, b.Order), cmp.Compare(a.Resource.Key(), b.Resource.Key()))
	})
}

// Applied is Ordered as a plan takes it.
func (r *Record) Applied() (applied []plan.Applied) {
	for _, entry := range r.Ordered() {
		applied = append(applied, plan.Applied{
			Resource:    entry.Resource,
			Pending:     entry.Pending,
			Due:         entry.Due,
			DisplacedBy: entry.DisplacedBy,
			Role:        roleOrInferred(entry.Role, entry.Resource),
			Adopted:     entry.Unit != nil && entry.Unit.Active,
		})
	}
	return applied
}

// Resources returns the entries' in that order.
func (r *Record) Resources() []resource.Resource { return plan.Resources(r.Applied()) }

// Current returns the node's release, or a zero one.
func (r *Record) Current() Release { return *cmp.Or(r.Release, &Release{}) }

// Revision changes whenever the record does.
func (r *Record) Revision() (digest.Digest, error) {
	data, err := json.Marshal(r)
	return digest.FromBytes(data), err
}
