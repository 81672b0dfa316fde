// Package fleettest is for tests that open a project in this process. Its nodes are local
// folders, which the real agent serves.
package fleettest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/ssh"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/module"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/secret"
	"github.com/outfit/outfit/internal/secret/admin"
	"github.com/outfit/outfit/internal/testutil/enginetest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// Site is a project's folder, and all that Outfit has told the user there.
type Site struct {
	t      *testing.T
	Folder string
	log    strings.Builder
	// Progress writes to the log.
	Progress progress.Reporter
	// Alone opens the gate for a caller that has the cache's lock.
	Alone bool
	// Engine, if set, is the one that all nodes share. Their agents then wait only for moments.
	Engine *enginetest.Fake
	gate   *gate.Gate
}

// New returns an empty site. Its project's gate should read the folder "advisories".
func New(t *testing.T) *Site {
	s := &Site{t: t, Folder: t.TempDir()}
	s.Progress = progress.NewLines(&s.log)
	s.Advise("SAMPLE-0", "absent")
	t.Cleanup(s.Close)
	return s
}

// Path returns the absolute form of a path in the site.
func (s *Site) Path(name string) string { return filepath.Join(s.Folder, name) }

// Write makes a file and its folders.
func (s *Site) Write(name, content string) { imagetest.WriteFile(s.Path(name), []byte(content)) }

// Read returns a file's content, or "" if there is none.
func (s *Site) Read(name string) string {
	content, err := os.ReadFile(s.Path(name))
	if !errors.Is(err, fs.ErrNotExist) {
		imagetest.Check(err)
	}
	return string(content)
}

// Remove deletes a file or a folder.
func (s *Site) Remove(name string) { imagetest.Check(os.RemoveAll(s.Path(name))) }

// Declare writes outfit.yaml. Each node is local, and is written NAME or NAME=MODULE,MODULE.
func (s *Site) Declare(nodes ...string) {
	content := "outfit: 1\nname: p\ngate: {advisories: [advisories]}\nnodes:\n"
	for _, node := range nodes {
		name, modules, _ := strings.Cut(node, "=")
		content += fmt.Sprintf("  %s: {local: true, root: %[1]s, modules: [%s]}\n", name, modules)
	}
	s.Write(project.File, content)
}

// Module writes a module. body is all but its name and version.
func (s *Site) Module(name, body string) {
	s.Write("modules/"+name+"/module.yaml", fmt.Sprintf("name: %s\nversion: 1.0.0\nretry_count: 0\n%s\n", name, body))
}

// Image writes the image oci:layout:TAG, with version 1 of a Debian package, and the tag in /app/tag.
func (s *Site) Image(tag, debianPackage string) digest.Digest {
	layout := imagetest.Layout(s.Path("layout"))
	files := append(imagetest.Debian(debianPackage+" 1"), "app/tag="+tag)
	manifest := layout.Image(runtime.GOARCH, v1.ImageConfig{}, imagetest.Gzip(imagetest.Tar(files...)))
	layout.Tag(tag, manifest)
	return manifest.Digest
}

// App writes the module "app", which extracts the image with a tag to /app.
func (s *Site) App(tag string) {
	s.Module("app", "images: {box: 'oci:../../layout:"+tag+"'}\ninstall: [{id: tree, type: extract, image: box, src: /app, path: /app}]")
}

// Advise publishes a critical advisory for version 1 of a Debian package.
func (s *Site) Advise(id, debianPackage string) {
	imagetest.WriteFile(s.Path("advisories/"+id+".json"), imagetest.Advisory(id, "Debian:12", debianPackage, "2", "critical"))
}

// Log returns the progress and warnings so far.
func (s *Site) Log() string { return s.log.String() }

// Open reads the project with its modules, as a new command would.
func (s *Site) Open() *fleet.Fleet {
	s.t.Helper()
	return s.fleetOf(module.Load(s.t.Context(), s.Folder, module.Options{Progress: s.Progress, Now: time.Now}))
}

// OpenBare reads the project without its modules.
func (s *Site) OpenBare(read func(folder string) (*project.Project, error)) *fleet.Fleet {
	s.t.Helper()
	return s.fleetOf(read(s.Folder))
}

func (s *Site) fleetOf(p *project.Project, err error) *fleet.Fleet {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
	s.Close()
	s.gate = imagetest.Must(gate.Open(s.t.Context(), gate.ConfigOf(p), gate.Options{Alone: s.Alone, Progress: s.Progress, Now: time.Now}))
	vault := &secret.Vault{Project: p, Keys: &admin.Keyring{}, Progress: s.Progress, Now: time.Now}
	f := fleet.New(s.gate, vault, imagetest.Must(ssh.OwnAgents()))
	if s.Engine != nil {
		f.Local.Connect = s.Engine.Connect
		f.Local.BoundPorts = func() []resource.Socket { return nil } // the stand-in binds none
		f.Local.Timing = protocol.Timing{Probe: time.Millisecond, Retry: time.Millisecond, Watch: 5 * time.Millisecond}
	}
	return f
}

// Close ends the last command.
func (s *Site) Close() {
	if s.gate != nil {
		imagetest.Check(s.gate.Close())
		s.gate = nil
	}
}

// RequireError fails the test unless err is of a kind and says something.
func RequireError(t *testing.T, err error, kind fault.Kind, says string) {
	t.Helper()
	if err == nil || fault.KindOf(err) != kind || !strings.Contains(err.Error(), says) {
		t.Fatalf("got the error %v, want one of kind %d that says %q", err, kind, says)
	}
}
