package fleet

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/decl"
	"github.com/outfit/outfit/internal/document"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/lock"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/spec"
)

// Presence is how an image is on a node.
type Presence string

// The presences.
const (
	// Running is in the node's last release, and Unconfirmed in one that it may have.
	Running     Presence = "running"
	Unconfirmed Presence = "unconfirmed"
	// Kept is there for a rollback.
	Kept Presence = "kept"
	// Planned is what the next apply would bring.
	Planned Presence = "planned"
)

// Place is a module on a node that has an image.
type Place struct {
	spec.Instance
	Presence Presence `json:"presence"`
	Release  int      `json:"release,omitempty"`
}

// Sighting is an image, today's verdict on it, and where it is.
type Sighting struct {
	gate.Result
	// Declared means that it is the digest that the project has under its name.
	Declared bool
	Places   []Place
}

// Sight judges the images of the kept releases and of the project, as far as they are wanted. It goes
// by the state, and contacts no node. A composed image is asked about before it has a digest.
func (f *Fleet) Sight(ctx context.Context, wanted func(decl.Image) bool) ([]Sighting, error) {
	places := f.placesInState()
	maps.DeleteFunc(places, func(i decl.Image, _ []Place) bool { return !wanted(i) })
	pins, err := f.Gate.Pin(ctx, lock.Update{})
	if err != nil {
		return nil, err
	}
	declared, err := f.Gate.Judge(ctx, pins, slices.DeleteFunc(f.Project.Images(), func(i project.Image) bool {
		return !wanted(decl.Image{Name: i.Name, Digest: pins.Lock.Images[i.Origin].Digest})
	}))
	if err != nil {
		return nil, err
	}
	var sightings []Sighting
	users := f.plannedUsers()
	for _, result := range declared {
		key := decl.Image{Name: result.Name, Digest: result.Digest}
		sightings = append(sightings, Sighting{result, true, withPlanned(places[key], users[result.Name])})
		delete(places, key)
	}
	earlier := sortedImages(slices.Collect(maps.Keys(places)))
	results, err := f.Gate.Review(ctx, earlier)
	for i, result := range results {
		sightings = append(sightings, Sighting{result, false, places[earlier[i]]})
	}
	slices.SortStableFunc(sightings, func(a, b Sighting) int { return cmp.Compare(a.Name, b.Name) })
	return sightings, err
}

// placesInState has each module once for an image, by its latest release with it.
func (f *Fleet) placesInState() map[decl.Image][]Place {
	s, places := f.Project.State, map[decl.Image][]Place{}
	for _, node := range slices.Sorted(maps.Keys(s.Nodes)) {
		seen, possible := map[[2]string]int{}, s.Nodes[node].Possible()
		for _, turn := range slices.Backward(s.Nodes[node].History) {
			presence := Kept
			if turn == s.Nodes[node].Confirmed() && !turn.Partial {
				presence = Running
			} else if slices.Contains(possible, turn) {
				presence = Unconfirmed
			}
			instances := s.Setups[turn.Setup].Instances
			for _, module := range slices.Sorted(maps.Keys(instances)) {
				for _, used := range instances[module].Images {
					place, key := Place{spec.Instance{Node: node, Module: module}, presence, turn.Number}, [2]string{string(module), used.String()}
					if at, listed := seen[key]; !listed {
						seen[key], places[used] = len(places[used]), append(places[used], place)
					} else if presence == Running {
						places[used][at] = place
					}
				}
			}
		}
	}
	return places
}

// plannedUsers returns the modules that would use each image, by its name.
func (f *Fleet) plannedUsers() map[string][]spec.Instance {
	quiet, users := new(document.Faults), map[string][]spec.Instance{} // loading has reported those
	wiring := f.Project.Wiring(quiet)
	for _, node := range slices.Sorted(maps.Keys(f.Project.Spec.Nodes)) {
		for _, r := range wiring.Node(node, quiet).Resources {
			if used, uses := r.Image(); uses {
				users[used.Name] = append(users[used.Name], spec.Instance{Node: node, Module: spec.Name(r.Module())})
			}
		}
	}
	return users
}

func withPlanned(places []Place, users []spec.Instance) []Place {
	running := map[spec.Instance]bool{}
	for _, place := range places {
		running[place.Instance] = place.Presence == Running
	}
	for _, user := range slices.Compact(users) {
		if !running[user] {
			places = append(places, Place{Instance: user, Presence: Planned})
		}
	}
	return places
}

// ImageNames returns those of the project and of its kept releases.
func (f *Fleet) ImageNames() (names []string) {
	for _, i := range f.Project.Images() {
		names = append(names, i.Name)
	}
	for used := range f.placesInState() {
		names = append(names, used.Name)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func sortedImages(images []decl.Image) []decl.Image {
	return slices.Compact(slices.SortedFunc(slices.Values(images), func(a, b decl.Image) int { return strings.Compare(a.String(), b.String()) }))
}
