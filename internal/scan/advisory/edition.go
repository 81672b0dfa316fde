package advisory

import (
	"context"
	"fmt"
	"maps"
	"os"
	"strings"
	"time"
)

// Edition is for a program that stays. It has local sources looked at again, and feeds asked for that have never
// been had. What it returns changes whenever the records at hand do.
func (l *Library) Edition(ctx context.Context) string {
	statuses, err := l.Status(ctx)
	for i, s := range statuses {
		if statuses[i].Changed = false; strings.Contains(s.Source, "://") {
			statuses[i].Checked = time.Time{}
		}
		statuses[i].Checked, statuses[i].Date = statuses[i].Checked.UTC(), s.Date.UTC()
	}
	if l.takeTurn(ctx) == nil {
		maps.DeleteFunc(l.failures, func(name string, _ failure) bool {
			_, err := os.Stat(l.path(source{name: name}, indexSuffix))
			return err != nil
		})
		l.endTurn()
	}
	l.Recheck()
	return fmt.Sprint(statuses, err)
}
