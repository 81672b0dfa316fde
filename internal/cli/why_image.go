package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/inventory"
	"github.com/outfit/outfit/internal/fleet/report"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/node/resource"
)

// flawPattern matches an advisory's id, such as CVE-2024-0727 or GHSA-9v9h-cgj8-h64p.
var flawPattern = regexp.MustCompile(`^([A-Z]{2,}[A-Za-z0-9]*|cve|ghsa)-(.*[-:].+|\d+)$`)

type sightingsReport struct {
	Images []sighted `json:"images"`
	// Unjudged are the images that may be affected too.
	Unjudged []sighted `json:"unjudged"`
	failure
}

type sighted struct {
	Name     string           `json:"name"`
	Digest   digest.Digest    `json:"digest"`
	Verdict  policy.Verdict   `json:"verdict"`
	Reason   string           `json:"reason"`
	Findings []policy.Finding `json:"findings,omitempty"`
	Packages []gate.Package   `json:"packages,omitempty"`
	Nodes    []report.Place   `json:"nodes"`
	// Layers are set for an image that was asked about, and Files for a path in it.
	Layers []gate.Layer `json:"layers,omitempty"`
	Files  []gate.File  `json:"files,omitempty"`
}

func sightedOf(s inventory.ImageUsage) sighted {
	return sighted{Name: s.Name, Digest: s.Digest, Verdict: s.Verdict, Reason: s.Reason, Nodes: append([]report.Place{}, s.Places...)}
}

// whyInImages looks for a flaw or a package in every image.
func (a *app) whyInImages(ctx context.Context, f *fleet.Fleet, name string) error {
	sightings, err := inventory.ListImages(ctx, f, func(resource.Image) bool { return true })
	if err != nil {
		return err
	}
	report := &sightingsReport{Images: []sighted{}, Unjudged: []sighted{}}
	var errs []error
	for _, s := range sightings {
		found := sightedOf(s)
		found.Packages, found.Findings = s.Find(name), findingsOf(s.Findings, name)
		switch {
		case len(found.Packages)+len(found.Findings) > 0:
			report.Images = append(report.Images, found)
			a.print(sightedText(found))
		case !s.Judged():
			report.Unjudged, errs = append(report.Unjudged, found), append(errs, fmt.Errorf("there is no telling whether %s has it: %s", sightedName(found), s.Reason))
		case s.Verdict == policy.Unassessed || len(s.NotCovered) > 0:
			a.progress.Warn(fmt.Sprintf("%s may have it where no scan reaches: %s", sightedName(found), strings.Join(append(s.NotCovered, s.Reason)[:max(len(s.NotCovered), 1)], "; ")))
		}
	}
	if a.report = report; len(report.Images) > 0 || len(errs) > 0 {
		return errors.Join(errs...)
	}
	if !flawPattern.MatchString(name) {
		known := inventory.ImageNames(f)
		for module := range maps.Keys(f.Project.Modules) {
			known = append(known, string(module))
		}
		return fault.Invalid.Errorf("the project has no module, image or package %q%s", name, text.Suggest(name, slices.Sorted(slices.Values(known))))
	}
	a.printf("By the advisories at hand, %s is in none of the %s of the project and its kept releases.\n", name, text.Count(len(sightings), "image"))
	return nil
}

func findingsOf(findings []policy.Finding, name string) []policy.Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f policy.Finding) bool {
		return !slices.ContainsFunc(append([]string{f.ID, f.Package, f.Source}, f.Aliases...), func(own string) bool { return strings.EqualFold(own, name) })
	})
}

func sightedName(s sighted) string {
	if s.Digest == "" {
		return s.Name
	}
	return resource.Image{Name: s.Name, Digest: s.Digest}.Short()
}

func sightedText(s sighted) string {
	var packages []string
	for _, p := range s.Packages {
		packages = append(packages, fmt.Sprintf("    %s %s\t%s\n", p.Name, p.Version, p.Path))
	}
	text := fmt.Sprintf("%s is %s: %s\n", sightedName(s), s.Verdict, s.Reason) +
		aligned(slices.Compact(slices.Sorted(slices.Values(packages)))) + aligned(findingRows(s.Findings, true))
	// Nodes that have it in the same way share a line.
	var ways []string
	nodes := map[string][]string{}
	for _, place := range s.Nodes {
		way := placeText(place)
		if nodes[way] = append(nodes[way], string(place.Node)); len(nodes[way]) == 1 {
			ways = append(ways, way)
		}
	}
	for _, way := range ways {
		text += fmt.Sprintf("  %s, on %s\n", way, strings.Join(nodes[way], ", "))
	}
	if len(ways) == 0 {
		text += "  is on no node\n"
	}
	return text
}

func placeText(place report.Place) string {
	switch place.Presence {
	case report.Running:
		return fmt.Sprintf("runs in %s, as of release %d", place.Module, place.Release)
	case report.Unconfirmed:
		return fmt.Sprintf("may run in %s, as of release %d, since an apply didn't finish there", place.Module, place.Release)
	case report.Kept:
		return fmt.Sprintf("is kept for a rollback of %s to release %d", place.Module, place.Release)
	default:
		return fmt.Sprintf("comes to %s with the next apply", place.Module)
	}
}
