package agent

import (
	"fmt"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

// copiesToSave reads the files only of the resources that go, or that were seen to differ.
func (n *node) copiesToSave(wanted []resource.Resource, observed map[resource.Key]plan.Observation) map[resource.Key][]string {
	next := map[resource.Key]resource.Resource{}
	for _, r := range wanted {
		next[r.Key()] = r
	}
	copies := map[resource.Key][]string{}
	for key := range n.Record.Entries {
		if found, stays := observed[key]; stays && len(found.Differences) == 0 {
			continue
		}
		if places := n.CopiesToSave(key, next[key]); len(places) > 0 {
			copies[key] = places
		}
	}
	return copies
}

// savedNotes tell of the copies that the node keeps, since its timer may have saved one unseen.
func (n *node) savedNotes() []string {
	folder, count := n.SavedCopies()
	if count == 0 {
		return nil
	}
	return []string{fmt.Sprintf("it has saved %s, which Outfit never deletes, in %s", text.Count(count, "changed file"), folder)}
}
