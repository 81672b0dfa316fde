//go:build e2e

package dockerapi

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/testutil/enginetest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/labtest"
)

// engineVariable tells a copy of this test program that it is on a lab host, and which engine that has.
const engineVariable = "CONTRACT_ENGINE"

// The contract looks at mounts and processes, so it runs on the engine's own host.
func TestDockerAndPodmanKeepTheContract(t *testing.T) {
	if name := os.Getenv(engineVariable); name != "" {
		e := imagetest.Must(Connect(t.Context(), name))
		defer e.Close()
		enginetest.Contract(t, e, busybox())
		loadsOnlyNewLayers(t, e)
		return
	}
	labtest.Require()
	program := imagetest.Must(os.ReadFile(imagetest.Must(os.Executable())))
	run := "chmod +x /root/contract; /root/contract -test.v -test.run=" + t.Name()
	for i, name := range []string{engine.Docker, engine.Podman} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			number := i + 1
			labtest.Boot(t, number, name)
			imagetest.WriteFile(filepath.Join(labtest.Root(t, number), "root/contract"), program)
			labtest.Try(t, number, run, engineVariable+"="+name).Exits(0).Says("/a_port_has_one_holder")
		})
	}
}

// loadsOnlyNewLayers takes the shared layer's blob away after the first version, so reading it again would fail.
func loadsOnlyNewLayers(t *testing.T, e engine.Engine) {
	layout := imagetest.Layout(t.TempDir())
	shared := busybox()
	for n, version := range []string{"first", "second", "third"} {
		manifest := layout.Image(runtime.GOARCH, v1.ImageConfig{}, shared, imagetest.Gzip(imagetest.Tar("version="+version)))
		image := imagetest.Must(oci.Runnables(blob.Folder(layout).Read, manifest.Digest))[0]
		if n > 0 {
			imagetest.Check(os.Remove(layout.BlobPath(image.Manifest.Layers[0].Digest)))
		}
		if err := e.LoadImage(t.Context(), "outfit.invalid/module/app:"+version, image, blob.Folder(layout)); err != nil {
			t.Fatalf("the %s version: %v", version, err)
		}
	}
}

func busybox() imagetest.Layer {
	entries := []string{"bin/", "bin/busybox=" + string(imagetest.Must(os.ReadFile("/bin/busybox")))}
	for _, applet := range []string{"sh", "cat", "sleep", "touch"} {
		entries = append(entries, "bin/"+applet+"->busybox")
	}
	return imagetest.Gzip(imagetest.Tar(entries...))
}
