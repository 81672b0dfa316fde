package project

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestOnlyARepositoryWithWatchIsFollowed(t *testing.T) {
	folder := t.TempDir()
	imagetest.WriteFile(filepath.Join(folder, File), []byte(`{outfit: 1, name: p, repositories: [
 {name: a, source: {type: local, local: {path: watched, watch: true}}}, {name: b, source: {type: local, local: {path: unwatched}}}]}`))
	imagetest.WriteFile(filepath.Join(folder, "modules", "keep"), nil)
	imagetest.Check(os.Symlink("../linked", filepath.Join(folder, "modules", "app")))
	for file, want := range map[string]bool{
		"watched/a/module.yaml": true, "modules/b/files/x": true, "linked/module.yaml": true, LockFile: true,
		"unwatched/a/module.yaml": false, "watched/.git/index": false, ".outfit/lock": false,
	} {
		w := imagetest.Must(Watch(folder))
		imagetest.WriteFile(filepath.Join(folder, file), []byte("x"))
		if (w.fingerprint() != w.seen) != want {
			t.Errorf("%s is followed: %t", file, !want)
		}
	}
}
