package host

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestOnlyOutfitsOwnLinesOfAHostsFileAreReplaced(t *testing.T) {
	const own, block = "10.0.0.2 new.internal\n", blockStart + "10.0.0.2 new.internal\n" + blockEnd
	for before, want := range map[string]string{
		"":                             block,
		"::1 localhost":                "::1 localhost\n" + block,
		"10.0.0.9 theirs.internal\r\n": "10.0.0.9 theirs.internal\r\n" + block,
		"a\n" + blockStart + "10.0.0.1 old.internal\n" + blockEnd + "b\n": "a\nb\n" + block,
		blockStart + "10.0.0.1 old.internal\n10.0.0.8 printer\n":          "10.0.0.8 printer\n" + block,
	} {
		folder := t.TempDir()
		target, link := filepath.Join(folder, "target"), filepath.Join(folder, "hosts")
		imagetest.Check(os.WriteFile(target, []byte(before), 0o400))
		imagetest.Check(os.Symlink(target, link))
		imagetest.Check(imagetest.Must(ReadHosts(link)).Replace(own))
		if got := string(imagetest.Must(os.ReadFile(target))); got != want || imagetest.Must(os.Stat(target)).Mode() != 0o400 {
			t.Errorf("%q became %q", before, got)
		}
	}
}
