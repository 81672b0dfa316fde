package agent

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/volume"
)

// formerWriters returns the ids of the resources that still write a volume which r takes over. Their own
// steps come later, and take it from them. It must be called before the journal has r's new definition.
func (w *work) formerWriters(r resource.Resource) []string {
	if len(r.Volumes()) == 0 {
		return nil
	}
	present := w.Record.Resources()
	if entry := w.Record.Entries[r.Key()]; entry != nil && entry.Pending { // it may never have started
		present = slices.DeleteFunc(present, func(other resource.Resource) bool { return other.Key() == r.Key() })
	}
	var ids []string
	for _, handover := range volume.Handovers(w.volumesOf(present), w.volumesOf(w.Declaration.Resources)) {
		if handover.To.Resource == r.ID && !slices.Contains(ids, handover.From.Resource) {
			ids = append(ids, handover.From.Resource)
		}
	}
	return ids
}

// stopFormerWriters takes what formerWriters returned for the resource with an id.
func stopFormerWriters(ctx context.Context, writer machine.Writer, id string, former []string) error {
	for _, other := range former {
		names, err := writer.ContainersOf(ctx, other)
		if err != nil {
			return err
		}
		if len(names) > 0 {
			writer.Notef("stopping %s, whose data goes to %s", other, id)
		}
		for _, name := range names {
			if err := writer.StopContainer(ctx, name); err != nil {
				return err
			}
		}
	}
	return nil
}

// withHandovers returns a failed release's modules, each with those whose volumes it has taken over among its
// prerequisites. If it stays, bringing one of those back would start a second server on the same data.
func (n *node) withHandovers(modules map[string]resource.Module, before []resource.Resource) map[string]resource.Module {
	modules = maps.Clone(modules)
	for _, handover := range volume.Handovers(n.volumesOf(before), n.volumesOf(n.Record.Resources())) {
		if taker, known := modules[handover.To.Module()]; known {
			taker.Prerequisites = append(slices.Clip(taker.Prerequisites), handover.From.Module())
			modules[handover.To.Module()] = taker
		}
	}
	return modules
}

// refuseTakenData keeps a revert from starting a container that the release stopped, if a module that stays has its volume.
func (w *work) refuseTakenData(r resource.Resource) error {
	if entry := w.Record.Entries[r.Key()]; entry == nil || entry.DisplacedBy != w.Record.Current().ID {
		return nil
	}
	staying := slices.DeleteFunc(w.Record.Resources(), func(other resource.Resource) bool {
		return other.Module() == r.Module() || !slices.Contains(w.kept, other.Module())
	})
	if taken := volume.Handovers(w.volumesOf([]resource.Resource{r}), w.volumesOf(staying)); len(taken) > 0 {
		return fmt.Errorf("it stays stopped, because %s has taken its data over", taken[0].To.Resource)
	}
	return nil
}
