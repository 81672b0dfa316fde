package gate

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/scan/external"
)

// How one call waits for Zot, before it leaves the verdict pending.
const (
	zotPolls    = 5
	zotInterval = time.Second
)

// askZot waits a little for an answer. Without one the image is pending, over any number
// of runs, until gate.scan_timeout has passed since it was first asked about.
func (g *Gate) askZot(ctx context.Context, c candidate, p platform) (policy.Assessment, error) {
	if c.image.Area == "" {
		return policy.Assessment{}, errors.New("it isn't in gate.registry, and Zot scans only its own images")
	}
	repository, err := c.session.Remote.Repository(ctx, c.image.Entry().Place)
	if err != nil {
		return policy.Assessment{}, err
	}
	zot := external.NewZot(repository, repository.Origin())
	subject := external.Image{Platform: p.Platform.String(), Manifest: p.Descriptor.Digest, Repository: repository.Path()}
	memo := c.session.Copier.Memo
	key := "pending " + p.Descriptor.Digest.String()
	since, err := time.Parse(time.RFC3339Nano, memo.Get(key))
	if err != nil {
		since = g.Now()
	}
	deadline := since.Add(time.Duration(g.config.Settings.ScanTimeout))
	for poll := 1; ; poll++ {
		a, err := g.withinTimeout(ctx, zot, subject)
		switch {
		case err == nil:
			return external.CrossCheckZot(a, p.inventory, p.Config.Config), memo.Set(key, "")
		case !errors.Is(err, external.ErrPending):
			return a, err
		}
		if err := memo.Set(key, since.Format(time.RFC3339Nano)); err != nil {
			return a, err
		}
		switch {
		case g.Now().After(deadline):
			// The error isn't wrapped, because the image is no longer pending.
			return a, fmt.Errorf("gate.scan_timeout has passed since %s: %s", since.UTC().Format(time.RFC3339), err.Error())
		case poll == zotPolls:
			return a, fmt.Errorf("%w; ask again before %s", err, deadline.UTC().Format(time.RFC3339))
		}
		if err := interrupt.Sleep(ctx, zotInterval); err != nil {
			return a, err
		}
	}
}
