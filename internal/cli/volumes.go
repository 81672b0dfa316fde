package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/fleet/inventory"
	"github.com/outfit/outfit/internal/fleet/rollout"
	"github.com/outfit/outfit/internal/node/volume"
	"github.com/outfit/outfit/internal/project/spec"
)

// abandonFlag is the values of --abandon-data.
type abandonFlag []string

func (f *abandonFlag) addTo(command *cobra.Command) {
	command.Flags().StringSliceVar((*[]string)(f), "abandon-data", nil,
		"go on without the data of `NODE/MODULE`, and delete none; may be repeated")
}

func (f *rolloutFlags) addDataFlags(command *cobra.Command) {
	f.abandon.addTo(command)
	command.Flags().BoolVar(&f.moveData, "move-data", false, "carry the volumes of the modules that change nodes, with a short pause")
}

func (f abandonFlag) modules() ([]spec.Instance, error) { return modulesIn("--abandon-data", f) }

func modulesIn(flag string, values []string) ([]spec.Instance, error) {
	var modules []spec.Instance
	for _, written := range values {
		var module spec.Instance
		node, name, _ := strings.Cut(written, "/")
		if module.Node.UnmarshalText([]byte(node)) != nil || module.Module.UnmarshalText([]byte(name)) != nil {
			return nil, fault.Invalid.Errorf("%s takes NODE/MODULE, not %q", flag, written)
		}
		modules = append(modules, module)
	}
	return modules, nil
}

func dataText(p rollout.Plan) string {
	var out strings.Builder
	for _, move := range p.Moves {
		fmt.Fprintf(&out, "  > move the data of %s to %s, which stops it for the last of the copy\n", move.From, move.To)
		for _, v := range move.Volumes {
			fmt.Fprintf(&out, "      %s %s (%s) to %s\n", v.Kind, v.Name, v.Size, v.To)
		}
	}
	for _, module := range p.Abandoned {
		fmt.Fprintf(&out, "  ! abandon the data of %s: it stays on the node\n", module)
	}
	for _, module := range p.Upgrades {
		fmt.Fprintf(&out, "  ! upgrade the data of %s if its new image needs that, which stops it meanwhile; the old files stay\n", module)
	}
	for _, module := range p.Backups {
		fmt.Fprintf(&out, "  + back %s up first, for the `once` steps\n", module)
	}
	if out.Len() == 0 {
		return ""
	}
	return "data:\n" + out.String()
}

func volumeChangeText(c volume.Change) string {
	switch c.Action {
	case volume.Create:
		return fmt.Sprintf("  + %s %s: new and empty (%s)\n", c.Kind, c.Name, c.Source)
	case volume.Rename:
		return fmt.Sprintf("  = %s %s: keeps the data of %s %s\n", c.Kind, c.Name, c.From, volumeDetails(c.Name, c.Source, c.Size))
	case volume.Reuse:
		return fmt.Sprintf("  = %s %s: starts on the data that is there %s\n", c.Kind, c.Name, volumeDetails(c.Name, c.Source, c.Size))
	default:
		return fmt.Sprintf("  - %s %s: no longer used, and stays %s\n", c.Kind, c.Name, volumeDetails(c.Name, c.Source, c.Size))
	}
}

func volumeDetails(name, source string, size volume.Size) string {
	if name == source {
		return fmt.Sprintf("(%s)", size)
	}
	return fmt.Sprintf("(%s, %s)", source, size)
}

func volumeStatusText(v inventory.VolumeStatus) string {
	line := fmt.Sprintf("  %s %s %s", v.Kind, v.Name, volumeDetails(v.Name, v.Source, v.Size))
	if len(v.UsedBy) == 0 {
		line += ": nothing uses it"
	} else if v.Backup.State != "" {
		line += ": " + v.Backup.String()
	}
	return line + "\n"
}
