package external

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/gate/policy"
)

type grypeReport struct {
	Matches         []grypeMatch
	AlertsByPackage []struct{ Alerts []struct{ Type string } }
	Source          struct {
		Target struct{ ImageID digest.Digest }
	}
	Distro     struct{ Name, Version string }
	Descriptor struct {
		DB struct {
			Status struct {
				SchemaVersion string
				Built         time.Time
				Valid         bool
			}
			Providers map[string]struct{}
		}
	}
}

type grypeMatch struct {
	Vulnerability struct {
		ID, Severity string
		Fix          struct{ Versions []string }
		Advisories   []struct{ ID string }
	}
	RelatedVulnerabilities []struct{ ID, Severity string }
	Artifact               struct {
		Name, Version string
		Upstreams     []struct{ Name string }
		Locations     []struct {
			Path        string
			Annotations struct{ Evidence string }
		}
	}
}

func parseGrypeReport(data []byte, config digest.Digest) (grypeReport, error) {
	report, err := decodeReport[grypeReport](data)
	switch database := report.Descriptor.DB; {
	case err != nil:
		return report, err
	case !strings.HasPrefix(database.Status.SchemaVersion, "v6."): // the report has no version of its own
		return report, unknownSchema(database.Status.SchemaVersion)
	case report.Matches == nil:
		return report, errors.New("its report has no list of matches; " + checkVersion)
	case !database.Status.Valid, len(database.Providers) == 0:
		return report, errors.New("its database is not valid or holds no records; run `grype db update`")
	default:
		return report, checkSubject(report.Source.Target.ImageID, config)
	}
}

func (r grypeReport) system() system {
	if r.Distro.Name == "busybox" { // a program that Grype lists as a package too
		return system{}
	}
	return system{r.Distro.Name, r.Distro.Version}
}

func (r grypeReport) isEndOfLife() bool {
	for _, pkg := range r.AlertsByPackage {
		for _, alert := range pkg.Alerts {
			if alert.Type == "distro-eol" {
				return true
			}
		}
	}
	return false
}

func (r grypeReport) findings() ([]policy.Finding, error) {
	var reported []policy.Finding
	for _, match := range r.Matches {
		reported = append(reported, match.finding())
	}
	return mergeAliases(reported)
}

func (m grypeMatch) finding() policy.Finding {
	flaw := m.Vulnerability
	f := policy.Finding{
		ID: flaw.ID, Package: m.Artifact.Name, Version: m.Artifact.Version, Path: m.path(),
		Fixed: strings.Join(flaw.Fix.Versions, ", "), Severity: severityOf(flaw.Severity),
	}
	for _, advisory := range flaw.Advisories {
		f.Aliases = append(f.Aliases, advisory.ID)
	}
	for _, related := range m.RelatedVulnerabilities {
		f.Aliases = append(f.Aliases, related.ID)
		f.Severity = max(f.Severity, severityOf(related.Severity))
	}
	if len(m.Artifact.Upstreams) > 0 {
		f.Source = m.Artifact.Upstreams[0].Name
	}
	return f
}

// path prefers the file that lists the package to such others as its copyright notice.
func (m grypeMatch) path() (found string) {
	for _, location := range m.Artifact.Locations {
		if found == "" || location.Annotations.Evidence == "primary" {
			found = path.Join("/", location.Path)
		}
		if location.Annotations.Evidence == "primary" {
			break
		}
	}
	return found
}

// grypePackages is Grype's report in CycloneDX, the only one that lists packages with no flaw.
type grypePackages struct {
	SpecVersion string
	Metadata    struct {
		Component struct{ Version digest.Digest }
	}
	Components []struct {
		Type, Name string
		Properties []struct{ Name, Value string }
	}
}

// parseGrypePackages returns the names of an image's packages by their type.
func parseGrypePackages(data []byte, manifest digest.Digest) (map[string][]string, error) {
	list, err := decodeReport[grypePackages](data)
	if err == nil && !strings.HasPrefix(list.SpecVersion, "1.") {
		err = unknownSchema(list.SpecVersion)
	}
	if err == nil {
		err = checkSubject(list.Metadata.Component.Version, manifest)
	}
	if err != nil {
		return nil, fmt.Errorf("listing its packages: %w", err)
	}
	packages := map[string][]string{}
	for _, component := range list.Components {
		if component.Type == "file" || component.Type == "operating-system" {
			continue
		}
		packageType := "packages of an unknown type"
		for _, property := range component.Properties {
			if property.Name == "syft:package:type" && property.Value != "" {
				packageType = property.Value
			}
		}
		packages[packageType] = append(packages[packageType], component.Name)
	}
	return packages, nil
}
