package report

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/project/spec"
)

func on(node, module spec.Name) spec.Instance { return spec.Instance{Node: node, Module: module} }

func nodeWith(name, module spec.Name) Node {
	return Node{Name: name, InProject: true, Modules: []Module{{Name: module, Version: "1.0.0", Presence: Running}}}
}

func imageWith(name string, verdict policy.Verdict, presence Presence) Image {
	return Image{
		Name:      name,
		Judgement: policy.Judgement{Verdict: verdict},
		Places:    []Place{{Instance: on("a", "web"), Presence: presence}},
	}
}

func htmlOf(t *testing.T, f Fleet) string {
	t.Helper()
	page, err := f.HTML()
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

func TestTheTilesCountOnlyWhatIsThereNow(t *testing.T) {
	port := func(from string, presence Presence) Port {
		return Port{PortUse: render.PortUse{From: from}, Presence: presence}
	}
	page := htmlOf(t, Fleet{
		Images: []Image{
			imageWith("fine", policy.Accepted, Running),
			imageWith("running", policy.Rejected, Running),
			imageWith("maybe", policy.Unassessed, Unconfirmed),
			imageWith("kept", policy.Rejected, Kept),
			imageWith("planned", policy.Rejected, Planned),
		},
		Ports:   []Port{port(render.Unfiltered, Running), port(render.Unfiltered, Planned), port(render.Site, Running)},
		Waivers: []Waiver{{InForce: true}, {}},
	})
	for _, tile := range []string{"not accepted today</dt><dd>2<", "in force</dt><dd>1<", "open to anywhere</dt><dd>1<"} {
		if !strings.Contains(page, tile) {
			t.Errorf("the page lacks %q", tile)
		}
	}
	if strings.Index(page, "</span> fine ") < strings.Index(page, "</span> planned ") {
		t.Error("an accepted image comes before a rejected one")
	}
}

func TestThePageRunsOnlyItsOwnScript(t *testing.T) {
	const markup = "<script>alert(1)</script>"
	image := imageWith(markup, policy.Rejected, Running)
	image.Reason = markup
	page := htmlOf(t, Fleet{Images: []Image{image}, Waivers: []Waiver{{Reason: markup}}, Gaps: []string{markup}})
	scripts := regexp.MustCompile(`(?s)<script>(.*?)</script>`).FindAllStringSubmatch(page, -1)
	if len(scripts) != 1 || scripts[0][1] != script {
		t.Errorf("the page has %d scripts, or not the one that its policy allows", len(scripts))
	}
}

func TestAProviderIsDrawnToTheRightOfItsConsumer(t *testing.T) {
	d := draw(&Fleet{
		Nodes:    []Node{nodeWith("a", "db"), nodeWith("b", "web"), nodeWith("c", "alone")},
		Bindings: []Binding{{Consumer: on("b", "web"), Provision: "database", Provider: on("a", "db"), Presence: Planned}},
	})
	db, web, alone := d.Boxes[0], d.Boxes[1], d.Boxes[2]
	if db.X < web.X+boxWidth || alone.Y < web.Y+web.Height {
		t.Errorf("the boxes are at %+v, %+v and %+v", db, web, alone)
	}
	if len(d.Arrows) != 1 || !d.Arrows[0].Planned {
		t.Errorf("the arrows are %+v", d.Arrows)
	}
}

func TestNodesThatServeEachOtherAreStillDrawn(t *testing.T) {
	d := draw(&Fleet{
		Nodes:    []Node{nodeWith("a", "x"), nodeWith("b", "y")},
		Bindings: []Binding{{Consumer: on("a", "x"), Provider: on("b", "y")}, {Consumer: on("b", "y"), Provider: on("a", "x")}},
	})
	if len(d.Arrows) != 2 || d.Boxes[0].X == d.Boxes[1].X {
		t.Errorf("got %+v", d)
	}
}

func TestALargeFleetIsGroupedAndThenTrimmed(t *testing.T) {
	f := &Fleet{Nodes: []Node{nodeWith("db", "db")}}
	for i := range 100 {
		name := spec.Name(fmt.Sprint("web", i))
		f.Nodes = append(f.Nodes, nodeWith(name, "web"))
		f.Bindings = append(f.Bindings, Binding{Consumer: on(name, "web"), Provider: on("db", "db"), Presence: Running})
	}
	d := draw(f)
	if len(d.Boxes) != 2 || len(d.Arrows) != 1 || d.Arrows[0].Count != 100 {
		t.Fatalf("got %d boxes and %d arrows", len(d.Boxes), len(d.Arrows))
	}
	for i := range mostBoxes {
		name := spec.Name(fmt.Sprint("odd", i))
		f.Nodes = append(f.Nodes, nodeWith(name, name))
	}
	d = draw(f)
	if len(d.Boxes) != mostBoxes || d.Omitted != 2 || len(d.Arrows) != 1 {
		t.Errorf("got %d boxes and %d arrows, with %d nodes left out", len(d.Boxes), len(d.Arrows), d.Omitted)
	}
}
