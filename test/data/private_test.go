package data

import (
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestWithoutANodeTheStateConfirmsNoGuessAtAPrivateFile(t *testing.T) {
	s := newSite(t)
	withPassword := func(password string) state.Outline {
		s.Module("app", "install: [{id: conf, type: file, path: /conf, mode: '0600', content: "+password+"}]")
		declared := s.Open().Project.Wiring(new(yamldoc.Faults)).Node("a", new(yamldoc.Faults))
		return state.Outline{Public: render.Rendered{Declaration: declared.Shown()}.Outline(), Whole: declared.Outline()}
	}
	s.Declare("a=app")
	wrong := withPassword("letmein")
	right := withPassword("hunter2")
	s.apply()
	stored := s.OpenBare(project.WithState).Project.State
	if node := stored.Nodes["a"]; wrong.Public != right.Public || !node.WasGiven(right, nil) || !node.WasGiven(wrong, nil) {
		t.Errorf("%s tells %v from %v", node.Applied, right, wrong)
	}
	for name, content := range imagetest.Must(stored.Encode()) {
		if strings.Contains(string(content), right.Whole) {
			t.Errorf("%s has the hash", name)
		}
	}
}
