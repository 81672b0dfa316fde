package cli

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/build"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/inventory"
	"github.com/outfit/outfit/internal/fleet/report"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/node/resource"
)

// advisoryID matches an advisory's id, such as CVE-2024-0727 or GHSA-9v9h-cgj8-h64p.
var advisoryID = regexp.MustCompile(`^([A-Z]{2,}[A-Za-z0-9]*|cve|ghsa)-(.*[-:].+|\d+)$`)

type imagesReport struct {
	Images []imageAnswer `json:"images"`
	// Unjudged are the images that may be affected too.
	Unjudged []imageAnswer `json:"unjudged"`
	// UnknownID means that no advisory at hand names the flaw.
	UnknownID bool `json:"unknown_id,omitempty"`
	failure
}

// imageAnswer is what `why` says of one image.
type imageAnswer struct {
	Name     string           `json:"name"`
	Digest   digest.Digest    `json:"digest"`
	Verdict  policy.Verdict   `json:"verdict"`
	Reason   string           `json:"reason"`
	Findings []policy.Finding `json:"findings,omitempty"`
	Packages []gate.Package   `json:"packages,omitempty"`
	Nodes    []report.Place   `json:"nodes"`
	// NotCovered says why an image could not be ruled out.
	NotCovered []string `json:"not_covered,omitempty"`
	// Layers are set for an image that was asked about, and Files for a path in it.
	Layers []build.Layer `json:"layers,omitempty"`
	Files  []build.File  `json:"files,omitempty"`

	judgement policy.Judgement
}

func imageAnswerOf(s inventory.ImageUsage) imageAnswer {
	return imageAnswer{
		Name: s.Name, Digest: s.Digest, Verdict: s.Verdict, Reason: s.Reason,
		Nodes: append([]report.Place{}, s.Places...), judgement: s.Judgement,
	}
}

// whyInImages looks for a vulnerability or a package in every image.
func (a *app) whyInImages(ctx context.Context, f *fleet.Fleet, name string) error {
	images, err := inventory.ListImages(ctx, f, func(resource.Image) bool { return true })
	if err != nil {
		return err
	}
	report := &imagesReport{Images: []imageAnswer{}, Unjudged: []imageAnswer{}}
	a.report = report
	var notRuledOut strings.Builder
	var errs []error
	for _, image := range images {
		found := imageAnswerOf(image)
		found.Packages, err = image.Find(ctx, name)
		if err != nil {
			return fmt.Errorf("there is no telling whether %s has it: %w", answerName(found), err)
		}
		found.Findings = findingsOf(image.Findings, name)
		switch {
		case len(found.Packages)+len(found.Findings) > 0:
			report.Images = append(report.Images, found)
			a.print(answerText(found))
		case !image.Judged():
			report.Unjudged = append(report.Unjudged, found)
			errs = append(errs, fmt.Errorf("there is no telling whether %s has it: %s", answerName(found), image.Reason))
		case len(image.BlindSpots) > 0:
			found.NotCovered = image.BlindSpots
			report.Unjudged = append(report.Unjudged, found)
			fmt.Fprintf(&notRuledOut, "%s could not be ruled out: %s\n", answerName(found), strings.Join(found.NotCovered, "; "))
			notRuledOut.WriteString(placesText(found.Nodes))
		case len(image.NotCovered) > 0:
			a.progress.Warn(fmt.Sprintf("%s may have it where no scan reaches: %s", answerName(found), strings.Join(image.NotCovered, "; ")))
		}
	}
	a.print(notRuledOut.String())
	switch {
	case len(report.Images) > 0 || len(errs) > 0:
		return errors.Join(errs...)
	case !advisoryID.MatchString(name):
		return unknownName(f, name)
	case len(report.Unjudged) > 0:
		a.printf("No scan found %s, but %d of %s could not be ruled out.\n", name, len(report.Unjudged), text.Count(len(images), "image"))
	default:
		return a.sayInNone(ctx, name, images, report)
	}
	return nil
}

// sayInNone tells a flaw that was ruled out from an id that nothing is known of.
func (a *app) sayInNone(ctx context.Context, id string, images []inventory.ImageUsage, answer *imagesReport) error {
	var judged []gate.Result
	for _, image := range images {
		judged = append(judged, image.Result)
	}
	if prefix, rest, _ := strings.Cut(id, "-"); prefix == "cve" || prefix == "ghsa" {
		id = strings.ToUpper(prefix) + "-" + rest
	}
	unknown, err := a.gate.LacksAdvisory(ctx, id, judged)
	if err != nil {
		return err
	}
	answer.UnknownID = unknown
	all := text.Count(len(images), "image") + " of the project and its kept releases"
	if unknown {
		a.printf("No advisory for the %s names %s. It is mistyped, too new for the feeds, or about other software.\n", all, id)
	} else {
		a.printf("By the advisories at hand, %s is in none of the %s.\n", id, all)
	}
	return nil
}

func unknownName(f *fleet.Fleet, name string) error {
	known := inventory.ImageNames(f)
	for module := range f.Project.Modules {
		known = append(known, string(module))
	}
	return fault.Invalid.Errorf("the project has no module, image or package %q%s", name, text.Suggest(name, known))
}

// findingsOf returns those of a vulnerability or a package.
func findingsOf(findings []policy.Finding, name string) []policy.Finding {
	isName := func(own string) bool { return strings.EqualFold(own, name) }
	return slices.DeleteFunc(slices.Clone(findings), func(f policy.Finding) bool {
		return !slices.ContainsFunc(append(f.IDs(), f.Package, f.Source), isName)
	})
}

func answerName(s imageAnswer) string {
	if s.Digest == "" {
		return s.Name
	}
	return resource.Image{Name: s.Name, Digest: s.Digest}.Short()
}

func answerText(s imageAnswer) string {
	var packages []string
	for _, p := range s.Packages {
		packages = append(packages, fmt.Sprintf("    %s %s\t%s\n", p.Name, p.Version, p.Path))
	}
	slices.Sort(packages)
	return fmt.Sprintf("%s is %s: %s\n", answerName(s), s.Verdict, s.Reason) +
		aligned(slices.Compact(packages)) + findingsText(s.judgement, s.Findings) + placesText(s.Nodes)
}

// placesText has one line for all the nodes that have an image in the same way.
func placesText(places []report.Place) string {
	if len(places) == 0 {
		return "  is on no node\n"
	}
	var ways []string
	nodes := map[string][]string{}
	for _, place := range places {
		way := placeText(place)
		if nodes[way] == nil {
			ways = append(ways, way)
		}
		nodes[way] = append(nodes[way], string(place.Node))
	}
	var out strings.Builder
	for _, way := range ways {
		fmt.Fprintf(&out, "  %s, on %s\n", way, strings.Join(nodes[way], ", "))
	}
	return out.String()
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
