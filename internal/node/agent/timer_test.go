package agent

import (
	"testing"
	"time"

	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestATimerLeavesAMinuteForEachTurnBeforeItsOwn(t *testing.T) {
	const silence = 30 * time.Second
	folder := t.TempDir()
	ledger := imagetest.Must(journal.Open(folder, "test"))
	defer ledger.Close()
	for turn, want := range []time.Duration{silence, 90 * time.Second, 150 * time.Second} {
		imagetest.Check(ledger.SetFallback(journal.Fallback{Turn: turn}))
		if isSilent(folder, want-time.Second, silence) || !isSilent(folder, want, silence) {
			t.Errorf("the turn %d doesn't come after %s", turn, want)
		}
	}
}
