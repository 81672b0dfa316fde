package nodeupgrade

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/kube/upgrade"
	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// machine has scripts for programs, which note how they were run.
type machine struct {
	*testing.T
	Node
}

func newMachine(t *testing.T) machine {
	m := machine{t, Node{Host: host.Host{Root: t.TempDir()}, Log: io.Discard}}
	t.Setenv("PATH", m.Real("/tools")+":"+os.Getenv("PATH"))
	m.tool("systemctl", "")
	return m
}

func script(name, body string) string { return "#!/bin/sh\necho " + name + ` "$@" >>ran` + "\n" + body }

func (m machine) tool(name, body string) {
	imagetest.WriteFile(m.Real("/tools/"+name), []byte(script(name, body)))
	imagetest.Check(os.Chmod(m.Real("/tools/"+name), 0o700)) //nolint:gosec // it is a program
}

func (m machine) read(path string) string {
	content, _ := os.ReadFile(m.Real(path))
	return string(content)
}

func (m machine) serve(content, path string) upgrade.Component {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, content) }))
	m.Cleanup(server.Close)
	return upgrade.Component{URL: server.URL, Hash: digest.FromString(content), InstallPath: path, Extract: !strings.HasPrefix(content, "#!")}
}

func (m machine) step(kubeadm string, more ...upgrade.Component) upgrade.Step {
	return upgrade.Step{Job: "job", Kubernetes: "v1.34.3", Components: append([]upgrade.Component{
		m.serve(script("kubeadm", `[ "$1" = version ] && echo v1.34.3 && exit`+"\n"+kubeadm), "/usr/bin/kubeadm"),
		m.serve(string(imagetest.Gzip(imagetest.Tar("bin/", "bin/kubelet=#!/bin/sh\necho Kubernetes v1.34.3", "bin/k->kubelet")).Content), "/usr"),
	}, more...)}
}

func TestAStepRunsKubeadmBeforeItInstallsAndRestarts(t *testing.T) {
	m := newMachine(t)
	t.Setenv("HTTP_PROXY", "http://127.0.0.1:1")
	imagetest.WriteFile(m.Real("/etc/kubernetes/manifests/kube-apiserver.yaml"), []byte("    env:\n    - name: NO_PROXY\n      value: '*.a'\n"))
	step := m.step(`! test -e usr/bin/kubelet && [ "$HTTP_PROXY$NO_PROXY" = '*.a' ]`)
	step.Check = true
	if err := m.Do(t.Context(), step); err != nil || m.read("/usr/bin/kubeadm") != "" {
		t.Fatalf("the check gave %v, or installed something", err)
	}
	step.Check = false
	step.First = true
	step.Components[0].URL = "http://127.0.0.1:1/fetched-by-the-check"
	const want = "kubeadm upgrade apply v1.34.3 --yes\nsystemctl daemon-reload\nsystemctl restart kubelet\n"
	if err := m.Do(t.Context(), step); err != nil || !strings.HasSuffix(m.read("/ran"), want) || !strings.Contains(m.read("/usr/bin/k"), "Kubernetes") {
		t.Errorf("got %v after\n%s", err, m.read("/ran"))
	}
}

func TestNothingIsInstalledUnlessAllIsWell(t *testing.T) {
	for want, build := range map[string]func(machine) upgrade.Step{
		"its hash is": func(m machine) upgrade.Step {
			wrong := m.serve("#!", "/other")
			wrong.Hash = digest.FromString("other")
			return m.step("", wrong)
		},
		"leads out of its folder":             func(m machine) upgrade.Step { return m.step("", m.serve(string(imagetest.Tar("../x=y")), "/opt")) },
		"its entry x leads out":               func(m machine) upgrade.Step { return m.step("", m.serve(string(imagetest.Tar("x->/etc")), "/opt")) },
		"isn't a tar archive":                 func(m machine) upgrade.Step { return m.step("", m.serve("text", "/opt")) },
		"would replace the folder":            func(m machine) upgrade.Step { return m.step("", m.serve("#!", "/tools")) },
		"kubeadm upgrade node: exit status 3": func(m machine) upgrade.Step { return m.step("exit 3") },
		"can't be installed":                  func(m machine) upgrade.Step { return m.step("", m.serve("#!", "/tools/systemctl/x")) },
		"the node has no absent to switch": func(machine) upgrade.Step {
			return upgrade.Step{Check: true, Image: "os", ImageCommand: []string{"sh", "-c", `absent "$@"`, "outfit"}}
		},
		"and the target is v1.35.0": func(m machine) upgrade.Step {
			step := m.step("")
			step.Kubernetes = "v1.35.0"
			return step
		},
	} {
		m := newMachine(t)
		if err := m.Do(t.Context(), build(m)); !strings.Contains(fmt.Sprint(err), want) || m.read("/usr/bin/kubeadm") != "" || strings.Contains(m.read("/ran"), "systemctl") {
			t.Errorf("got %v, want %q, after\n%s", err, want, m.read("/ran"))
		}
	}
}

// signal ends a step when it asks for the reboot.
type signal context.CancelFunc

func (s signal) Write(p []byte) (int, error) {
	if strings.HasPrefix(string(p), "going down") {
		s()
	}
	return len(p), nil
}

func TestAnImageIsSwitchedOnceAndMustHaveBooted(t *testing.T) {
	m := newMachine(t)
	step := upgrade.Step{Job: "job", Image: "os:2"}
	m.tool("systemctl", "echo going down")
	m.tool("bootc", `echo '{"status": {"booted": {"image": {"image": {"image": "'$(cat booted)'"}}}}}'`)
	m.tool("skopeo", "exit 1")
	if err := m.Do(t.Context(), upgrade.Step{Check: true, Image: "os:2"}); !strings.Contains(fmt.Sprint(err), "skopeo inspect") {
		t.Errorf("an image that can't be had gave %v", err)
	}
	for range 2 { // the second pod starts before the machine is down
		ctx, cancel := context.WithCancel(t.Context())
		m.Log = signal(cancel)
		if m.Do(ctx, step) == nil {
			t.Fatal("it succeeded before the reboot")
		}
	}
	imagetest.Check(os.RemoveAll(m.Real("/run")))
	for booted, want := range map[string]string{"os:1": `the node has booted "os:1", not os:2`, "os:2": "<nil>"} {
		imagetest.WriteFile(m.Real("/booted"), []byte(booted))
		if err := m.Do(t.Context(), step); fmt.Sprint(err) != want || strings.Count(m.read("/ran"), "bootc switch os:2\n") != 1 {
			t.Errorf("got %v after\n%s", err, m.read("/ran"))
		}
	}
}
