package protocol

import (
	"context"

	"github.com/outfit/outfit/internal/node/volume"
)

// RemoveVolumes deletes some of the engine's volumes, unless anything uses one of them. An event follows each.
type RemoveVolumes struct {
	Sources []string `json:"sources"`
	// OnlyCheck deletes nothing, and needs no lock.
	OnlyCheck bool `json:"only_check,omitempty"`
}

// Volumes returns where the node's data is.
func (c *Client) Volumes(ctx context.Context) (volume.Inventory, error) {
	report, err := c.report(ctx, Request{Volumes: true})
	return report.Volumes, err
}

// RemoveVolumes returns how many it got through, even with an error.
func (c *Client) RemoveVolumes(ctx context.Context, request RemoveVolumes) (removed int, _ error) {
	_, err := c.call(ctx, Request{RemoveVolumes: &request}, func(event Event) { removed += event.Done })
	return removed, err
}
