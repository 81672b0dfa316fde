package inventory

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/report"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/lockfile"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// ImageUsage is an image, today's verdict on it, and where it is.
type ImageUsage struct {
	gate.Result
	// Declared means that it is the digest that the project has under its name.
	Declared bool
	Places   []report.Place
}

// ListImages judges the wanted images of the kept releases and of the project. It goes
// by the state, and contacts no node. A composed image has no digest yet when wanted is called.
func ListImages(ctx context.Context, f *fleet.Fleet, wanted func(resource.Image) bool) ([]ImageUsage, error) {
	places := placesInState(f)
	maps.DeleteFunc(places, func(i resource.Image, _ []report.Place) bool { return !wanted(i) })
	pins, err := f.Gate.Pinner(f.Project).Pin(ctx, lockfile.Update{})
	if err != nil {
		return nil, err
	}
	images := slices.DeleteFunc(f.Project.Images(), func(i project.Image) bool {
		return !wanted(resource.Image{Name: i.Name, Digest: pins.Lock.Images[i.Origin].Digest})
	})
	declared, err := f.Gate.Judge(ctx, pins, images, declaredPlatforms(f, places))
	if err != nil {
		return nil, err
	}
	var usages []ImageUsage
	users := plannedUsers(f)
	for _, result := range declared {
		key := resource.Image{Name: result.Name, Digest: result.Digest}
		usages = append(usages, ImageUsage{result, true, withPlanned(places[key], users[result.Name])})
		delete(places, key)
	}
	earlier := fleet.SortedImages(slices.Collect(maps.Keys(places)))
	results, err := f.Gate.Review(ctx, earlier, platformsAt(f, places))
	for i, result := range results {
		usages = append(usages, ImageUsage{result, false, places[earlier[i]]})
	}
	slices.SortStableFunc(usages, func(a, b ImageUsage) int { return cmp.Compare(a.Name, b.Name) })
	return usages, err
}

// platformsAt returns those of the nodes that have each image.
func platformsAt(f *fleet.Fleet, places map[resource.Image][]report.Place) gate.NodePlatforms {
	platforms := gate.NodePlatforms{}
	for image, at := range places {
		for _, place := range at {
			platforms.Add(image, f.Gate.ArchitectureOf(f.Project, place.Node))
		}
	}
	return platforms
}

// declaredPlatforms returns those of the nodes that would use each image, and of those that have it now.
func declaredPlatforms(f *fleet.Fleet, places map[resource.Image][]report.Place) gate.NodePlatforms {
	platforms := f.Gate.PlatformsOf(f.Project)
	maps.Copy(platforms, platformsAt(f, places))
	return platforms
}

// placesInState has each module once for an image, by its latest release with it.
func placesInState(f *fleet.Fleet) map[resource.Image][]report.Place {
	s := f.Project.State
	places := map[resource.Image][]report.Place{}
	for _, node := range slices.Sorted(maps.Keys(s.Nodes)) {
		type use struct {
			module spec.Name
			image  resource.Image
		}
		seen := map[use]int{}
		for _, turn := range slices.Backward(s.Nodes[node].History) {
			presence := presenceAt(s.Nodes[node], turn)
			instances := map[spec.Name]state.Use{resource.OwnModule: {Images: s.Setups[turn.Setup].OwnImages}}
			maps.Copy(instances, s.Setups[turn.Setup].Instances)
			for _, module := range slices.Sorted(maps.Keys(instances)) {
				for _, used := range instances[module].Images {
					place := report.Place{
						Instance: spec.Instance{Node: node, Module: module},
						Presence: presence,
						Release:  turn.Number,
					}
					key := use{module, used}
					if at, listed := seen[key]; !listed {
						seen[key] = len(places[used])
						places[used] = append(places[used], place)
					} else if presence == report.Running {
						places[used][at] = place
					}
				}
			}
		}
	}
	return places
}

func presenceAt(node state.Node, turn state.NodeRelease) report.Presence {
	switch {
	case turn.Release == node.Confirmed().Release && !turn.Partial:
		return report.Running
	case slices.ContainsFunc(node.Possible(), func(possible state.NodeRelease) bool { return possible.Release == turn.Release }):
		return report.Unconfirmed
	default:
		return report.Kept
	}
}

// plannedUsers returns the modules that would use each image, by its name.
func plannedUsers(f *fleet.Fleet) map[string][]spec.Instance {
	users := map[string][]spec.Instance{}
	quiet := new(yamldoc.Faults) // loading has reported those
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

func withPlanned(places []report.Place, users []spec.Instance) []report.Place {
	running := map[spec.Instance]bool{}
	for _, place := range places {
		running[place.Instance] = place.Presence == report.Running
	}
	for _, user := range slices.Compact(users) {
		if !running[user] {
			places = append(places, report.Place{Instance: user, Presence: report.Planned})
		}
	}
	return places
}

// ImageNames returns those of the project and of its kept releases.
func ImageNames(f *fleet.Fleet) (names []string) {
	for _, i := range f.Project.Images() {
		names = append(names, i.Name)
	}
	for used := range placesInState(f) {
		names = append(names, used.Name)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}
