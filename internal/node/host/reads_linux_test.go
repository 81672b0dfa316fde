package host

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestAWatchNoticesAReadButNoWrite(t *testing.T) {
	path := filepath.Join(t.TempDir(), "hosts")
	imagetest.Check(OverwriteText(path, "one", sharedMode))
	watch := imagetest.Must(WatchReads([]string{path}))
	defer watch.Close()
	imagetest.Check(OverwriteText(path, "two", sharedMode))
	if !watch.Unread() {
		t.Error("a write counts as a read")
	}
	imagetest.Must(os.ReadFile(path))
	for range 2 {
		if watch.Unread() {
			t.Error("a read doesn't count")
		}
	}
}
