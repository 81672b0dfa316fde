package report

import (
	"fmt"
	"slices"
)

// Sizes in pixels. page.html draws to the same ones.
const (
	boxWidth, headHeight, rowHeight = 230, 34, 26
	columnGap, boxGap, margin       = 130, 20, 8
	mostColumns, gridColumns        = 5, 4
	// Columns spread over the page, and an arrow ends in a straight run that has room for its label.
	pageWidth, widestGap, straight = 1100, 420, 70
	// Past this, a short column that was centred would be off the screen.
	tallestCentred = 600
)

// arrange puts providers to the right of their consumers, and the boxes that no arrow joins to another in a grid below.
func (d *diagram) arrange() {
	joined := map[*box]bool{}
	for _, a := range d.Arrows {
		if a.from.box != a.to.box {
			joined[a.from.box] = true
			joined[a.to.box] = true
		}
	}
	d.assignColumns()
	var columns [mostColumns][]*box
	var alone []*box
	for _, b := range d.Boxes {
		b.Height = headHeight + len(b.Rows)*rowHeight + 6
		if joined[b] {
			columns[b.column] = append(columns[b.column], b)
		} else {
			alone = append(alone, b)
		}
	}
	d.placeInColumns(slices.DeleteFunc(columns[:], func(column []*box) bool { return len(column) == 0 }))
	d.placeInGrid(alone)
	for _, a := range d.Arrows {
		d.route(a)
	}
}

func (d *diagram) placeInColumns(columns [][]*box) {
	for _, column := range columns {
		d.Height = max(d.Height, heightOf(column))
	}
	gap := min(widestGap, max(columnGap+straight, (pageWidth-len(columns)*boxWidth)/max(1, len(columns)-1)))
	for i, column := range columns {
		y := margin + max(0, min(d.Height, tallestCentred)-heightOf(column))/2
		for _, b := range column {
			d.place(b, margin+i*(boxWidth+gap), y)
			y += b.Height + boxGap
		}
	}
}

// assignColumns doesn't follow an arrow that closes a cycle.
func (d *diagram) assignColumns() {
	var push func(b *box, path []*box)
	push = func(b *box, path []*box) {
		for _, a := range d.Arrows {
			to := a.to.box
			leadsOn := a.from.box == b && to != b && !slices.Contains(path, to)
			if leadsOn && to.column <= b.column && b.column < mostColumns-1 {
				to.column = b.column + 1
				push(to, append(path, b))
			}
		}
	}
	for _, b := range d.Boxes {
		if b.column == 0 {
			push(b, nil)
		}
	}
}

func heightOf(column []*box) (height int) {
	for _, b := range column {
		height += b.Height + boxGap
	}
	return height
}

func (d *diagram) placeInGrid(boxes []*box) {
	gap := boxGap
	if slices.ContainsFunc(d.Arrows, func(a *arrow) bool { return slices.Contains(boxes, a.from.box) }) {
		gap = columnGap
	}
	for line := range slices.Chunk(boxes, gridColumns-gap/columnGap) {
		tallest := 0
		for i, b := range line {
			d.place(b, margin+i*(boxWidth+gap), margin+d.Height)
			tallest = max(tallest, b.Height)
		}
		d.Height += tallest + boxGap
	}
}

func (d *diagram) place(b *box, x, y int) {
	b.X = x
	b.Y = y
	d.Width = max(d.Width, x+boxWidth+margin)
	for i, r := range b.Rows {
		r.Y = headHeight + i*rowHeight + rowHeight/2
	}
}

// route ends an arrow on its provider's left, or loops it round to the right if the provider isn't further right.
func (d *diagram) route(a *arrow) {
	fromX, fromY := a.from.box.X+boxWidth, a.from.box.Y+a.from.Y
	toX, toY := a.to.box.X, a.to.box.Y+a.to.Y
	labels, middle := &a.to.Left, (fromX+toX-straight)/2
	a.Path = fmt.Sprintf("M%d %dC%d %d %d %d %d %dH%d", fromX, fromY, middle, fromY, middle, toY, toX-straight, toY, toX)
	if toX <= a.from.box.X {
		const bend = columnGap / 3
		toX += boxWidth
		labels = &a.to.Right
		d.Width = max(d.Width, fromX+columnGap)
		a.Path = fmt.Sprintf("M%d %dC%d %d %d %d %d %d", fromX, fromY, fromX+bend, fromY, toX+bend, toY, toX, toY)
	}
	if label := clipped(string(a.Provision), 14); !slices.Contains(*labels, label) {
		*labels = append(*labels, label)
	}
}
