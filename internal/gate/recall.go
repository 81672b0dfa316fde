package gate

import (
	"context"

	"github.com/outfit/outfit/internal/node/resource"
)

// Recall is Review for a rollback whose nodes have lost images. AdmittedFor can then hand out those that
// are in the mirror. It promotes nothing.
func (g *Gate) Recall(ctx context.Context, lost []resource.Image, nodes NodePlatforms) ([]Result, error) {
	results, err := g.Review(ctx, lost, nodes)
	for i, r := range results {
		subject := r.subject
		if subject.image.InMirror() {
			subject.err = nil // a scan that failed leaves the blobs as they are
			results[i].mirrored = &mirrored{gate: g, subject: subject}
		}
	}
	return results, err
}
