package volume

import "fmt"

// Mark says why no container may start on a volume. The ledger has it before what it announces begins.
type Mark struct {
	Reason Reason `json:"reason"`
	// Other is where a superseded volume's data has gone, or where an incoming one's comes from.
	Other Place `json:"other,omitzero"`
	// Inode is that of the marked folder, so that another which is put in its place has no mark.
	Inode uint64 `json:"inode,omitempty"`
}

// Place is a volume anywhere in the fleet.
type Place struct {
	Node   string `json:"node"`
	Module string `json:"module"`
	Source string `json:"source"`
}

// Reason is the kind of a Mark.
type Reason string

// The reasons.
const (
	// Removing is a volume whose removal has begun, so some of its files may be gone.
	Removing Reason = "removing"
	// Incoming is a copy that isn't whole yet.
	Incoming Reason = "incoming"
	// Superseded is a volume whose data has moved to another node.
	Superseded Reason = "superseded"
)

// String continues a sentence about the volume.
func (m Mark) String() string {
	switch m.Reason {
	case Incoming:
		return fmt.Sprintf("is an unfinished copy of the data of %s/%s", m.Other.Node, m.Other.Module)
	case Superseded:
		return fmt.Sprintf("is superseded: its data has moved to %s/%s", m.Other.Node, m.Other.Module)
	default:
		return "was being removed, so some of its files may be gone"
	}
}

// IsPartial reports whether the volume may lack files, and so is of no use to anyone.
func (m Mark) IsPartial() bool { return m.Reason == Removing || m.Reason == Incoming }
