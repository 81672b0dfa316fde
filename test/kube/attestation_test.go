//go:build e2e

package kube

import (
	"encoding/binary"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/google/go-tpm/tpm2"
	"github.com/google/go-tpm/tpm2/transport/linuxudstpm"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// startTPM returns the socket of a new swtpm.
func startTPM(t *testing.T) string {
	folder := imagetest.Must(os.MkdirTemp("", "tpm")) // a socket's path is short
	socket := filepath.Join(folder, "socket")
	cmd := exec.CommandContext(t.Context(), "swtpm", "socket", "--tpm2", "--tpmstate", "dir="+folder, "--server", "type=unixio,path="+socket, "--flags", "not-need-init,startup-clear")
	imagetest.Check(cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // the test's end has killed it
		imagetest.Check(os.RemoveAll(folder))
	})
	clitest.Eventually(t, func() string {
		_, err := os.Stat(socket)
		return unless(err == nil, "swtpm hasn't started")
	})
	return socket
}

func extend(socket string, register tpm2.TPMHandle) {
	device := imagetest.Must(linuxudstpm.Open(socket))
	defer device.Close()
	imagetest.Must(tpm2.PCRExtend{
		PCRHandle: tpm2.AuthHandle{Handle: register, Auth: tpm2.PasswordAuth(nil)},
		Digests:   tpm2.TPMLDigestValues{Digests: []tpm2.TPMTHA{{HashAlg: tpm2.TPMAlgSHA256, Digest: make([]byte, 32)}}},
	}.Execute(device))
}

// replayer stands between a node and its TPM, and answers every quote with the first that it saw.
func replayer(t *testing.T, socket string) string {
	listener := imagetest.Must(new(net.ListenConfig).Listen(t.Context(), "unix", socket+"-replayed"))
	t.Cleanup(func() { imagetest.Check(listener.Close()) })
	go func() {
		device, first := imagetest.Must(linuxudstpm.Open(socket)), []byte(nil)
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			command := make([]byte, 4096)
			command = command[:imagetest.Must(conn.Read(command))]
			answer := imagetest.Must(device.Send(command))
			if tpm2.TPMCC(binary.BigEndian.Uint32(command[6:])) == tpm2.TPMCCQuote {
				if first == nil {
					first = answer
				}
				answer = first
			}
			imagetest.Must(conn.Write(answer))
			imagetest.Check(conn.Close())
		}
	}()
	return socket + "-replayed"
}

const attestedProject = `outfit: 1
name: p
nodes:
  web: {local: true, root: node, attestation: web.json, modules: [app]}
`

func TestANodeGetsNoSecretAndNoReleaseWithoutAMatchingFreshQuote(t *testing.T) {
	t.Parallel()
	folder, genuine := t.TempDir(), startTPM(t)
	run := func(args ...string) clitest.Result { return outfit(t, folder, nil, args...) }
	plugIn := func(socket string) {
		device := filepath.Join(folder, "node/dev/tpmrm0")
		imagetest.Check(errors.Join(os.MkdirAll(filepath.Dir(device), 0o750), os.RemoveAll(device), os.Symlink(socket, device)))
	}
	install := func(secrets string) {
		imagetest.WriteFile(filepath.Join(folder, "modules/app/module.yaml"), []byte("{name: app, version: 1.0.0, own_secrets: {"+secrets+"}}"))
	}
	// Neither the node nor the state may change, so no secret is even minted.
	refused := func(cause string) {
		t.Helper()
		listing := func() string {
			return clitest.Execute(t, "sh", "-c", `cd "$0"; find node outfit.state -type f -exec sha256sum {} + | sort`, folder).Stdout
		}
		before := listing()
		for _, command := range [][]string{{"node", "attest"}, {"plan"}, {"apply", "--yes"}} {
			run(command...).Exits(3).Says("node web: attestation failed", cause)
		}
		if after := listing(); after != before {
			t.Errorf("the files were\n%s\nand are\n%s", before, after)
		}
	}
	imagetest.WriteFile(filepath.Join(folder, "outfit.yaml"), []byte(attestedProject))
	install("first: {path: /first}")
	plugIn(genuine)
	extend(genuine, 4)
	run("check").Exits(2).Says("outfit.yaml:4:", "web.json: no such file")
	run("node", "attest", "web", "--record").Exits(0).Says("Wrote web.json", "key is now enrolled")
	run("node", "attest", "web", "--record").Exits(2).Says("--force")
	run("apply", "--yes").Exits(0).Says("release 1")
	run("node", "attest").Exits(0).Says("web: attested, 15 of 15 registers")

	extend(genuine, 1)
	install("first: {path: /first}, second: {path: /second}")
	run("apply", "--yes").Exits(0).Says("warning: web: register 1 holds", "release 2")

	install("first: {path: /first}, third: {path: /third}")
	other := startTPM(t)
	extend(other, 4)
	plugIn(other)
	refused("another TPM's key")
	plugIn(replayer(t, genuine))
	run("node", "attest").Exits(0)
	refused("isn't a fresh one")
	plugIn(genuine + "-missing")
	refused("it has no TPM 2.0")
	plugIn(genuine)
	extend(genuine, 4)
	refused("register 4 holds")
	run("rollback", "--yes").Exits(3).Says("register 4 holds")

	// A replaced machine's key is enrolled by its first apply.
	plugIn(other)
	run("node", "forget", "web").Exits(0)
	run("apply", "--yes").Exits(0).Says("its TPM's key is new")
	plugIn(genuine)
	refused("another TPM's key")
}
