package dockerapi

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// serve answers each request by the last element of its path, on a socket that DOCKER_HOST then names.
// It returns the requests' methods and last path elements.
func serve(t *testing.T, answers map[string]string) *[]string {
	var requests []string
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		requests = append(requests, r.Method+" "+path.Base(r.URL.Path))
		w.Header().Set("Api-Version", "1.41")
		_, _ = io.WriteString(w, answers[path.Base(r.URL.Path)])
	}))
	t.Chdir(t.TempDir()) // a socket's path must be short
	imagetest.Check(server.Listener.Close())
	server.Listener = imagetest.Must(new(net.ListenConfig).Listen(t.Context(), "unix", "api"))
	server.Start()
	t.Cleanup(server.Close)
	t.Setenv("DOCKER_HOST", "unix://api")
	return &requests
}

func requireError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestAnEngineIsKnownByItsAnswerAndMustBeTheRequiredOne(t *testing.T) {
	serve(t, map[string]string{"version": `{"Components": [{"Name": "Podman Engine"}]}`})
	e := imagetest.Must(Connect(t.Context(), ""))
	defer e.Close()
	if e.Name() != engine.Podman {
		t.Errorf("got %s", e.Name())
	}
	_, err := Connect(t.Context(), engine.Docker)
	requireError(t, err, "containers are on docker, which is not running")
}

func TestOnlyAUnixSocketIsAnEngine(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("it was dialled") }))
	defer server.Close()
	t.Setenv("DOCKER_HOST", "tcp://"+server.Listener.Addr().String())
	_, err := Connect(t.Context(), "")
	requireError(t, err, "must be on a unix:// socket")
}

func TestFailuresInsideSuccessfulAnswersAreErrors(t *testing.T) {
	requests := serve(t, map[string]string{
		"version": `{}`,
		"create":  `{"Id": "1", "Warnings": ["Limitation discarded."]}`,
		"load":    `{"stream": "loading"} {"errorDetail": {"message": "no space left"}}`,
	})
	e := imagetest.Must(Connect(t.Context(), ""))
	defer e.Close()

	spec := engine.Spec{Name: "limited", ImageTag: "image"}
	spec.Network = resource.NoNetwork
	requireError(t, e.Create(t.Context(), spec), "can't run it as declared: Limitation discarded.")
	if !slices.Contains(*requests, "DELETE limited") {
		t.Errorf("the container stays: %v", *requests)
	}

	blobs := blob.Folder(t.TempDir())
	manifest := imagetest.Layout(blobs).Image("amd64", v1.ImageConfig{}, imagetest.Zstd(imagetest.Tar("a=1")))
	image := imagetest.Must(oci.Runnables(blobs.Read, manifest.Digest))[0]
	imagetest.Check(os.MkdirAll(blobs.Temp(), 0o700))
	requireError(t, e.LoadImage(t.Context(), "image", image, blobs), "can't load the image: no space left")
}

func TestDockerGetsAMountSoThatItMakesNoMissingSource(t *testing.T) {
	var spec engine.Spec
	spec.Volumes = []resource.Volume{
		{Source: "/disk", Target: "/a", Options: "ro"},
		{Source: "/relabelled", Target: "/b", Options: "z"},
		{Source: "data", Target: "/c"},
	}
	docker := hostConfig(spec, engine.Docker)
	if len(docker.Mounts) != 1 || !docker.Mounts[0].ReadOnly || !slices.Equal(docker.Binds, []string{"/relabelled:/b:z", "data:/c"}) {
		t.Errorf("Docker gets %+v and %v", docker.Mounts, docker.Binds)
	}
	if podman := hostConfig(spec, engine.Podman); len(podman.Mounts) != 0 || len(podman.Binds) != 3 {
		t.Errorf("Podman gets %+v and %v", podman.Mounts, podman.Binds)
	}
}

func TestPortsAreReadAsTheyWerePublished(t *testing.T) {
	var spec engine.Spec
	for _, written := range []string{"127.0.0.1:5353:53/udp", "8080:80", "8081:80", "[::1]:8443:443"} {
		var port resource.Port
		imagetest.Check(port.UnmarshalText([]byte(written)))
		spec.Ports = append(spec.Ports, port)
	}
	if got := publishedPorts(hostConfig(spec, engine.Docker).PortBindings); !slices.Equal(got, spec.Ports) {
		t.Errorf("got %v", got)
	}
}
