package project

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func stateWith(nodes ...spec.Name) state.State {
	s := state.State{}.Clone()
	for _, name := range nodes {
		s.Nodes[name] = state.Node{Architecture: "amd64"}
	}
	return s
}

func wantNodeFiles(t *testing.T, p *Project, want ...string) {
	t.Helper()
	got := imagetest.Must(fs.Glob(os.DirFS(filepath.Join(p.StatePath, "nodes")), "*"))
	if !slices.Equal(got, want) {
		t.Errorf("the state has %q, want %q", got, want)
	}
}

func TestWritingTheStateTouchesOnlyWhatChanged(t *testing.T) {
	p := imagetest.Must(WithState(folderWith(t, "")))
	imagetest.Check(p.WriteState(stateWith("a", "b")))
	kept := filepath.Join(p.StatePath, "nodes", "a.json")
	before := imagetest.Must(os.Stat(kept))
	imagetest.WriteFile(filepath.Join(p.StatePath, "nodes", ".outfit-tmp-killed"), nil)

	imagetest.Check(p.WriteState(stateWith("a", "c")))
	wantNodeFiles(t, p, "a.json", "c.json")
	if !os.SameFile(before, imagetest.Must(os.Stat(kept))) {
		t.Error("an unchanged file was replaced")
	}
	if imagetest.Must(WithState(p.Folder)).State.Fingerprint() != p.State.Fingerprint() {
		t.Error("the state doesn't read back as it was written")
	}
}

func TestAStateThatChangedSinceItWasReadIsNotOverwritten(t *testing.T) {
	first := imagetest.Must(WithState(folderWith(t, "")))
	second := imagetest.Must(WithState(first.Folder))
	imagetest.Check(first.WriteState(stateWith("a")))
	wantError(t, second.WriteState(stateWith("b")), "something else has changed")
	wantNodeFiles(t, first, "a.json")
}

func TestAnApplyKeepsOtherWritersOut(t *testing.T) {
	applying := imagetest.Must(WithState(folderWith(t, "")))
	other := imagetest.Must(WithState(applying.Folder))
	lock := imagetest.Must(applying.Hold())
	_, err := other.Hold()
	wantError(t, err, "another apply is running")
	wantError(t, other.WriteState(stateWith("b")), "another apply is running")
	imagetest.Check(applying.WriteState(stateWith("a")))

	imagetest.Check(lock.Close())
	imagetest.Check(imagetest.Must(WithState(applying.Folder)).WriteState(stateWith("b")))
	wantNodeFiles(t, applying, "b.json")
}

func TestADamagedFileIsRefusedUntilItIsSalvagedAndBackedUp(t *testing.T) {
	p := imagetest.Must(WithState(folderWith(t, "")))
	imagetest.Check(p.WriteState(stateWith("a", "b")))
	imagetest.WriteFile(filepath.Join(p.StatePath, "nodes", "b.json"), []byte("{torn"))
	_, err := WithState(p.Folder)
	wantError(t, err, "the file is damaged")

	p = imagetest.Must(Salvaged(p.Folder))
	backup := imagetest.Must(p.BackUpState(p.Damaged(), time.Unix(0, 0)))
	if got := imagetest.Must(os.ReadFile(filepath.Join(p.Folder, backup, "nodes", "b.json"))); string(got) != "{torn" {
		t.Errorf("the backup has %q", got)
	}
	imagetest.Check(p.WriteState(p.State))
	wantNodeFiles(t, p, "a.json")
}

func TestANewerStateIsNotSalvaged(t *testing.T) {
	folder := folderWith(t, "")
	imagetest.WriteFile(filepath.Join(folder, state.Folder, "nodes", "a.json"), []byte(`{"state": 3}`))
	_, err := Salvaged(folder)
	wantError(t, err, "upgrade Outfit")
}
