package inventory

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/build"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/report"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/secret"
)

// Audit says what the state has on each node, what the next apply would add, and what the gate
// makes of it all today. It asks the nodes only about their backups.
func Audit(ctx context.Context, f *fleet.Fleet) (*report.Fleet, error) {
	usages, err := ListImages(ctx, f, func(resource.Image) bool { return true })
	if err != nil {
		return nil, err
	}
	p := f.Project
	r := &report.Fleet{
		Project:  p.Spec.Name,
		At:       f.Gate.Now().UTC().Truncate(time.Second),
		Outfit:   version.Outfit,
		Policy:   policyOf(p.Spec.Gate),
		Nodes:    []report.Node{},
		Bindings: []report.Binding{},
		Images:   []report.Image{},
		Ports:    []report.Port{},
		Releases: append([]state.Release{}, p.State.History()...),
		Gaps:     []string{},
	}
	if err := p.State.Gaps(); err != nil {
		r.Gaps = append(r.Gaps, err.Error())
	}
	for _, node := range secret.Nodes(p) {
		r.Nodes = append(r.Nodes, auditNode(f, node))
		r.Bindings = append(r.Bindings, bindingsOf(f, node.Name)...)
	}
	for _, s := range usages {
		auditImage(ctx, r, s)
	}
	r.Waivers = waiversOf(p.Spec.Gate, usages, r.At)
	auditPorts(f, r)
	auditData(ctx, f, r)
	return r, ctx.Err()
}

func policyOf(g spec.Gate) report.Policy {
	p := report.Policy{
		Scanner:         g.Scanner,
		RejectAtOrAbove: g.RejectAtOrAbove,
		OnlyFixable:     g.OnlyFixable,
		Unrated:         g.Unrated,
		MaxAdvisoryAge:  "off",
		Signed:          []string{},
	}
	if g.MaxAdvisoryAge != 0 && g.Scanner != spec.Zot {
		p.MaxAdvisoryAge = resource.Duration(g.MaxAdvisoryAge).String()
	}
	for _, signature := range g.Signatures {
		p.Signed = append(p.Signed, signature.Image)
	}
	for _, file := range g.VEX {
		p.VEX = append(p.VEX, string(file))
	}
	return p
}

func auditNode(f *fleet.Fleet, enrolment secret.Enrolment) report.Node {
	p, name := f.Project, enrolment.Name
	held := p.State.Nodes[name]
	node := report.Node{
		Name:      name,
		Site:      p.Spec.Nodes[name].Site,
		InProject: enrolment.InProject,
		Release:   held.Confirmed().Number,
		Modules:   []report.Module{},
	}
	node.Address = cmp.Or(held.Host, string(p.Spec.Nodes[name].Address))
	if held.Address.IsValid() {
		node.Address = held.Address.String()
	}
	add := func(module report.Module) {
		if !slices.ContainsFunc(node.Modules, func(m report.Module) bool { return m.Name == module.Name && m.Version == module.Version }) {
			node.Modules = append(node.Modules, module)
		}
	}
	for _, turn := range slices.Backward(held.Possible()) {
		instances := p.State.Setups[turn.Setup].Instances
		for _, module := range slices.Sorted(maps.Keys(instances)) {
			add(report.Module{Name: module, Version: instances[module].Version, Presence: presenceAt(held, turn)})
		}
	}
	for _, placed := range p.Placement.Nodes[name] {
		add(report.Module{Name: placed.Module, Version: p.Modules[placed.Use.Module].Version.String(), Presence: report.Planned})
	}
	slices.SortStableFunc(node.Modules, func(a, b report.Module) int { return cmp.Compare(a.Name, b.Name) })
	return node
}

func bindingsOf(f *fleet.Fleet, node spec.Name) (bindings []report.Binding) {
	add := func(module, provision spec.Name, provider spec.Instance, presence report.Presence) {
		if !slices.ContainsFunc(bindings, func(w report.Binding) bool {
			return w.Consumer.Module == module && w.Provision == provision && w.Provider == provider
		}) {
			bindings = append(bindings, report.Binding{
				Consumer:  spec.Instance{Node: node, Module: module},
				Provision: provision,
				Provider:  provider,
				Presence:  presence,
			})
		}
	}
	held := f.Project.State.Nodes[node]
	for _, turn := range slices.Backward(held.Possible()) {
		for _, b := range f.Project.State.Setups[turn.Setup].Bindings {
			add(b.Module, b.Provision, b.Provider, presenceAt(held, turn))
		}
	}
	for _, placed := range f.Project.Placement.Nodes[node] {
		for _, b := range placed.Bindings {
			add(placed.Module, b.Provision, b.Provider, report.Planned)
		}
	}
	return bindings
}

func auditImage(ctx context.Context, r *report.Fleet, s ImageUsage) {
	i := report.Image{
		Name:       s.Name,
		Digest:     s.Digest,
		InProject:  s.Declared,
		Judgement:  s.Judgement,
		Places:     append([]report.Place{}, s.Places...),
		Provenance: []report.Origin{},
	}
	layers, err := s.Layers(ctx)
	i.Provenance = originsOf(layers)
	name := strings.TrimSuffix(resource.Image{Name: s.Name, Digest: s.Digest}.Short(), "@")
	switch {
	// A fresh checkout often can't have one that only waits for a rollback. The page shows it as failed.
	case !s.Declared && !slices.ContainsFunc(s.Places, func(p report.Place) bool { return p.Presence != report.Kept }):
	case !s.Judged():
		r.Gaps = append(r.Gaps, fmt.Sprintf("image %s can't be judged: %s", name, s.Reason))
	case err != nil:
		r.Gaps = append(r.Gaps, fmt.Sprintf("the layers of image %s can't be traced: %v", name, err))
	}
	r.Images = append(r.Images, i)
}

func originsOf(layers []build.Layer) []report.Origin {
	origins := []report.Origin{}
	for _, layer := range layers {
		if last := len(origins) - 1; last >= 0 && origins[last].Platform == layer.Platform && reflect.DeepEqual(origins[last].Source, layer.Source) {
			origins[last].Last = layer.Number
		} else {
			origins = append(origins, report.Origin{
				Platform: layer.Platform,
				First:    layer.Number,
				Last:     layer.Number,
				Source:   layer.Source,
			})
		}
	}
	return origins
}

func waiversOf(g spec.Gate, usages []ImageUsage, now time.Time) []report.Waiver {
	waivers := []report.Waiver{}
	for _, w := range g.Policy().Waivers {
		matches := []string{}
		for _, s := range usages {
			if slices.Contains(s.UsedWaivers, w) {
				matches = append(matches, s.Name)
			}
		}
		waivers = append(waivers, report.Waiver{
			Image:   w.Image,
			ID:      w.ID,
			Package: w.Package,
			Path:    w.Path,
			Until:   w.Until.String(),
			Reason:  w.Reason,
			InForce: w.InForce(now),
			Matches: slices.Compact(matches),
		})
	}
	return waivers
}
