package report

import (
	"bytes"
	"crypto/sha256"
	_ "embed" // for the page's parts
	"encoding/base64"
	"fmt"
	"html/template"
	"slices"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

var (
	//go:embed page.html
	layout string
	//go:embed page.css
	style string
	//go:embed page.js
	script string
)

// page is a Fleet arranged for reading.
type page struct {
	*Fleet
	Style  template.CSS
	Script template.JS
	// CSP lets the browser run the page's own script and style, and load nothing at all.
	CSP     string
	Diagram diagram
	// ImagesOn are those that a node has or is to get.
	ImagesOn map[spec.Name][]imageOn
	// Refused counts the images that run, or may, and aren't accepted today.
	Refused, Public, InForce int
	Latest                   []state.Release
}

type imageOn struct {
	*Image
	Presence Presence
	Index    int
}

// use is the nodes that have an image in the same way.
type use struct {
	Place
	Nodes []spec.Name
}

// HTML returns the page. It needs no other file.
func (f *Fleet) HTML() ([]byte, error) {
	shown := *f
	// What needs attention comes first.
	shown.Images = slices.Concat(
		slices.DeleteFunc(slices.Clone(f.Images), func(i Image) bool { return i.Verdict == policy.Accepted }),
		slices.DeleteFunc(slices.Clone(f.Images), func(i Image) bool { return i.Verdict != policy.Accepted }))
	p := page{
		Fleet: &shown, Style: template.CSS(style), Script: template.JS(script), //nolint:gosec // they are this package's own files
		CSP:     fmt.Sprintf("default-src 'none'; style-src '%s'; script-src '%s'; base-uri 'none'; form-action 'none'", hash(style), hash(script)),
		Diagram: draw(f), ImagesOn: map[spec.Name][]imageOn{}, Latest: slices.Clone(f.Releases),
	}
	slices.Reverse(p.Latest)
	p.count()
	parsed, err := template.New("page").Funcs(template.FuncMap{
		"findings": policy.AcrossPlatforms,
		"uses":     usesOf,
		"count":    text.Count,
		"join":     strings.Join,
		"day":      func(t time.Time) string { return t.UTC().Format(time.DateOnly) },
		"minute":   func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") },
		"waiver":   func(i Image, f policy.Finding) policy.Waiver { w, _ := i.WaiverOf(f); return w },
	}).Parse(layout)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	err = parsed.Execute(&out, p)
	return out.Bytes(), err
}

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "sha256-" + base64.StdEncoding.EncodeToString(sum[:])
}

func (p *page) count() {
	for index := range p.Images {
		i := &p.Images[index]
		runs := false
		for _, place := range i.Places {
			runs = runs || place.Presence == Running || place.Presence == Unconfirmed
			if on := (imageOn{i, place.Presence, index}); place.Presence != Kept && !slices.Contains(p.ImagesOn[place.Node], on) {
				p.ImagesOn[place.Node] = append(p.ImagesOn[place.Node], on)
			}
		}
		if runs && i.Verdict != policy.Accepted {
			p.Refused++
		}
	}
	for _, port := range p.Ports {
		if port.Presence != Planned && port.IsPublic() {
			p.Public++
		}
	}
	for _, w := range p.Waivers {
		if w.InForce {
			p.InForce++
		}
	}
}

// IsPublic reports whether nothing of Outfit's limits who reaches the port.
func (p Port) IsPublic() bool {
	return p.From == string(spec.FromAnywhere) || p.From == render.Unfiltered
}

// usesOf has a line for each module, unless that would make a wall of them.
func usesOf(places []Place) []use {
	const mostLines = 12
	if uses := grouped(places, func(p Place) spec.Name { return p.Module }); len(uses) <= mostLines {
		return uses
	}
	return grouped(places, func(Place) spec.Name { return "" })
}

func grouped(places []Place, module func(Place) spec.Name) (uses []use) {
	index := map[Place]int{}
	for _, place := range places {
		key := Place{Instance: spec.Instance{Module: module(place)}, Presence: place.Presence, Release: place.Release}
		if _, has := index[key]; !has {
			index[key] = len(uses)
			uses = append(uses, use{Place: key})
		}
		if u := &uses[index[key]]; len(u.Nodes) == 0 || u.Nodes[len(u.Nodes)-1] != place.Node {
			u.Nodes = append(u.Nodes, place.Node)
		}
	}
	return uses
}
