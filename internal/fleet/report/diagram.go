package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/project/spec"
)

const (
	// Past mostApart nodes, those with the same modules share a box. Past mostBoxes, a picture says less than the tables.
	mostApart = 12
	mostBoxes = 20
)

// diagram is the nodes as boxes, with a row for each module and an arrow from each consumer to its provider.
type diagram struct {
	Width, Height int
	Boxes         []*box
	Arrows        []*arrow
	// Omitted counts the nodes that have no box.
	Omitted int
}

type box struct {
	X, Y, Height int
	Members      []spec.Name
	IsRecord     bool
	Rows         []*row

	column int
}

type row struct {
	Module
	Y int
	// Refused means that it has an image which isn't accepted.
	Refused bool
	// Left and Right label the arrows that end on either side.
	Left, Right []string

	box *box
}

type arrow struct {
	Path string
	// Planned means that none of its bindings has been applied.
	Planned   bool
	Count     int
	Provision spec.Name

	from, to *row
}

// Title names the box.
func (b *box) Title() string {
	if len(b.Members) == 1 {
		return clipped(string(b.Members[0]), 28)
	}
	return fmt.Sprintf("%s and %d more", clipped(string(b.Members[0]), 15), len(b.Members)-1)
}

// Label is the row's name, cut to leave room for its version.
func (r *row) Label() string { return clipped(string(r.Name), 30-len(r.ShortVersion())) }

// ShortVersion is cut to fit.
func (r *row) ShortVersion() string { return clipped(r.Version, 12) }

// Title says what the arrow stands for.
func (a *arrow) Title() string {
	return fmt.Sprintf("%s gets %s from %s: %s", a.from.Name, a.Provision, a.to.Name, text.Count(a.Count, "binding"))
}

func clipped(name string, length int) string {
	if len(name) > length {
		return name[:length-1] + "…"
	}
	return name
}

func draw(f *Fleet) diagram {
	var d diagram
	boxes := d.group(f)
	rowOf := func(i spec.Instance) *row {
		if b := boxes[spec.Instance{Node: i.Node}]; b != nil {
			if at := slices.IndexFunc(b.Rows, func(r *row) bool { return r.Name == i.Module }); at >= 0 {
				return b.Rows[at]
			}
		} else if i.IsRecord() {
			return d.record(boxes, i)
		}
		return nil
	}
	arrows := map[arrow]*arrow{}
	for _, w := range f.Bindings {
		key := arrow{from: rowOf(w.Consumer), Provision: w.Provision}
		if key.from != nil {
			key.to = rowOf(w.Provider)
		}
		if key.to == nil {
			continue
		}
		if arrows[key] == nil {
			arrows[key] = &arrow{from: key.from, to: key.to, Provision: w.Provision, Planned: true}
			d.Arrows = append(d.Arrows, arrows[key])
		}
		arrows[key].Count++
		arrows[key].Planned = arrows[key].Planned && w.Presence == Planned
	}
	d.arrange()
	return d
}

// group returns each node's box, under an Instance with no module.
func (d *diagram) group(f *Fleet) map[spec.Instance]*box {
	refused := refusedInstances(f.Images)
	bySignature := map[string]*box{}
	for _, node := range f.Nodes {
		b := &box{}
		signature := new(strings.Builder)
		for _, module := range node.Modules {
			place := Place{Instance: spec.Instance{Node: node.Name, Module: module.Name}, Presence: module.Presence}
			r := &row{Module: module, Refused: refused[place], box: b}
			b.Rows = append(b.Rows, r)
			fmt.Fprintln(signature, module, r.Refused)
		}
		if len(f.Nodes) <= mostApart {
			signature.WriteString(string(node.Name))
		}
		if bySignature[signature.String()] == nil {
			bySignature[signature.String()] = b
			d.Boxes = append(d.Boxes, b)
		}
		b = bySignature[signature.String()]
		b.Members = append(b.Members, node.Name)
	}
	d.trim(f.Bindings)
	boxes := map[spec.Instance]*box{}
	for _, b := range d.Boxes {
		for _, name := range b.Members {
			boxes[spec.Instance{Node: name}] = b
		}
	}
	return boxes
}

func refusedInstances(images []Image) map[Place]bool {
	refused := map[Place]bool{}
	for _, i := range images {
		for _, place := range i.Places {
			place.Release = 0
			if i.Verdict != policy.Accepted && place.Presence != Kept {
				refused[place] = true
				// The module's next version has it too.
				place.Presence = Planned
				refused[place] = refused[place] || i.InProject
			}
		}
	}
	return refused
}

// trim keeps the boxes that stand for the most nodes and consumers.
func (d *diagram) trim(bindings []Binding) {
	if len(d.Boxes) <= mostBoxes {
		return
	}
	consumers := map[spec.Name]int{}
	weights := map[*box]int{}
	for _, w := range bindings {
		consumers[w.Provider.Node]++
	}
	for _, b := range d.Boxes {
		for _, name := range b.Members {
			weights[b] += 1 + consumers[name]
		}
	}
	slices.SortStableFunc(d.Boxes, func(a, b *box) int { return weights[b] - weights[a] })
	for _, b := range d.Boxes[mostBoxes:] {
		d.Omitted += len(b.Members)
	}
	d.Boxes = d.Boxes[:mostBoxes]
}

func (d *diagram) record(boxes map[spec.Instance]*box, i spec.Instance) *row {
	if boxes[i] == nil {
		b := &box{Members: []spec.Name{"outside the fleet"}, IsRecord: true}
		b.Rows = []*row{{Module: Module{Name: i.Module, Version: "record", Presence: Running}, box: b}}
		boxes[i] = b
		d.Boxes = append(d.Boxes, b)
	}
	return boxes[i].Rows[0]
}
