package agent

import (
	"testing"

	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestTheTimerFinishesARestartThatIsKilledAtAnyPoint(t *testing.T) {
	for point, finished := 1, false; !finished; point++ {
		s := newSite(t)
		web := s.container("m.web", serves, 8080)
		s.apply(web)
		n := s.connect(s.root)
		imagetest.Check(n.readRecord())
		imagetest.Check(n.openLedger(t.Context(), restartPurpose))
		// The agent stops dead before each line of the journal, after it, and before each change in the engine.
		s.engine.Before = func(string, string) error {
			n.Checkpoint()
			return nil
		}
		finished = killedAt(t, n, point, protocol.Request{Restart: &protocol.Target{Module: "m"}})
		s.engine.Before = nil

		timer := s.connect(s.root)
		imagetest.Check(timer.openLedger(t.Context(), "timer"))
		imagetest.Check(timer.revertUnconfirmed(t.Context()))
		timer.close()
		s.requireRunning("m.web:8080")
		s.requireSettled(web)
	}
}
