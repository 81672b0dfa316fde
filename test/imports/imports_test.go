// Package imports guards the direction of imports that docs/architecture.md describes.
package imports

import (
	"cmp"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/outfit/outfit/"

// layers lists every package, lowest first. A package imports its own layer or lower ones.
var layers = [][]string{
	strings.Fields(`
		base/fault base/parallel base/tail base/text base/version base/yamldoc build/dockerfile build/layers fleet/mesh fleet/render
		fleet/report fleet/wiring gate/policy gate/sarif gate/vex kube/kubeadm kube/operator/lifecycle kube/operator/stage
		kube/upgrade module/resolver node/attestation node/plan node/resource node/volume oci oci/cosign oci/layer
		project/lockfile project/placeholder project/schema project/spec project/state scan/osv scan/oval scan/program secret/detect
		node/backup node/schedule secret/redact`),
	strings.Fields(`
		base/atomicfile base/httpx base/ignore base/interrupt base/kvcache base/progress fleet/ssh kube kube/operator/jobs
		build/buildcontext build/buildtool oci/saved
		module/builtin module/builtin/record module/pack module/repository node/change node/engine node/engine/dockerapi node/handlers
		node/host node/journal node/machine node/protocol node/tpm node/treecopy node/dataswap node/repohost node/restic
		oci/blob oci/mirror oci/registry oci/serve oci/store oci/upstream project project/composeimport project/scaffold scan
		scan/advisory scan/external scan/indexer scan/rpmdb scan/sbom secret/admin secret/ca secret/seal`),
	strings.Fields(`
		bundle fleet fleet/inventory fleet/operate fleet/rollout gate gate/waive kube/cluster kube/nodeupgrade kube/operator/executor kube/operator/mirror
		build gate/pin gate/prune kube/operator/worker fleet/volumes fleet/backups
		kube/operator/rollout kube/operator/webhook module node/agent secret`),
	strings.Fields(`
		cli cli/gendoc kube/operator testutil/clitest testutil/enginetest testutil/fleettest testutil/imagetest testutil/kubetest testutil/labtest
		testutil/registrytest testutil/resolvetest testutil/scannertest testutil/traffictest`),
}

// effects are what the core may not touch: they arrive as arguments.
var effects = strings.Fields(`os os/exec os/signal os/user syscall path/filepath net/http math/rand math/rand/v2 crypto/rand`)

func list(t *testing.T, args ...string) []string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	cmd.Dir, cmd.Stderr = "../..", os.Stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSpace(string(output)), "\n")
}

func layerOf(path string) int {
	name := strings.TrimPrefix(path, module+"internal/")
	return slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, name) })
}

func isForTests(path string) bool {
	return strings.HasPrefix(path, module) && strings.HasSuffix(path, "test")
}

func TestImportsPointDown(t *testing.T) {
	packages := list(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./internal/...")
	if len(packages) != len(slices.Concat(layers...)) {
		t.Errorf("there are %d packages, but the layers list %d", len(packages), len(slices.Concat(layers...)))
	}
	for _, line := range packages {
		paths := strings.Fields(line)
		own := layerOf(paths[0])
		if own < 0 {
			t.Errorf("%s is in no layer", paths[0])
		}
		for _, imported := range paths[1:] {
			switch {
			case strings.HasPrefix(imported, module) && layerOf(imported) > own:
				t.Errorf("%s imports %s, which is above it", paths[0], imported)
			case own == 0 && slices.Contains(effects, imported):
				t.Errorf("%s is in the core, and imports %s", paths[0], imported)
			case isForTests(imported) && !isForTests(paths[0]):
				t.Errorf("%s imports a package that is for tests", paths[0])
			}
		}
	}
}

func TestTheCoreReadsNoClockAndOpensNoConnection(t *testing.T) {
	for _, name := range layers[0] {
		for _, file := range strings.Fields(list(t, "-f", `{{join .GoFiles " "}}`, "./internal/"+name)[0]) {
			source, err := os.ReadFile("../../internal/" + name + "/" + file)
			if err != nil {
				t.Fatal(err)
			}
			for _, call := range []string{"time.Now", "time.Since", "time.Until", "time.Sleep", "net.Dial", "net.Listen", "net.Lookup"} {
				if strings.Contains(string(source), call) {
					t.Errorf("%s/%s uses %s", name, file, call)
				}
			}
		}
	}
}

// A handler changes its node only through node/machine, which journals first. Nothing here offers another way.
func TestHandlersReachANodeOnlyThroughMachine(t *testing.T) {
	harmless := strings.Fields(`
		bytes cmp context errors fmt io io/fs maps net/netip path slices strconv strings time unicode/utf8
		github.com/opencontainers/go-digest github.com/opencontainers/image-spec/specs-go/v1`)
	for _, name := range append(strings.Fields("base/interrupt node/engine node/machine"), layers[0]...) {
		harmless = append(harmless, module+"internal/"+name)
	}
	for _, name := range []string{"node/handlers", "node/machine"} {
		for _, imported := range list(t, "-f", `{{join .Imports "\n"}}`, "./internal/"+name) {
			if !slices.Contains(harmless, imported) {
				t.Errorf("%s imports %s; if a handler needs that, add a method to node/machine", name, imported)
			}
		}
	}
}

func mayImportKubernetes(name string) bool {
	return slices.Contains([]string{"kube", "kube/cluster", "testutil/kubetest"}, name) || strings.HasPrefix(name, "kube/operator")
}

func TestOnlyTheClustersPackagesImportKubernetes(t *testing.T) {
	for _, line := range list(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./api/...", "./cmd/...", "./internal/...") {
		paths := strings.Fields(line)
		owner := strings.TrimPrefix(strings.TrimPrefix(paths[0], module), "internal/")
		for _, imported := range paths[1:] {
			allowed := mayImportKubernetes(owner) || strings.HasPrefix(owner, "api/") && strings.HasPrefix(imported, "k8s.io/apimachinery/")
			if strings.Contains(imported, "k8s.io/") && !allowed {
				t.Errorf("%s imports %s", paths[0], imported)
			}
		}
	}
}

func TestProgramsLinkOnlyWhatTheyNeed(t *testing.T) {
	for program, unwanted := range map[string][]string{
		"./cmd/outfit":       {"controller-runtime", "client-go/kubernetes"},
		"./cmd/outfit-agent": {"k8s.io/", "osv-scalibr", "oras.land", "yaml", "cobra", "internal/scan", "internal/gate"},
	} {
		for _, linked := range list(t, "-deps", program) {
			if slices.ContainsFunc(unwanted, func(part string) bool { return strings.Contains(linked, part) }) {
				t.Errorf("%s links %s", program, linked)
			}
		}
	}
}

func TestThePackageMapNamesEveryPackage(t *testing.T) {
	page, err := os.ReadFile("../../docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	for layer, names := range layers {
		for _, name := range names {
			part, below, _ := strings.Cut(name, "/")
			row := regexp.MustCompile("(?m)^\\| \\**`" + part + "`.*").FindString(string(page))
			quoted := "`" + cmp.Or(below, part) + "`"
			if !strings.Contains(row, quoted) {
				t.Errorf("docs/architecture.md doesn't name %s", name)
			}
			if isBold := strings.Contains(row, "**"+quoted+"**"); isBold != (layer == 0) {
				t.Errorf("docs/architecture.md is wrong about whether %s is in the core", name)
			}
		}
	}
}
