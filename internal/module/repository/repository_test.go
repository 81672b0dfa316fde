package repository

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/module/pack"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

var firstRelease = Release{Version: version.MustParse("1.0.0")}

// packageWith returns version 1.0.0 of the module app, with one file.
func packageWith(t *testing.T, content string) Package {
	folder := t.TempDir()
	imagetest.WriteFile(filepath.Join(folder, pack.Manifest), []byte("{name: app, version: 1.0.0}"))
	imagetest.WriteFile(filepath.Join(folder, "file"), []byte(content))
	var archive bytes.Buffer
	id := imagetest.Must(pack.Pack(&archive, folder, nil))
	return Package{Summary: spec.Summary{Format: spec.Format, Name: "app", Version: firstRelease.Version}, Archive: archive.Bytes(), Digest: id}
}

// serve returns a repository on a web server, to which it sends the header "X-Token: SECRET".
func serve(t *testing.T, handler http.Handler) *HTTP {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	var source spec.HTTPSource
	imagetest.Check(source.URL.UnmarshalText([]byte(server.URL)))
	imagetest.Check(source.AuthHeader.UnmarshalText([]byte("X-Token: SECRET")))
	return NewHTTP(source, Options{Getenv: os.Getenv, Progress: progress.NewLines(io.Discard)})
}

func TestAPublishedVersionIsNeverReplaced(t *testing.T) {
	first := packageWith(t, "first")
	for _, to := range []Destination{Folder(t.TempDir()), Layout(t.TempDir())} {
		if existing := imagetest.Must(to.Publish(t.Context(), first)); existing != "" {
			t.Errorf("an empty %T already has %s", to, existing)
		}
		for _, again := range []Package{packageWith(t, "second"), first} {
			if existing := imagetest.Must(to.Publish(t.Context(), again)); existing != first.Digest {
				t.Errorf("the %T has %s, want %s", to, existing, first.Digest)
			}
		}
	}
}

func TestAFolderListsEachVersionOnce(t *testing.T) {
	folder := t.TempDir()
	for _, path := range []string{"app/1.0.0", "app/v1.0.0", "app/v2.0.0", "app/latest", "single", "single/1.0.0"} {
		imagetest.WriteFile(filepath.Join(folder, path, pack.Manifest), nil)
	}
	imagetest.WriteFile(filepath.Join(folder, "README"), nil)
	for name, want := range map[spec.Name]string{"app": "[{1.0.0 app/1.0.0} {2.0.0 app/v2.0.0}]", "single": "[{ single}]", "absent": "[]"} {
		if got := fmt.Sprint(imagetest.Must(Folder(folder).Copies(name))); got != want {
			t.Errorf("%s has %s, want %s", name, got, want)
		}
	}
	if got := fmt.Sprint(imagetest.Must(Folder(folder).Names())); got != "[app single]" {
		t.Errorf("the modules are %s", got)
	}
	hidden := packageWith(t, "")
	hidden.Summary.Name = "single"
	if _, err := Folder(folder).Publish(t.Context(), hidden); fault.KindOf(err) != fault.Invalid {
		t.Errorf("publishing beside a copy with no version gives %v", err)
	}
}

func TestAnArchiveIsHeldToItsIndex(t *testing.T) {
	folder := t.TempDir()
	published := packageWith(t, "first")
	imagetest.Must(Layout(folder).Publish(t.Context(), published))
	remote := serve(t, http.FileServer(http.Dir(folder)))
	fetch := func() ([]byte, error) {
		body := imagetest.Must(remote.Fetch(t.Context(), "app", firstRelease))
		defer body.Close()
		return io.ReadAll(body)
	}
	if !bytes.Equal(imagetest.Must(fetch()), published.Archive) {
		t.Error("the archive isn't the one that was published")
	}
	imagetest.WriteFile(filepath.Join(folder, archivePath("app", firstRelease.Version)), packageWith(t, "second").Archive)
	if _, err := fetch(); err == nil {
		t.Error("a replaced archive was accepted")
	}
	if _, err := remote.Releases(t.Context(), "other"); !errors.Is(err, ErrUnknown) {
		t.Errorf("a module that isn't listed gives %v", err)
	}
}

func TestCredentialsDoNotFollowARedirect(t *testing.T) {
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Token") != "" {
			t.Error("another origin got the token")
		}
		_, _ = io.WriteString(w, `{"index": 1, "modules": {"app": {}}}`)
	}))
	defer storage.Close()
	remote := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Token") != "SECRET" {
			t.Error("the repository got no token")
		}
		http.Redirect(w, r, storage.URL, http.StatusFound)
	}))
	if names := imagetest.Must(remote.Names(t.Context())); len(names) != 1 {
		t.Errorf("the modules are %q", names)
	}
}

func TestWhatIsNoIndexIsAnErrorAndNotAnEmptyRepository(t *testing.T) {
	for body, want := range map[string]string{
		"<html>": "is not an index", "{}": "is not an index", `{"index": 2, "modules": []}`: "upgrade Outfit",
	} {
		remote := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }))
		if _, err := remote.Releases(t.Context(), "app"); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", body, err, want)
		}
	}
}
