//go:build e2e

package kube

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/kubetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

func TestOutsideAClusterTheOperatorNeedsOnlyARegistry(t *testing.T) {
	t.Parallel()
	// On the shared server it would take every other test's objects too.
	w := newBareWorld(t, kubetest.Start(t, repository, kubetest.Tool("kube-apiserver")))
	door, home := w.Door(t, ""), t.TempDir()
	imagetest.WriteFile(filepath.Join(home, ".kube/config"), imagetest.Must(os.ReadFile(door.Kubeconfig)))
	internet := registrytest.NewProxy(t, http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if out.WriteHeader(http.StatusForbidden); r.Host != "osv-vulnerabilities.storage.googleapis.com:443" {
			t.Errorf("it asked for %s", r.Host)
		}
	}))
	var log bytes.Buffer
	operator := exec.CommandContext(t.Context(), filepath.Join(repository, "bin/outfit-operator"), "--registry", w.mirror.Host)
	operator.Env, operator.Stderr = []string{"HOME=" + home, "HTTPS_PROXY=http://" + internet.Host}, &log
	imagetest.Check(operator.Start())
	t.Cleanup(func() {
		if _ = operator.Wait(); t.Failed() { // the test's end has killed it
			t.Log(log.String())
		}
	})

	app := w.image("app")
	w.create(app + "=1")
	v := w.settles(kstatus.InProgressStatus, "has no verdict yet", "https://osv-vulnerabilities.storage.googleapis.com/Debian/all.zip")
	// Under another name, the objects of an earlier release could never be deleted.
	if !slices.Equal(v.Finalizers, []string{"outfit.dev/cleanup"}) {
		t.Errorf("its finalizers are %v", v.Finalizers)
	}
	if d := v.of(app); d.Served || d.Promotion != nil || len(internet.Take()) == 0 {
		t.Errorf("the proxy should have refused the feed, and the digest should wait; got %+v", d)
	}
	w.expect("candidates", app, app)
	w.expect("mirror", app, "")
	if asked := door.Take().Matching("/(leases|secrets|[a-z]+webhookconfigurations)"); len(asked) > 0 {
		t.Errorf("it asked for %v", asked)
	}
	// The test's own servers show that a listener would be seen.
	clitest.Execute(t, "ss", "--listening", "--tcp", "--numeric", "--processes").Exits(0).Says(fmt.Sprintf("pid=%d,", os.Getpid())).Lacks(fmt.Sprintf("pid=%d,", operator.Process.Pid))
}
