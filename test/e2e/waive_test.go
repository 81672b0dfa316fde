//go:build e2e

package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestAfterARefusedFirstApplyWaiveJudgesOnlyThatNodesPlatform(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.only(boot(t, "none"), "app")
	layout := imagetest.Layout(filepath.Join(p.folder, "layout"))
	image := layout.Official(v1.ImageConfig{}, imagetest.Gzip(imagetest.Tar(imagetest.Debian("a 1")...)))
	layout.Tag("1", image.Index)
	p.module("app", "images: {box: 'oci:../../layout:1'}\ninstall: [{id: tree, type: extract, image: box, src: /usr, path: /opt/app}]\n")
	for id, pkg := range map[string]string{"SAMPLE-1": "a", "SAMPLE-2": "only-on-riscv64"} {
		p.write("advisories/"+id+".json", string(imagetest.Advisory(id, "Debian:12", pkg, "2", "high")))
	}

	p.outfit("apply", "--yes").Exits(3).Says("SAMPLE-1")
	waived := p.outfit("waive", "app/box", "--until", "2999-01-01", "--reason", "unused", "--yes").Exits(0).Says("SAMPLE-1")
	if strings.Contains(waived.Stdout, "SAMPLE-2") {
		t.Errorf("a finding that the rejection didn't show was waived:\n%s", waived.Stdout)
	}
	p.outfit("apply", "--yes").Exits(0)
}
