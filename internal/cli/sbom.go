package cli

import (
	"bytes"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/scan/sbom"
)

func (a *app) sbomCommand() *cobra.Command {
	var format, platform string
	command := &cobra.Command{
		Use:     "sbom IMAGE",
		Short:   "Print the packages of one of the project's images, or of any reference",
		Example: "  outfit sbom postgres/server --format spdx --platform linux/arm64",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.sbom(command.Context(), args[0], sbom.Format(strings.ToLower(format)), platform)
		},
	}
	command.Flags().StringVar(&format, "format", string(sbom.CycloneDX), "the bill's `format`: cyclonedx or spdx, each as JSON")
	command.Flags().StringVar(&platform, "platform", "", "the `platform` to describe (default: the only one, or this machine's architecture)")
	return command
}

func (a *app) sbom(ctx context.Context, subject string, format sbom.Format, platform string) error {
	if format != sbom.CycloneDX && format != sbom.SPDX {
		return fault.Invalid.Errorf("--format is %s or %s, not %q", sbom.CycloneDX, sbom.SPDX, format)
	}
	var wanted *oci.Platform
	if platform != "" {
		wanted = new(oci.Platform)
		if err := wanted.UnmarshalText([]byte(platform)); err != nil {
			return fault.Invalid.Errorf("--platform: %w", err)
		}
	}
	if _, err := a.openIfAny(ctx, a.withModules, project.GateFlags{}); err != nil {
		return err
	}
	found, err := gate.FindSubject(ctx, a.pinner(), subject)
	if err != nil {
		return err
	}
	contents, err := a.gate.Contents(ctx, found, wanted)
	if err != nil {
		return err
	}
	var document bytes.Buffer
	described := sbom.Subject{Name: subject, Digest: contents.Digest, Platform: contents.Platform.String(), Created: a.gate.Now()}
	if err := sbom.Write(&document, format, described, contents.Inventory); err != nil {
		return err
	}
	for _, gap := range contents.Inventory.Gaps {
		a.progress.Warn("the list may be incomplete: " + gap)
	}
	a.writeDocument(document.Bytes())
	return nil
}
