package handlers

import (
	"os"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func (f *fixture) tree(src string, entries ...string) resource.Resource {
	return declare("m.tree", &resource.Extract{Image: f.image(v1.ImageConfig{}, entries...), Src: src, Path: "/opt"})
}

func TestAnExtractFollowsItsImageAndLeavesOthersFiles(t *testing.T) {
	f := newFixture(t)
	f.write("/opt/a", "theirs")
	f.write("/opt/own", "theirs")
	f.apply(f.tree("/app", "app/a=1", "app/hard=>app/a", "app/old/b=1", "outside=1"))
	f.holds("/opt/hard", "1")

	second := f.tree("/app", "app/a=2", "app/link->a")
	f.apply(second)
	f.holds("/opt/link", "2")
	f.holds("/opt/old", absent)
	imagetest.Check(os.Remove(f.real("/opt/a")))
	f.differs(second, "/opt/a: it is missing")

	f.remove(second)
	f.holds("/opt/a", "theirs")
	f.holds("/opt/own", "theirs")
	f.holds("/opt/link", absent)
}

func TestAnExtractIsRefusedBeforeItWritesAnything(t *testing.T) {
	f := newFixture(t)
	f.fails(f.try(f.tree("/typo", "app/a=1"), plan.Step{}), "the image m/i has no /typo")
	intoLedger := &resource.Extract{Image: f.image(v1.ImageConfig{}, "lib/outfit/ledger.json={}"), Src: "/", Path: "/var"}
	f.fails(f.try(declare("m.tree", intoLedger), plan.Step{}), "can't be written on a node")

	tree := f.tree("/", "a=1", "b=1")
	handler := For(tree)
	imagetest.Check(handler.(Preparer).Prepare(t.Context(), f.reader()))
	prepared := map[resource.Key]Handler{tree.Key(): handler}
	rival := declare("m.file", &resource.File{Path: "/opt/a"})
	f.fails(CheckPaths(f.reader(), []resource.Resource{tree, rival}, prepared), "m.tree and m.file both write /opt/a")
	f.holds("/opt", absent)
	f.write("/opt/b/rows", "precious")
	f.fails(CheckPaths(f.reader(), []resource.Resource{tree}, prepared), "/opt/b is a folder")
}
