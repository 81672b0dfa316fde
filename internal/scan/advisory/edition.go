package advisory

import (
	"context"
	"fmt"
	"maps"
	"os"
	"strings"
	"time"
)

// Edition returns a text that changes whenever the records on disk do, so that a long-running program knows when
// to judge again. It checks local sources, and lets a feed that has never been fetched be tried again.
func (l *Library) Edition(ctx context.Context) string {
	statuses, err := l.Status(ctx)
	for i, s := range statuses {
		statuses[i].Changed = false
		if strings.Contains(s.Source, "://") {
			statuses[i].Checked = time.Time{}
		}
		statuses[i].Checked = statuses[i].Checked.UTC()
		statuses[i].Date = s.Date.UTC()
	}
	if l.lock(ctx) == nil {
		maps.DeleteFunc(l.failures, func(name string, _ failure) bool {
			_, err := os.Stat(l.path(source{name: name}, indexSuffix))
			return err != nil
		})
		l.unlock()
	}
	l.Recheck()
	return fmt.Sprint(statuses, err)
}
