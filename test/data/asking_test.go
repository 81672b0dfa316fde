package data

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/fleet/rollout"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/testutil/fleettest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestTheNodesThatAModuleHasLeftAreAskedAtOnce(t *testing.T) {
	s := newSite(t)
	s.Module("db", database)
	s.Declare("a=db", "b=db", "c")
	s.apply()
	s.write("a/db.server:/data/row")
	s.Declare("a", "b", "c=db")

	// Neither old node answers until both have been asked. Only they require an engine by name.
	var asked, givenUp atomic.Int32
	both := make(chan struct{})
	f := s.Open()
	f.Local.Connect = func(ctx context.Context, required string) (engine.Engine, error) {
		if required == "" {
			return s.Engine, nil
		}
		if asked.Add(1) == 2 {
			close(both)
		}
		select {
		case <-both:
		case <-ctx.Done():
			givenUp.Add(1)
		}
		return s.Engine, nil
	}
	_, err := s.run(imagetest.Must(rollout.Start(t.Context(), f, []string{"c"}, rollout.ToApply)))
	if asked.Load() != 2 || givenUp.Load() != 0 {
		t.Errorf("%d were asked, and %d given up on", asked.Load(), givenUp.Load())
	}
	fleettest.RequireError(t, err, fault.Refused, "the data of a/db is in the volume")
}
