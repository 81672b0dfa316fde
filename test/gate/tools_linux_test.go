//go:build e2e

package gate

import (
	"fmt"
	"iter"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/scannertest"
)

// tool runs one of the lab's programs in the project's folder.
func (w *world) tool(env []string, program string, args ...string) clitest.Result {
	cmd := exec.CommandContext(w.t.Context(), program, args...)
	cmd.Dir, cmd.Env = w.folder, append([]string{"HOME=" + w.path("home"), "PATH=" + os.Getenv("PATH")}, env...)
	return w.run(cmd)
}

func TestServePassesThePullPartOfTheConformanceSuite(t *testing.T) {
	w := newWorld(t, embedded)
	layer := debian("a 1")
	child := w.image(layer)
	app := w.publish("app", w.layout.Index(child))
	sbom := w.attach("app", w.referrer(app, "sbom"))
	w.outfit("mirror").Exits(0)
	address := w.serve("0")
	// Its verdict counts, not its exit code: with pushing off, the suite itself panics afterwards,
	// while it writes results.yaml.
	w.tool([]string{
		"OCI_REGISTRY=" + address, "OCI_TLS=disabled", "OCI_REPO1=mirror/app", "OCI_API_PUSH=false",
		"OCI_API_BLOBS_DELETE=false", "OCI_API_MANIFESTS_DELETE=false", "OCI_API_TAGS_DELETE=false",
		"OCI_API_BLOBS_DIGEST_HEADER=true",
		"OCI_RO_DATA_TAGS=1 " + keep(app), fmt.Sprintf("OCI_RO_DATA_MANIFESTS=%s %s %s", app.Digest, child.Digest, sbom.Digest),
		"OCI_RO_DATA_BLOBS=" + idOf(layer).String(), "OCI_RO_DATA_REFERRERS=" + app.Digest.String(),
	}, "conformance").Says("OCI Conformance Result: Pass", "Skip..........................:          0", "Pass..........................:         20")
	w.tool(nil, "crane", "validate", "--remote", address+"/mirror/app:1").Exits(0)
	w.tool(nil, "skopeo", "copy", "--all", "--src-tls-verify=false", "docker://"+address+"/app:1", "oci:pulled:1").Exits(0)
}

func TestTheRealCosignsSignaturesAdmitAndStillVerifyInTheMirror(t *testing.T) {
	for _, b := range []backEnd{dockerRegistry, embedded} {
		t.Run(b.name, func(t *testing.T) {
			w := newWorld(t, b)
			cosign := func(args ...string) clitest.Result { return w.tool([]string{"COSIGN_PASSWORD="}, "cosign", args...) }
			cosign("generate-key-pair").Exits(0)
			w.gate = append(w.gate, "signatures: [{image: '*', key: cosign.pub}]")
			forms := map[string]string{"bundle": "--new-bundle-format=true", "tag": "--new-bundle-format=false"}
			for name := range forms {
				w.publish(name, w.layout.Index(w.image(debian(name+" 1"))))
			}
			w.outfit("mirror", "--json").Exits(3).Verdicts("rejected", "rejected")
			for name, form := range forms {
				cosign("sign", "--yes", "--key", "cosign.key", "--use-signing-config=false", "--tlog-upload=false", form, w.images[name]).Exits(0)
			}
			w.outfit("mirror").Exits(0)
			mirror := ""
			if b.embedded {
				mirror = w.serve("0")
			} else {
				mirror = w.registry.Host + "/shop"
			}
			for name, form := range forms {
				cosign("verify", "--key", "cosign.pub", "--insecure-ignore-tlog", form, mirror+"/mirror/"+name+":1").Exits(0)
			}
		})
	}
}

func TestTheRealTrivyAndGrypeObeyThePolicy(t *testing.T) {
	for program, database := range map[string]func(string, time.Time, iter.Seq[scannertest.Flaw]) []string{"trivy": scannertest.TrivyDB, "grype": scannertest.GrypeDB} {
		t.Run(program, func(t *testing.T) {
			w := newWorld(t, dockerRegistry)
			flaws := slices.Values([]scannertest.Flaw{{ID: "CVE-2099-0001", Package: "flawed", Fixed: "2", Severity: "high"}})
			w.gate[0], w.env = "scanner: "+program, database(t.TempDir(), time.Now().Add(-48*time.Hour), flaws)
			version := imagetest.Gzip(imagetest.Tar("etc/debian_version=12.4\n"))
			flawed := debian("flawed 1")
			app := w.publish("app", w.layout.Index(w.image(debian("flawed 2"), version), w.layout.Image("arm64", v1.ImageConfig{}, flawed, version)))
			// Neither program would say that it couldn't read this.
			w.publish("damaged", w.image(debian("a 1"), version, imagetest.Gzip(imagetest.Tar("app/node_modules/x/package.json={"))))
			w.outfit("mirror", "--json").Exits(3).Verdicts("rejected", "unassessed").Says(`"scanner": "`+program, "CVE-2099-0001", "linux/arm64")
			w.notAdmitted("app", app)

			w.gate = append(w.gate, "waivers: [{image: app, package: flawed, until: 2999-01-01, reason: unused}]")
			w.outfit("mirror", "app", "--offline").Exits(0).Says("covered: Debian:12 (2 packages")
			w.admitted("app", app)
			w.count(slices.Concat(w.upstream.Take(), w.gateRequests()), downloadOf(flawed), 1)
			w.gate = append(w.gate, "max_advisory_age: 1d")
			w.outfit("mirror", "app").Exits(1).Says("past gate.max_advisory_age")
		})
	}
}

func TestADiskThatReallyFillsAdmitsNothingAndIsLeftInOrder(t *testing.T) {
	w := newWorld(t, embedded)
	small := w.publish("small", w.image(debian("a 1")))
	w.write(".outfit/.gitignore", "*\n")
	imagetest.Check(syscall.Mount("tmpfs", w.path(".outfit"), "tmpfs", 0, "size=2m"))
	defer func() { imagetest.Check(syscall.Unmount(w.path(".outfit"), syscall.MNT_DETACH)) }()
	w.outfit("mirror").Exits(0)
	large := w.publish("large", w.image(debian("a 1"), filler("large", 4<<20)))
	if r := w.outfit("mirror", "--json").Exits(1).Verdicts("failed", "accepted"); !strings.Contains(r.Stderr, "no space left on device") {
		t.Errorf("got %s", r)
	}
	w.notAdmitted("large", large)
	w.admitted("small", small)
	imagetest.Check(syscall.Mount("", w.path(".outfit"), "", syscall.MS_REMOUNT, "size=8m"))
	w.outfit("mirror").Exits(0)
	w.admitted("large", large)
}
