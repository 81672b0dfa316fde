package agent

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/secret/seal"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// enrol gives the node keys, and returns the one that its secrets are sealed to.
func (s site) enrol(afresh bool) string {
	n := s.connect(s.root)
	defer n.close()
	imagetest.Must(n.hello())
	imagetest.Check(n.openLedger(context.Background(), "enrol"))
	return imagetest.Must(n.enrol(protocol.Enrol{Afresh: afresh})).Age
}

// shop is a secret, and a container that mounts its folder.
func (s site) shop(key, password string) []resource.Resource {
	secret := resource.Secret{Name: "password", Sealed: imagetest.Must(seal.ToNodes(password, key))}
	file := &resource.File{Path: "/etc/shop/password", Content: secret.Placeholder(), Mode: 0o600, Secrets: []resource.Secret{secret}}
	app := s.container("m.app", serves)
	app.Body.(*resource.Container).Volumes = []resource.Volume{{Source: "/etc/shop", Target: "/run/shop", Options: "ro"}}
	return []resource.Resource{{ID: "m.password", Body: file}, app}
}

func TestARotationThatIsKilledAtAnyPointStillOwesItsRestart(t *testing.T) {
	t.Parallel()
	restartsApp := func(step plan.Step) bool { return step.ID == "m.app" && step.Restart }
	for checkpoint, restarted := 1, false; !restarted; checkpoint++ {
		s := newSite(t)
		key := s.enrol(false)
		s.apply(s.shop(key, "the-old-one")...)
		rotated := s.with(s.shop(key, "the-new-one")...)
		n, forward, _ := rotated.stage(t, s.root)
		n.emit = func(event protocol.Event) { restarted = restarted || event.Starting == "m.app" }
		if killedAt(t, n, checkpoint, forward[:2]...) && !restarted {
			t.Fatal("the rotation restarted nothing")
		}
		if _, begin := rotated.plan(t.Context(), s.connect(s.root)); !restarted && !slices.ContainsFunc(begin.Steps, restartsApp) {
			t.Fatalf("killed at %d, the next apply only has %+v", checkpoint, begin.Steps)
		}
	}
}

func TestFormerSecretsStayRedactedThroughNewKeys(t *testing.T) {
	s := newSite(t)
	key := s.enrol(false)
	s.apply(s.shop(key, "TOKEN=the-first")...)
	s.apply(s.shop(key, "the-second")...)
	s.apply(s.shop(s.enrol(true), "the-third")...)
	s.apply()
	n := s.connect(s.root)
	imagetest.Must(n.hello())
	if got := n.secrets.redact("the-first the-second the-third the-rest"); got != "[secret] [secret] [secret] the-rest" {
		t.Errorf("got %q", got)
	}
	if stored := imagetest.Must(os.ReadFile(filepath.Join(n.Folder, rememberedFile))); strings.Contains(string(stored), "the-") {
		t.Errorf("they are stored in the clear: %s", stored)
	}
}

func TestAPrivateFileWithNoRoleIsRedactedByItsMode(t *testing.T) {
	s := newSite(t)
	s.apply(resource.Resource{ID: "m.conf", Body: &resource.File{Path: "/conf", Content: "password = hunter2\n", Mode: 0o600}})
	n := s.connect(s.root)
	imagetest.Must(n.hello())
	if got := n.secrets.redact("wrong password hunter2"); got != "wrong password [secret]" {
		t.Errorf("got %q", got)
	}
}

func TestASeedIsNotReplacedWhileItsProgramCanWriteIt(t *testing.T) {
	s := newSite(t)
	key := s.enrol(false)
	shop := func(password string) []resource.Resource {
		resources := s.shop(key, password)
		resources[0].Body.(*resource.File).Seed = true
		resources[1].Body.(*resource.Container).Volumes[0].Options = ""
		reload := resource.Resource{ID: "m.reload", Body: &resource.Run{Command: []string{"true"}}, RestartOn: []string{"m.password"}}
		return append(resources, reload)
	}
	s.apply(shop("the-old-and-long-one")...)
	file := filepath.Join(s.root, "etc/shop/password")
	held := imagetest.Must(os.OpenFile(file, os.O_WRONLY|os.O_APPEND, 0))
	defer held.Close()
	s.engine.Before = func(verb, _ string) error {
		if verb == "stop" { // the program's last words
			s.engine.Before = nil
			imagetest.Must(held.WriteString("\nrow"))
		}
		return nil
	}
	s.apply(shop("the-new-and-long-one")...)
	if got := string(imagetest.Must(os.ReadFile(file))); got != "the-new-and-long-one\nrow" {
		t.Errorf("the seed holds %q", got)
	}
	if running := imagetest.Must(s.engine.Running(t.Context())); len(running) != 1 {
		t.Errorf("running: %v", running)
	}
}
