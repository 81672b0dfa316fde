//go:build e2e

package dockerapi

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/outfit/outfit/internal/node/engine"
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

func busybox() imagetest.Layer {
	entries := []string{"bin/", "bin/busybox=" + string(imagetest.Must(os.ReadFile("/bin/busybox")))}
	for _, applet := range []string{"sh", "cat", "sleep", "touch"} {
		entries = append(entries, "bin/"+applet+"->busybox")
	}
	return imagetest.Gzip(imagetest.Tar(entries...))
}
