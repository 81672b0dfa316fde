package volume

// Mark says why no container may start on a volume. The ledger has it before what it announces begins.
type Mark struct {
	Reason Reason `json:"reason"`
	// Inode is that of the marked folder, so that another which is put in its place has no mark.
	Inode uint64 `json:"inode,omitempty"`
}

// Reason is the kind of a Mark.
type Reason string

// The reasons.
const (
	// Removing is a volume whose removal has begun, so some of its files may be gone.
	Removing Reason = "removing"
)

// String continues a sentence about the volume.
func (m Mark) String() string { return "was being removed, so some of its files may be gone" }

// IsPartial reports whether the volume may lack files, and so is of no use to anyone.
func (m Mark) IsPartial() bool { return m.Reason == Removing }
