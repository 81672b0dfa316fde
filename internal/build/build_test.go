package build_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/build"
	"github.com/outfit/outfit/internal/build/layers"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/testutil/fleettest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

// compose builds the image "app" from a recipe, as a new command would.
func compose(t *testing.T, s *fleettest.Site, recipe string) (build.Image, error) {
	s.Write(project.File, "{outfit: 1, name: p, images: {app: "+recipe+"}}")
	f := s.Open()
	pins := imagetest.Must(f.Gate.Pinner(f.Project).Lock(t.Context(), f.Project.Images()))
	builder := f.Gate.Builder(pins.Pins)
	defer builder.Close()
	return builder.Build(t.Context(), imagetest.Must(f.Project.ImageNamed("app")))
}

func TestTheDigestFollowsTheInputsAndNotTheCache(t *testing.T) {
	const recipe = "{base: 'oci:layout:base', copy: [{file: tool, dest: /tool}, {image: 'oci:layout:donor', src: /app/tag, dest: /tag}]}"
	s := fleettest.New(t)
	s.Image("base", "a")
	s.Image("donor", "b")
	s.Write("tool", "one")
	first := imagetest.Must(compose(t, s, recipe))
	s.Close()
	s.Remove(".outfit")
	if again := imagetest.Must(compose(t, s, recipe)); again.Digest != first.Digest {
		t.Errorf("without the cache it is %s, and was %s", again.Digest, first.Digest)
	}
	s.Write("tool", "two")
	edited := imagetest.Must(compose(t, s, recipe))
	if edited.Digest == first.Digest || edited.Recipe != first.Recipe || edited.Files["tool"] != digest.FromString("two") {
		t.Errorf("after an edit it is %+v", edited.Composition)
	}
}

func TestOnlyTheListedPlatformsOfABaseAreFetched(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	layout := imagetest.Layout(t.TempDir())
	base := layout.Official(v1.ImageConfig{}, imagetest.Gzip(imagetest.Tar("a=b")))
	upstream := registrytest.Olareg(t)
	upstream.Push(layout, base.Index, "base", "1")
	s := fleettest.New(t)
	recipe := "{base: '" + upstream.Host + "/base:1', links: {/x: etc}%s}"

	imagetest.Must(compose(t, s, fmt.Sprintf(recipe, ", platforms: [linux/s390x]")))
	if got := base.PlatformsIn(fmt.Sprint(upstream.Take())); !slices.Equal(got, []string{"linux/s390x"}) {
		t.Errorf("for one platform it fetched %v", got)
	}
	imagetest.Must(compose(t, s, fmt.Sprintf(recipe, "")))
	if got := base.PlatformsIn(fmt.Sprint(upstream.Take())); len(got) != 6 || slices.Contains(got, "windows/amd64") {
		t.Errorf("for the base's own platforms it went on to fetch %v", got)
	}
}

func TestAFaultyInputIsNamed(t *testing.T) {
	s := fleettest.New(t)
	s.Image("base", "a")
	for recipe, want := range map[string]string{
		"{base: 'oci:layout:base', platforms: [linux/s390x], links: {/x: app}}":    "it has no linux/s390x platform",
		"{base: scratch, copy: [{image: 'oci:layout:base', src: /no, dest: /no}]}": "copying oci:layout:base: it has no /no",
	} {
		_, err := compose(t, s, recipe)
		fleettest.RequireError(t, err, fault.Invalid, want)
	}
}

func TestADownloadIsHeldToItsHashAndFetchedOnce(t *testing.T) {
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		imagetest.Must(fmt.Fprint(w, "tool"))
	}))
	defer server.Close()
	s := fleettest.New(t)
	expecting := func(content string) string {
		return fmt.Sprintf("{base: scratch, copy: [{url: '%s/tool', sha256: '%s', dest: /tool}]}", server.URL, digest.FromString(content).Encoded())
	}
	imagetest.Must(compose(t, s, expecting("tool")))
	imagetest.Must(compose(t, s, expecting("tool")))
	if requests.Load() != 1 {
		t.Errorf("it was downloaded %d times", requests.Load())
	}
	if _, err := compose(t, s, expecting("another")); err == nil || !strings.Contains(err.Error(), "its hash is wrong") {
		t.Errorf("got %v", err)
	}
}

func TestAnImageThatTheFirstReleaseBundledWithAnIgnoredFileStillStandsIn(t *testing.T) {
	const recipe = "{base: scratch, copy: [{file: app, dest: /app}, {file: tool, dest: /tool}]}"
	s := fleettest.New(t)
	s.Write("app/main", "one")
	s.Write("app/.env", "packed")
	s.Write("tool", "")
	bundled := imagetest.Must(compose(t, s, recipe))
	f := s.Open()
	whole := imagetest.Must(layers.FromDisk(os.DirFS(f.Project.Folder), "app", func(string) bool { return false }))
	bundled.Files["app"] = whole.Digest()
	imagetest.Check(f.Gate.Prepare())
	imagetest.Check(build.NoteImported(f.Gate.Memo, "app", bundled.Digest, bundled.Composition))

	s.Remove("tool")
	if again, err := compose(t, s, recipe); again.Digest != bundled.Digest {
		t.Errorf("it is %s, and the bundle brought %s: %v", again.Digest, bundled.Digest, err)
	}
	s.Write("app/main", "two")
	if _, err := compose(t, s, recipe); err == nil || !strings.Contains(err.Error(), "app has changed") {
		t.Errorf("after an edit: %v", err)
	}
}
