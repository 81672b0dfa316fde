package spec

import (
	"fmt"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
)

// Backup is a module's `backup`, with its placeholders filled.
type Backup struct {
	Source     *yamldoc.Node     `doc:"source"`
	Dump       *Dump             `json:"dump"`
	Restore    *CopyCommand      `json:"restore"`
	Verify     *CopyCommand      `json:"verify"`
	Compatible *DataCommand      `json:"compatible"`
	Include    []DataName        `json:"include"`
	Exclude    []DataName        `json:"exclude"`
	MaxPause   resource.Duration `json:"max_pause"`
	// Off is `backup: false`.
	Off bool
}

// DataCommand runs in one of the module's containers.
type DataCommand struct {
	Container ID      `json:"container" doc:"required"`
	Command   Command `json:"command" doc:"required"`
	User      string  `json:"user"`
}

// Dump writes a module's data to its standard output.
type Dump struct {
	DataCommand
	Volumes []DataName `json:"volumes"`
}

// CopyCommand runs in a copy of a container.
type CopyCommand struct {
	DataCommand
	Offline bool `json:"offline"`
}

// DecodeBackup reads a module's `backup`, which may be nil.
func DecodeBackup(n *yamldoc.Node, faults *yamldoc.Faults) *Backup {
	b := &Backup{Source: n, MaxPause: resource.Duration(30 * time.Second)}
	if n != nil {
		yamldoc.Decode(&yamldoc.Decoder{Faults: faults}, n, b)
	}
	return b
}

// Decode reads true, false, or a map.
func (b *Backup) Decode(d *yamldoc.Decoder, n *yamldoc.Node) {
	if n.Kind != yamldoc.Text {
		yamldoc.DecodeFields(d, n, b)
		return
	}
	var on bool
	yamldoc.Decode(d, n, &on)
	b.Off = !on
}

// Validate checks that the commands go together.
func (b *Backup) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	if b.MaxPause <= 0 {
		faults.Addf(n.Where("max_pause"), "max_pause must be more than 0")
	}
	switch {
	case b.Restore != nil && b.Dump == nil:
		faults.Addf(n.Where("restore"), "this would do nothing: restore reads what a dump has written, and there is none")
	case b.Compatible != nil && b.Restore == nil:
		faults.Addf(n.Where("compatible"), "compatible needs a dump and a restore, by which the data is upgraded")
	case b.Restore != nil && b.Restore.Container != b.Dump.Container:
		faults.Addf(n.Where("restore"), "restore runs in a copy of the dump's container, %s", b.Dump.Container)
	case b.Compatible != nil && b.Compatible.Container != b.Dump.Container:
		faults.Addf(n.Where("compatible"), "compatible runs in a copy of the dump's container, %s", b.Dump.Container)
	}
}

// DataName is a volume's name, or the path of a folder or a file on the node.
type DataName string

// UnmarshalText validates either form.
func (d *DataName) UnmarshalText(text []byte) error {
	if resource.IsVolumeName(string(text)) {
		*d = DataName(text)
		return nil
	}
	var path resource.Path
	if path.UnmarshalText(text) != nil || strings.Contains(string(text), ":") {
		return fmt.Errorf("%q is neither a volume's name nor an absolute path", text)
	}
	*d = DataName(path)
	return nil
}
