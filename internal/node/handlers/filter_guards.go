package handlers

import (
	"context"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

// unitGuardText has no Requires, which would also stop and restart the unit along with the filter's.
const unitGuardText = `# Written by Outfit. Only its filter keeps outsiders from this unit's ports.
[Unit]
Wants=` + string(machine.FilterUnit) + `
After=` + string(machine.FilterUnit) + `
AssertPathIsDirectory=` + string(machine.FilterLoadedPath) + "\n"

// unitText says that the filter is loaded only once all else has worked.
func (f filter) unitText() string {
	text := filterUnitText
	if len(f.MachinePorts) > 0 {
		text += "ExecStart=" + strings.Join(machine.AddressCommand("replace"), " ") + "\n"
	}
	return text + "ExecStart=mkdir -p " + string(machine.FilterLoadedPath) + "\n"
}

// unitGuards returns a drop-in for each unit that relies on the filter.
func (f filter) unitGuards() map[resource.Path]machine.Placed {
	dropIns := map[resource.Path]machine.Placed{}
	for _, unit := range f.Units {
		dropIn := machine.Placed{Kind: machine.File, Mode: unitMode, Digest: digest.FromString(unitGuardText)}
		dropIns[unit.UnitPath()+".d/outfit-filter.conf"] = dropIn
	}
	return dropIns
}

func (f filter) containerNames(node machine.Reader) []string {
	var names []string
	for _, id := range f.Containers {
		names = append(names, node.Root().ContainerName(id))
	}
	slices.Sort(names)
	return names
}

func (f filter) guardDifferences(node machine.Reader) ([]string, error) {
	guards, err := node.Guards()
	var differences []string
	if !guards.Loaded {
		differences = append(differences, "what it guards can't start, since "+string(machine.FilterLoadedPath)+" is missing")
	}
	if !slices.Equal(guards.Containers, f.containerNames(node)) || len(node.Entry(f.key).Placed) > len(f.Units) {
		differences = append(differences, "other containers or units wait for it than rely on it")
	}
	if guards.Flushable {
		differences = append(differences, "loading "+string(machine.NftablesConfig)+" would delete the table")
	}
	if len(f.MachinePorts) > 0 && !node.HasAddress(resource.MachineAddress) {
		differences = append(differences, "the machine lacks the address "+resource.MachineAddress.String())
	}
	return differences, err
}

// applyGuards never takes the machine's address away, since a container that is still to be replaced may use it.
func (f filter) applyGuards(ctx context.Context, node machine.Writer) error {
	if len(f.MachinePorts) > 0 {
		if err := node.SetMachineAddress(ctx, true); err != nil {
			return err
		}
	}
	if err := node.SetGuards(f.containerNames(node)); err != nil {
		return err
	}
	if !node.HasSystemd() {
		return nil
	}
	return node.Place(f.unitGuards())
}
