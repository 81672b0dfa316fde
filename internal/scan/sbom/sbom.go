// Package sbom writes an image's inventory as a software bill of materials.
package sbom

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/opencontainers/go-digest"
	"github.com/package-url/packageurl-go"

	"github.com/outfit/outfit/internal/scan"
)

// Format is a standard for bills of materials.
type Format string

// The formats, both in JSON.
const (
	CycloneDX Format = "cyclonedx"
	SPDX      Format = "spdx"
)

const tool = "outfit"

// Subject is the image that a document describes.
type Subject struct {
	Name     string
	Digest   digest.Digest
	Platform string
	// Created is the document's date.
	Created time.Time
}

func (s Subject) packageURL() string {
	return packageurl.NewPackageURL(packageurl.TypeOCI, "", strings.ToLower(path.Base(s.Name)), s.Digest.String(), nil, "").ToString()
}

// bill is what both formats say.
type bill struct {
	Subject
	id           uuid.UUID
	release      scan.Release
	components   []component
	gaps, unseen []string
}

type component struct {
	scan.Installed
	// id is the same in every document that has this package at this path.
	id, purl string
}

// Write writes one document. Equal arguments give equal bytes.
func Write(w io.Writer, format Format, subject Subject, inv scan.Inventory) error {
	switch b := billOf(subject, inv); format {
	case CycloneDX:
		return b.writeCycloneDX(w)
	case SPDX:
		return b.writeSPDX(w)
	default:
		return fmt.Errorf("%q is not a format; use %s or %s", format, CycloneDX, SPDX)
	}
}

func billOf(subject Subject, inv scan.Inventory) bill {
	b := bill{Subject: subject, release: inv.Release, gaps: inv.Gaps, unseen: inv.NotCovered}
	for _, pkg := range slices.Concat(inv.Installed, inv.Uncovered) {
		purl := pkg.PURL(inv.ReleaseOf(pkg))
		sum := sha256.Sum256([]byte(purl + " " + pkg.Path))
		b.components = append(b.components, component{pkg, fmt.Sprintf("package-%x", sum[:12]), purl})
	}
	slices.SortFunc(b.components, func(a, b component) int { return cmp.Or(cmp.Compare(a.purl, b.purl), cmp.Compare(a.Path, b.Path)) })
	b.components = slices.CompactFunc(b.components, func(a, b component) bool { return a.id == b.id })
	if len(b.components) == 0 && len(b.gaps) == 0 {
		b.gaps = []string{"no package was recognised"}
	}
	identity := fmt.Appendf(nil, "%q", slices.Concat([]string{b.Name, b.Digest.String(), b.Platform, b.date()}, b.gaps, b.unseen))
	for _, c := range b.components {
		identity = append(identity, c.id...)
	}
	b.id = uuid.NewSHA1(uuid.NameSpaceURL, identity)
	return b
}

func (b bill) date() string { return b.Created.UTC().Format(time.RFC3339) }

// system is the distribution's name as Trivy knows it. Other readers take it from each package's URL.
func (b bill) system() string {
	return cmp.Or(map[string]string{"rhel": "redhat", "almalinux": "alma", "mariner": "cbl-mariner", "amzn": "amazon", "ol": "oracle"}[b.release.ID], b.release.ID)
}

func (c component) isOSPackage() bool {
	return c.Kind == scan.KindDeb || c.Kind == scan.KindApk || c.Kind == scan.KindRPM
}

// version is written as the package's own tools write it.
func (c component) version() string {
	if c.Kind == scan.KindGo {
		return c.GoVersion()
	}
	return c.Version
}
