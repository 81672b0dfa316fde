// Package waive writes waivers for what blocks some images today into outfit.yaml.
package waive

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
)

// Terms are what all the waivers of one change share.
type Terms struct {
	Until  policy.Day
	Reason string
}

// ParseTerms refuses a day that is over, and a reason that says nothing.
func ParseTerms(until, reason string, now time.Time) (Terms, error) {
	terms := Terms{Reason: reason}
	if err := terms.Until.UnmarshalText([]byte(until)); err != nil {
		return terms, fault.Invalid.Errorf("--until: %w", err)
	}
	switch {
	case terms.Until.IsOver(now):
		return terms, fault.Invalid.Errorf("--until %s is in the past; today is %s in UTC", until, now.UTC().Format(time.DateOnly))
	case strings.TrimSpace(reason) == "" || reason == placeholderReason:
		return terms, fault.Invalid.Errorf("--reason must say why it is safe to run these images as they are")
	case !utf8.ValidString(reason):
		return terms, fault.Invalid.Errorf("--reason is not UTF-8 text")
	}
	return terms, nil
}

const placeholderReason = "WHY THIS IS SAFE"

// SuggestedTerms are for a hint: 30 days, and a reason that the user must replace.
func SuggestedTerms(now time.Time) Terms {
	return Terms{Until: policy.DayOf(now.AddDate(0, 0, 30)), Reason: placeholderReason}
}

// For returns the waivers that admit an image as it is today.
func (t Terms) For(result gate.Result) []policy.Waiver {
	waivers := slices.Clone(result.NeededWaivers)
	for i := range waivers {
		waivers[i].Image = result.Name
		waivers[i].Until = t.Until
		waivers[i].Reason = t.Reason
	}
	return waivers
}

// Entry returns a waiver as gate.waivers has it.
func Entry(w policy.Waiver) yamldoc.Record {
	record := yamldoc.Record{
		{Key: "image", Value: w.Image},
		{Key: "id", Value: w.ID},
		{Key: "package", Value: w.Package},
		{Key: "path", Value: w.Path},
		{Key: "until", Value: w.Until.String()},
		{Key: "reason", Value: w.Reason},
	}
	return slices.DeleteFunc(record, func(field yamldoc.RecordField) bool { return field.Value == "" })
}

// Change is an edit of outfit.yaml that is yet to be written.
type Change struct {
	// Waivers is empty if nothing blocks.
	Waivers []policy.Waiver
	// Expired are the project's waivers whose place the new ones take. They stay in the file.
	Expired []policy.Waiver

	layout        project.Layout
	before, after []byte
}

// Prepare judges the named images for those platforms, and promotes none. It fails unless waivers would admit them all.
func Prepare(ctx context.Context, p *project.Project, g *gate.Gate, names []string, nodes gate.NodePlatforms, terms Terms) (*Change, error) {
	images, err := p.ImagesNamed(names)
	if err != nil {
		return nil, err
	}
	pins, err := g.Pinner(p).Lock(ctx, images)
	if err != nil {
		return nil, err
	}
	results, err := g.Judge(ctx, pins, images, nodes)
	if err != nil {
		return nil, err
	}
	if err := requireWaivable(results); err != nil {
		return nil, err
	}
	change := &Change{Waivers: []policy.Waiver{}, layout: p.Layout}
	for _, result := range results {
		change.Waivers = append(change.Waivers, terms.For(result)...)
		for _, w := range result.UsedWaivers {
			if !w.InForce(g.Now()) && !slices.Contains(change.Expired, w) {
				change.Expired = append(change.Expired, w)
			}
		}
	}
	if len(change.Waivers) == 0 {
		return change, nil
	}
	return change, change.edit()
}

func requireWaivable(results []gate.Result) error {
	var refused []gate.Result
	var lines []string
	for _, result := range results {
		if result.Unwaivable != "" {
			refused = append(refused, result)
			lines = append(lines, fmt.Sprintf("image %s can't be waived: %s", result.Name, result.Unwaivable))
		}
	}
	if len(refused) == 0 {
		return nil
	}
	return fault.KindOf(gate.Refusal(refused)).Errorf("%s\nnothing was written", strings.Join(lines, "\n"))
}

// edit works out the new file, and checks that it is a valid project with the new waivers.
func (c *Change) edit() (err error) {
	c.before, err = os.ReadFile(c.layout.SpecPath)
	if err != nil {
		return err
	}
	var entries []yamldoc.Record
	for _, w := range c.Waivers {
		entries = append(entries, Entry(w))
	}
	c.after, err = yamldoc.Append(project.File, c.before, []string{"gate", "waivers"}, entries)
	if err == nil {
		err = c.check()
	}
	if err == nil {
		return nil
	}
	hint := "nothing was written; add these to gate.waivers yourself:"
	for _, entry := range entries {
		hint += "\n  - " + entry.String()
	}
	return fault.WithHint(err, hint)
}

func (c *Change) check() error {
	var faults yamldoc.Faults
	edited := spec.ParseProject(project.File, c.after, &faults)
	if len(faults) > 0 {
		return fmt.Errorf("with these waivers %s would not be valid: %s", project.File, faults[0].Message)
	}
	read := map[policy.Waiver]bool{}
	for _, w := range edited.Gate.Waivers {
		read[w.Waiver] = true
	}
	for _, w := range c.Waivers {
		if !read[w] {
			return fmt.Errorf("%s would not read back as it was written", w)
		}
	}
	return nil
}

// Write replaces outfit.yaml atomically, unless someone has changed it since Prepare.
func (c *Change) Write() error { return c.layout.ReplaceSpec(c.before, c.after) }
