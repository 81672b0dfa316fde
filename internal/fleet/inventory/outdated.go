package inventory

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/gate/pin"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// expectation is what the project asks of its nodes, as far as that is known without fetching an image.
type expectation struct {
	state state.State
	order state.Order
	// wiring is nil if the project's modules couldn't be loaded.
	wiring *render.Fleet
	// digests are the lock's. A composed image has the one that the last apply gave it.
	digests map[string]digest.Digest
	// last is the latest apply that no rollback has undone.
	last state.Release
	// withdrawn are the digests that a release brought, and that no node has since it failed or was undone.
	withdrawn map[digest.Digest]bool
	// rebuilt says how each image's local sources compare with the lock.
	rebuilt map[string]pin.Drift
}

func expectationOf(p *project.Project) expectation {
	s := p.State
	e := expectation{state: s, order: s.Order(), last: s.LastInEffect(), digests: map[string]digest.Digest{}, withdrawn: map[digest.Digest]bool{}}
	if p.Uses != nil {
		e.wiring = p.Wiring(new(yamldoc.Faults)) // loading has reported those
	}
	for _, name := range e.last.Nodes {
		if current := s.Current(name); current.Release == e.last.ID {
			for _, image := range s.Setups[current.Setup].Images() {
				e.digests[image.Name] = image.Digest
			}
		}
	}
	lock, _ := p.ReadLock() // loading has reported its faults
	maps.Copy(e.digests, p.LockedDigests(lock))
	for _, release := range s.Releases {
		for _, image := range release.Images {
			e.withdrawn[image.To] = true
		}
	}
	for _, setup := range s.Setups { // format 1 has only these
		for _, image := range setup.Images() {
			e.withdrawn[image.Digest] = true
		}
	}
	for name := range s.Nodes {
		for _, image := range s.Setups[s.Current(name).Setup].Images() {
			delete(e.withdrawn, image.Digest)
		}
	}
	return e
}

// compareWithProject finds a node outdated if an apply of other nodes left it behind, or if the lock has moved on from
// an image that it runs. It only notes an edit that nothing has applied yet, and what a revert or a rollback took back.
func (s *NodeStatus) compareWithProject(e expectation, has []resource.Resource) {
	latest := e.state.Nodes[s.Name].Latest()
	rolledBack := e.state.Releases[latest.Release].IsRollback()
	notes := len(s.Notes)
	outdated := false
	for _, image := range s.Images {
		if wanted := (resource.Image{Name: image.Name, Digest: e.digests[image.Name]}); wanted.Digest != "" && wanted != image {
			s.Notes = append(s.Notes, fmt.Sprintf("it runs %s, and the project has %s", image.Short(), wanted.Short()))
			outdated = outdated || !rolledBack && !e.withdrawn[wanted.Digest]
		}
		if e.rebuilt[image.Name].Changed {
			s.Notes = append(s.Notes, fmt.Sprintf("the source of %s has changed since it was locked; `outfit plan %s` shows how", image.Name, s.Name))
		}
	}
	differs := len(s.Notes) > notes
	for _, image := range s.Images {
		if err := e.rebuilt[image.Name].Err; err != nil {
			s.Notes = append(s.Notes, fmt.Sprintf("the source of %s can't be compared with the lock: %v", image.Name, err))
		}
	}
	if modules := e.differingModules(s.Name, has); len(modules) > 0 {
		s.Notes = append(s.Notes, fmt.Sprintf("it differs from the project in %s; `outfit plan %s` shows how", text.Some(modules), s.Name))
		differs = true
	}
	since := state.NodeRelease{Release: e.last.ID, Number: e.last.Number}
	if e.order.Compare(latest, since) < 0 && (differs || e.wiring == nil) {
		switch {
		case slices.Contains(e.last.Behind, s.Name):
			s.Notes = append(s.Notes, fmt.Sprintf("release %d was only for %s, and left it behind the project", e.last.Number, text.Some(e.last.Nodes)))
			outdated = true
		case slices.Contains(e.last.Nodes, s.Name) && e.last.Outcome == state.Stopped:
			s.Notes = append(s.Notes, fmt.Sprintf("release %d stopped, and only other nodes have it", e.last.Number))
			outdated = true
		}
	}
	if outdated {
		s.State = worse(s.State, Outdated)
	}
}

// differingModules returns those that an apply would change on a node, other than in their images' digests.
func (e expectation) differingModules(name spec.Name, has []resource.Resource) []string {
	if e.wiring == nil {
		return nil
	}
	present := outlines(has)
	wanted := outlines(e.wiring.Node(name, new(yamldoc.Faults)).Resources)
	all := maps.Clone(present)
	maps.Copy(all, wanted)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(module string) bool { return present[module] == wanted[module] })
}

// outlines returns that of each module's resources.
func outlines(resources []resource.Resource) map[string]string {
	byModule := map[string][]resource.Resource{}
	for _, r := range resources {
		byModule[r.Module()] = append(byModule[r.Module()], r)
	}
	outlines := map[string]string{}
	for module, own := range byModule {
		slices.SortFunc(own, func(a, b resource.Resource) int { return cmp.Compare(a.ID, b.ID) })
		outlines[module] = render.Rendered{Declaration: resource.Declaration{Resources: own}}.Outline()
	}
	return outlines
}

// deletedStatuses contacts no machine, since one that has left the project may be gone.
func deletedStatuses(p *project.Project) (statuses []NodeStatus) {
	for _, deleted := range p.DeletedNodes() {
		statuses = append(statuses, NodeStatus{
			Name:      deleted.Name,
			State:     Deleted,
			Resources: []ResourceStatus{},
			Images:    []resource.Image{},
			Notes:     []string{deleted.String()},
		})
	}
	return statuses
}
