package agent

import (
	"cmp"
	"io/fs"
	"os"

	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

// decideUpdate says how r would replace the container that the ledger has in its place. known has the
// volumes of images that the node may not have yet.
func (n *node) decideUpdate(r resource.Resource, known resource.ImageVolumes) resource.UpdateDecision {
	if !resource.Is[*resource.Container](r) {
		return resource.UpdateDecision{}
	}
	running := r
	for _, entry := range n.Record.Entries {
		if entry.Resource.Key() == r.Key() {
			running = entry.Resource
		}
	}
	return resource.DecideUpdate(running, r, n.updateFacts(known, running, r))
}

func (n *node) updateFacts(known resource.ImageVolumes, resources ...resource.Resource) resource.UpdateFacts {
	facts := resource.UpdateFacts{
		ImageVolumes:  n.imageVolumes(resources, known),
		Nft:           n.HasProgram("nft"),
		Root:          os.Geteuid() == 0,
		HasRootFolder: n.Host.Root != "",
	}
	if n.alwaysRedirects {
		facts = resource.UpdateFacts{ImageVolumes: facts.ImageVolumes, Nft: true, Root: true}
	}
	for _, r := range resources {
		for _, source := range r.Mounts() {
			if info, err := os.Stat(n.Host.Real(string(source))); err == nil && info.Mode()&fs.ModeSocket != 0 {
				facts.Sockets = append(facts.Sockets, source)
			}
		}
	}
	return facts
}

// noteUpdates decides again with the images that a plan will bring, and adds what is in the way of replicas.
func (n *node) noteUpdates(declaration resource.Declaration, observed map[resource.Key]plan.Observation) {
	for _, r := range declaration.Resources {
		container, isContainer := r.Body.(*resource.Container)
		if !isContainer {
			continue
		}
		observation := observed[r.Key()]
		observation.Update = n.decideUpdate(r, declaration.ImageVolumes)
		if container.ReplicaCount() > 1 {
			noteReplicaNeeds(container, n.updateFacts(declaration.ImageVolumes, r), &observation)
		}
		observed[r.Key()] = observation
	}
}

func noteReplicaNeeds(container *resource.Container, facts resource.UpdateFacts, observation *plan.Observation) {
	switch err := container.CheckSharedData(facts); {
	case err != nil:
		observation.Obstacle = cmp.Or(observation.Obstacle, err.Error())
	case !container.SpreadsConnections():
	case !facts.Root:
		observation.Obstacle = cmp.Or(observation.Obstacle, "only root can spread connections over its replicas; connect as root or with sudo")
	case !facts.Nft:
		observation.Lacks = "nft, from the package nftables, which spreads connections over its replicas"
	}
}
