package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/project"
)

type mirrorReport struct {
	Images []gate.Result `json:"images"`
	// Published is set with --publish.
	Published []gate.Publication `json:"published,omitempty"`
	failure
}

func (a *app) mirrorCommand() *cobra.Command {
	var publish bool
	command := &cobra.Command{
		Use:     "mirror [IMAGE...]",
		Short:   "Compose or copy images, scan them, and promote those that the policy accepts",
		Example: "  outfit mirror\n  outfit mirror runner --publish\n  outfit mirror --sarif outfit.sarif",
		RunE: func(command *cobra.Command, names []string) error {
			a.gateOptions.Brief = !a.json && !command.Flags().Changed("sarif")
			return a.mirror(command.Context(), names, publish)
		},
	}
	command.Flags().BoolVar(&a.gateOptions.Recheck, "recheck", false, "check every stored blob, and ask upstream for new signatures and other referrers")
	command.Flags().BoolVar(&publish, "publish", false, "then copy the accepted images to the repositories under their publish key")
	return a.withSARIF(command)
}

func (a *app) mirror(ctx context.Context, names []string, publish bool) error {
	p, err := a.open(ctx)
	if err != nil {
		return err
	}
	images := p.Images()
	if len(names) > 0 {
		images, err = p.ImagesNamed(names)
		if err != nil {
			return err
		}
	}
	if publish && a.gate.Offline {
		return fault.Invalid.Errorf("--publish contacts a registry, so it doesn't go with --offline")
	}
	publishable := slices.ContainsFunc(images, func(i project.Image) bool { return len(i.Publications()) > 0 })
	if publish && !publishable {
		return fault.Invalid.Errorf("there is nothing to publish: none of these images has `publish`")
	}
	nodes := a.gate.PlatformsOf(p)
	if publish {
		nodes = nil // anyone may pull what is published, on any platform
	}
	_, results, err := a.gate.LockAndMirror(ctx, p, images, nodes)
	if err != nil {
		return err
	}
	a.showMirrored(results)
	if publish {
		if err := a.publishImages(ctx, images, results); err != nil {
			return errors.Join(gate.Refusal(results), err)
		}
	}
	if len(results) == 0 {
		a.print("The project has no images.\n")
	}
	if len(names) == 0 {
		for _, unused := range a.gate.Unused(results) {
			a.progress.Warn(unused)
		}
		err = a.gate.WarnOfSuperseded(ctx, p, p.NodeNames(), results)
	}
	return cmp.Or(err, gate.Refusal(results))
}

func (a *app) publishImages(ctx context.Context, images []project.Image, results []gate.Result) error {
	publications, err := a.gate.Publish(ctx, images, results)
	a.report = &mirrorReport{Images: results, Published: publications}
	rows := []string{"\n"}
	for _, p := range publications {
		remark := p.Reason
		if p.Outcome == gate.Published {
			remark = units.HumanSize(float64(p.Uploaded)) + " uploaded"
		}
		if p.Replaced != "" {
			remark += fmt.Sprintf("; the tag was at %.19s", p.Replaced)
		}
		rows = append(rows, strings.TrimSuffix(fmt.Sprintf("%s\t%s\t%s", p.Outcome, p.Reference, remark), "\t")+"\n")
	}
	a.print(aligned(rows))
	return err
}

func (a *app) showMirrored(results []gate.Result) {
	a.report = &mirrorReport{Images: results}
	a.showVerdicts(results)
}
