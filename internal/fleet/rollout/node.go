package rollout

import (
	"errors"
	"slices"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/volume"
)

// node is one target of a rollout.
type node struct {
	connection
	// architecture is the one that its images are judged for, or "" while that is unknown.
	architecture string
	// applied are its resources, as it last reported them.
	applied []plan.Applied
	// inventory is what it last said of its data, and volumes is where the plan puts each declared one.
	inventory volume.Inventory
	volumes   volume.Assignment
	// err is its last failure.
	err error
}

// recordError keeps a node's failure, and returns it under the node's name.
func (n *node) recordError(err error) error {
	if err != nil {
		n.err = err
	}
	return fleet.NodeError(n.name, err)
}

type errorRecorder interface{ recordError(error) error }

// eachNode runs work for all nodes, and returns every failure under its node's name.
func eachNode[N errorRecorder](nodes []N, work func(N) error) error {
	return inBatches(nodes, fleet.ParallelNodes, work)
}

func inBatches[N errorRecorder](nodes []N, batch int, work func(N) error) error {
	return errors.Join(parallel.Map(nodes, batch, func(n N) error { return n.recordError(work(n)) })...)
}

// visitAll is eachNode for work that deals with its own failures.
func visitAll[N errorRecorder](nodes []N, work func(N)) {
	visitInBatches(nodes, fleet.ParallelNodes, work)
}

func visitInBatches[N errorRecorder](nodes []N, batch int, work func(N)) {
	_ = inBatches(nodes, batch, func(n N) error { // nothing below fails
		work(n)
		return nil
	})
}

func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
