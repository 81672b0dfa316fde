// Package data follows modules' data through renames, moves and rollbacks, on local nodes with the stand-in engine.
package data

import (
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/fleet/rollout"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/testutil/enginetest"
	"github.com/outfit/outfit/internal/testutil/fleettest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

type site struct {
	*fleettest.Site
	t *testing.T
}

// newSite has the images plain and other, which declare no volume, and data and moved, which declare /data and /moved.
func newSite(t *testing.T) site {
	t.Parallel()
	return newSerialSite(t)
}

func newSerialSite(t *testing.T) site {
	s := site{fleettest.New(t), t}
	s.Engine = enginetest.NewFake(engine.Docker)
	s.Engine.VolumeFolder = s.Path("volumes")
	layout := imagetest.Layout(s.Path("layout"))
	for tag, volumes := range map[string]map[string]struct{}{
		"plain": nil, "other": nil, "data": {"/data": {}}, "moved": {"/moved": {}}, "nested": {"/data/rows": {}},
	} {
		layer := imagetest.Gzip(imagetest.Tar(append(imagetest.Debian("lib 1"), "tag="+tag)...))
		layout.Tag(tag, layout.Image(runtime.GOARCH, v1.ImageConfig{Volumes: volumes}, layer))
	}
	return s
}

// install returns a module's body, whose image box is the one with a tag.
func install(tag string, resources ...string) string {
	return fmt.Sprintf("images: {box: 'oci:../../layout:%s'}\ninstall:\n  - %s\n", tag, strings.Join(resources, "\n  - "))
}

// container returns a resource with further keys.
func container(id string, keys ...string) string {
	return fmt.Sprintf("{id: %s, type: container, image: box, command: sleep 999, %s}", id, strings.Join(keys, ", "))
}

func mounts(volumes ...string) string { return `volumes: ["` + strings.Join(volumes, `", "`) + `"]` }

func folder(path string) string {
	return fmt.Sprintf("{id: files, type: directory, path: '%s'}", path)
}

// database is the commonest module: the container server, with the volume data.
var database = install("plain", container("server", mounts("data:/data")))

// command is the arguments of an apply: names of nodes, and NODE/MODULE for --abandon-data.
func (s site) start(command []string) *rollout.Rollout {
	s.t.Helper()
	var names []string
	var abandoned []spec.Instance
	for _, word := range command {
		if node, module, both := strings.Cut(word, "/"); both {
			abandoned = append(abandoned, spec.Instance{Node: spec.Name(node), Module: spec.Name(module)})
		} else {
			names = append(names, word)
		}
	}
	r := imagetest.Must(rollout.Start(s.t.Context(), s.Open(), names, rollout.ToApply))
	r.AbandonData(abandoned)
	return r
}

func (s site) run(r *rollout.Rollout) (rollout.Plan, error) {
	defer r.Close()
	p, err := r.Plan(s.t.Context(), func([]gate.Result) {})
	if err == nil {
		_, err = r.Apply(s.t.Context(), p, rollout.Options{Batch: 1})
	}
	return p, err
}

func (s site) try(command ...string) (rollout.Plan, error) {
	s.t.Helper()
	return s.run(s.start(command))
}

func (s site) apply(command ...string) rollout.Plan {
	s.t.Helper()
	p, err := s.try(command...)
	if err != nil {
		s.t.Fatalf("%v\n%s", err, s.Log())
	}
	return p
}

func (s site) tryRollBack(release string, abandoned ...spec.Instance) error {
	s.t.Helper()
	r, err := rollout.StartRollback(s.t.Context(), s.OpenBare(project.WithState), release, nil)
	if err == nil {
		r.AbandonData(abandoned)
		_, err = s.run(r)
	}
	return err
}

func (s site) rollBack(release string, abandoned ...spec.Instance) {
	s.t.Helper()
	if err := s.tryRollBack(release, abandoned...); err != nil {
		s.t.Fatalf("%v\n%s", err, s.Log())
	}
}

// refuses also checks that the engine isn't asked to change anything, and that no release is made.
func (s site) refuses(says string, command ...string) {
	s.t.Helper()
	before := s.OpenBare(project.WithState).Project.State.Fingerprint()
	s.Engine.Before = func(verb, name string) error {
		s.t.Errorf("the engine was told to %s %s", verb, name)
		return nil
	}
	_, err := s.try(command...)
	s.Engine.Before = nil
	fleettest.RequireError(s.t, err, fault.Refused, says)
	if s.OpenBare(project.WithState).Project.State.Fingerprint() != before {
		s.t.Error("the state has changed")
	}
}

func (s site) settled() {
	s.t.Helper()
	if p := s.apply(); !p.Idle() || len(changes(p)) > 0 {
		s.t.Fatalf("still to do: %+v", p.Nodes)
	}
}

// changes returns a plan's lines for volumes, as "ACTION NAME".
func changes(p rollout.Plan) []string {
	var lines []string
	for _, node := range p.Nodes {
		for _, change := range node.Volumes {
			lines = append(lines, string(change.Action)+" "+change.Name)
		}
	}
	return lines
}

func (s site) requireChanges(p rollout.Plan, want ...string) {
	s.t.Helper()
	if got := changes(p); !slices.Equal(got, want) {
		s.t.Errorf("the plan has %q, want %q", got, want)
	}
}

func (s site) root(node string) machine.Root { return machine.Root(s.Path(node)) }

// exec takes a place as NODE/MODULE.ID:PATH.
func (s site) exec(program, place string) error {
	node, rest, _ := strings.Cut(place, "/")
	id, path, _ := strings.Cut(rest, ":")
	return s.Engine.Exec(s.t.Context(), s.root(node).ContainerName(id), engine.Command{Args: enginetest.Shell(program + " " + path)}, io.Discard)
}

func (s site) write(place string) { imagetest.Check(s.exec("touch", place)) }

// writeLater lets the files' clock tick first, which it does only every few milliseconds.
func (s site) writeLater(place string) {
	time.Sleep(clockTick)
	s.write(place)
}

const clockTick = 20 * time.Millisecond

func (s site) has(place string) {
	s.t.Helper()
	if err := s.exec("test -e", place); err != nil {
		s.t.Fatalf("%s: %v", place, err)
	}
}

func (s site) lacks(place string) {
	s.t.Helper()
	if err := s.exec("test -e", place); fmt.Sprint(err) != "exit status 1" {
		s.t.Fatalf("%s: got %v, want it to be missing", place, err)
	}
}

// withRow returns a site whose node a has the module db, with a row in it.
func withRow(t *testing.T, body string) site {
	s := newSite(t)
	s.Module("db", body)
	s.Declare("a=db", "b")
	s.apply()
	s.write("a/db.server:/data/row")
	return s
}
