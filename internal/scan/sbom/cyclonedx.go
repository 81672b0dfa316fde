package sbom

import (
	"io"
	"strings"

	cdx "github.com/CycloneDX/cyclonedx-go"

	"github.com/outfit/outfit/internal/scan"
)

const imageID, systemID = "image", "operating-system"

func (b bill) writeCycloneDX(w io.Writer) error {
	components := []cdx.Component{}
	held := []string{}
	var distributed []string
	for _, c := range b.components {
		components = append(components, c.cycloneDX())
		if c.isOSPackage() && b.release.ID != "" {
			distributed = append(distributed, c.id)
		} else {
			held = append(held, c.id)
		}
	}
	dependencies := []cdx.Dependency{{Ref: imageID, Dependencies: &held}}
	if b.release.ID != "" {
		components = append(components, cdx.Component{BOMRef: systemID, Type: cdx.ComponentTypeOS, Name: b.system(), Version: b.release.Version})
		held = append(held, systemID)
		dependencies = append(dependencies, cdx.Dependency{Ref: systemID, Dependencies: &distributed})
	}
	document := cdx.NewBOM()
	document.SerialNumber = b.id.URN()
	document.Metadata = b.cycloneDXMetadata()
	document.Components = &components
	document.Dependencies = &dependencies
	// Even with nothing to remark, an image may hold software that leaves no trace.
	completeness := cdx.CompositionAggregateUnknown
	if len(b.gaps)+len(b.unseen) > 0 {
		completeness = cdx.CompositionAggregateIncomplete
	}
	document.Compositions = &[]cdx.Composition{{Aggregate: completeness, Assemblies: &[]cdx.BOMReference{imageID}}}
	return cdx.NewBOMEncoder(w, cdx.BOMFileFormatJSON).SetPretty(true).SetEscapeHTML(false).EncodeVersion(document, cdx.SpecVersion1_6)
}

func (b bill) cycloneDXMetadata() *cdx.Metadata {
	properties := []cdx.Property{{Name: "outfit:platform", Value: b.Platform}}
	for _, gap := range b.gaps {
		properties = append(properties, cdx.Property{Name: "outfit:gap", Value: gap})
	}
	for _, note := range b.unseen {
		properties = append(properties, cdx.Property{Name: "outfit:not-covered", Value: note})
	}
	return &cdx.Metadata{
		Timestamp:  b.date(),
		Tools:      &cdx.ToolsChoice{Components: &[]cdx.Component{{Type: cdx.ComponentTypeApplication, Name: tool}}},
		Component:  &cdx.Component{BOMRef: imageID, Type: cdx.ComponentTypeContainer, Name: b.Name, Version: b.Digest.String(), PackageURL: b.packageURL()},
		Properties: &properties,
	}
}

func (c component) cycloneDX() cdx.Component {
	out := cdx.Component{
		BOMRef: c.id, Type: cdx.ComponentTypeLibrary, Name: c.Name, Version: c.version(), PackageURL: c.purl,
		Evidence: &cdx.Evidence{Occurrences: &[]cdx.EvidenceOccurrence{{Location: c.Path}}},
	}
	if c.Kind == scan.KindMaven {
		out.Group, out.Name, _ = strings.Cut(c.Name, ":")
	}
	// Trivy ignores a URL's upstream, and would look a library up under its own name.
	if c.isOSPackage() {
		out.Properties = &[]cdx.Property{
			{Name: "aquasecurity:trivy:SrcName", Value: c.Source},
			{Name: "aquasecurity:trivy:SrcVersion", Value: c.SourceVersion},
		}
	}
	return out
}
