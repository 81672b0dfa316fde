package spec

import (
	"fmt"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/base/yamldoc"
)

func parseProject(keys string) (*Project, error) {
	var faults yamldoc.Faults
	p := ParseProject("outfit.yaml", []byte("outfit: 1\nname: p\n"+keys), &faults)
	return p, faults.Err()
}

func TestFaultsInNodesImagesAndTheGate(t *testing.T) {
	const waiver = "image: a, until: 2030-01-01, reason: r"
	for _, c := range [][2]string{
		{"nodes: {a: {}}", "needs ssh or local"},
		{"nodes: {a: {ssh: a, local: true}}", "not both"},
		{"nodes: {a: {ssh: a, root: x}}", "only a local node takes a root"},
		{"nodes: {a: {ssh: -v}}", "is not an SSH alias"},
		{"nodes: {a: {ssh: 'web:22'}}", "write ssh://web:22"},
		{"nodes: {a: {local: true, root: ~}}", `"root" has no value`},
		{"nodes: {a: {ssh: a, modules: [m, m]}}", "listed twice"},
		{"nodes: {a: {ssh: a, exposure: {m: {80: [10.0.0.1/8]}}}}", "bits past its mask"},
		{"nodes: {a: {ssh: a, exposure: {m: {80: []}}}}", "the list is empty"},
		{"admins: [AGE-SECRET-KEY-1HIDDEN]", "this is a private key"},
		{"images: {a: {from: redis, tag: x}}", "doesn't go with from"},
		{"images: {a: {base: scratch}}", "needs something to copy"},
		{"images: {a: {base: 'alpine:${platform:arch}'}}", "must list its platforms"},
		{"images: {a: {base: alpine, tag: x, matrix: {v: [1]}}}", "is used in none of"},
		{"images: {a: {base: 'alpine:${matrix:v}', tag: x, matrix: {v: [1, 2]}}}", `would both have the tag "x"`},
		{"images: {a: {base: alpine, copy: [{url: 'http://example.com/x', dest: /x}]}}", "state its sha256"},
		{"images: {a: {base: alpine, copy: [{url: 'https://me:HIDDEN@example.com/x', dest: /x}]}}", "takes no login"},
		{"gate: {scanner: zot}", "name it in gate.registry"},
		{"gate: {scan_timeout: 1m}", "not the built-in scanner"},
		{"gate: {waivers: [{" + waiver + "}]}", "needs an id or a package"},
		{"gate: {waivers: [{" + waiver + ", package: p, path: relative}]}", "an absolute path"},
		{"cluster: {budget: 0}", "1 or more"},
	} {
		_, err := parseProject(c[0])
		if got := fmt.Sprint(err); !strings.Contains(got, c[1]) || strings.Contains(got, "HIDDEN") {
			t.Errorf("%s: %v, want %s", c[0], err, c[1])
		}
	}
}

func TestAMatrixHasEveryCombination(t *testing.T) {
	p, err := parseProject(`images:
  a: {base: "${matrix:os}:${matrix:v}", tag: "${matrix:os}-${matrix:v}", matrix: {os: [alpine, debian], v: [1.10, 2]}}`)
	if err != nil {
		t.Fatal(err)
	}
	var tags []Tag
	for _, v := range p.Images["a"].Variants {
		tags = append(tags, v.Tag)
	}
	if got := fmt.Sprint(tags); got != "[alpine-1.10 alpine-2 debian-1.10 debian-2]" {
		t.Errorf("the tags are %s", got)
	}
}

func TestFaultsInAResource(t *testing.T) {
	for _, c := range [][2]string{
		{"type: fille", `did you mean "file"?`},
		{"type: file, path: /x", "either content or source"},
		{"type: file, path: /x, content: a, template: true", "template goes with source"},
		{"type: run, command: ' '", "the command is empty"},
		{"type: run, command: a, container: b, image: c", "not both"},
		{"type: container, image: a, entrypoint: b, command: [c]", "would ignore the command"},
		{"type: container, image: a, volumes: ['/a:/x', '/b:/x']", "two mounts have the target /x"},
		{"type: container, image: a, ready: {}", "exactly one of command, http and tcp"},
	} {
		var faults yamldoc.Faults
		DecodeResource(yamldoc.Parse("module.yaml", []byte("{id: a, "+c[0]+"}"), &faults), &faults)
		if err := faults.Err(); !strings.Contains(fmt.Sprint(err), c[1]) {
			t.Errorf("%s: %v, want %s", c[0], err, c[1])
		}
	}
}
