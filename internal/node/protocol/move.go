package protocol

import (
	"context"

	"github.com/outfit/outfit/internal/node/volume"
)

// Move is one step in carrying a volume between two nodes, by way of Outfit. It needs the lock.
type Move struct {
	Step MoveStep `json:"step"`
	// Source is the volume on this node, and File means that it is a single file.
	Source string `json:"source,omitempty"`
	File   bool   `json:"file,omitempty"`
	// Sources are those to Accept.
	Sources []string `json:"sources,omitempty"`
	// Module is the one to Halt.
	Module string `json:"module,omitempty"`
	// Probe names the folder of PutProbe.
	Probe string `json:"probe,omitempty"`
	// Other is the volume on the other node.
	Other volume.Place `json:"other,omitzero"`
	Batch []byte       `json:"batch,omitempty"`
}

// MoveStep is what a Move does.
type MoveStep string

// The steps, in their order.
const (
	// PutProbe makes the new volume, with an empty folder in it. SeekProbe fails if the old volume has that too, as on a share.
	PutProbe  MoveStep = "put-probe"
	SeekProbe MoveStep = "seek-probe"
	// Expect marks the new volume as incoming, and empties it.
	Expect MoveStep = "expect"
	// ReadLive returns the next batch of a pass while the module runs, and none at the pass's end. WriteBatch applies one.
	ReadLive   MoveStep = "read-live"
	WriteBatch MoveStep = "write"
	// Halt opens the release and removes the module's containers, so a revert brings them back. It comes after Prepare.
	Halt MoveStep = "halt"
	// ReadFinal is ReadLive for the last pass. It fails if anything else could write the volume.
	ReadFinal MoveStep = "read-final"
	// Flush returns once the copy is on disk.
	Flush MoveStep = "flush"
	// Supersede marks the old volume. From then on no revert starts the module there.
	Supersede MoveStep = "supersede"
	// Accept takes some volumes' marks away.
	Accept MoveStep = "accept"
	// Disown marks a copy as incoming again, and keeps its files.
	Disown MoveStep = "disown"
)

// Move returns a batch for the steps that read one.
func (c *Client) Move(ctx context.Context, move Move, onEvent func(Event)) ([]byte, error) {
	reply, err := c.call(ctx, Request{Move: &move}, onEvent)
	return reply.Batch, err
}
