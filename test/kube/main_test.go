//go:build e2e

// Package kube runs the operator and `outfit cluster` against real API servers, and against a cluster
// that kubeadm makes on test hosts. Run it with `make e2e`.
package kube

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/labtest"
)

var (
	repository  = imagetest.Must(filepath.Abs("../.."))
	builtOutfit = filepath.Join(repository, "bin/outfit")
	oldTools    = filepath.Join(os.Getenv("LAB_KUBERNETES"), "old/bin")
	tools       = filepath.Join(os.Getenv("LAB_KUBERNETES"), "new/bin")
)

// shared ends what outlasts a test.
type shared struct{ cleanups []func() }

var everyTest shared

func (s *shared) Cleanup(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

func (s *shared) TempDir() string { return imagetest.Must(os.MkdirTemp(os.Getenv("LAB_RUN"), "kube-")) }

func TestMain(m *testing.M) {
	labtest.Require()
	code := m.Run()
	for _, cleanup := range everyTest.cleanups {
		cleanup()
	}
	os.Exit(code)
}

func outfit(t *testing.T, folder string, env []string, args ...string) clitest.Result {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), builtOutfit, args...)
	cmd.Dir, cmd.Env = folder, append([]string{"HOME=" + folder, "PATH=" + os.Getenv("PATH")}, env...)
	return clitest.Show(t, cmd)
}

// bodyOf leaves a request's to be read again.
func bodyOf(r *http.Request) []byte {
	body, _ := io.ReadAll(r.Body) // its sender may have been killed
	r.Body = io.NopCloser(bytes.NewReader(body))
	return body
}

func unless(holds bool, format string, args ...any) string {
	if holds {
		return ""
	}
	return fmt.Sprintf(format, args...)
}
