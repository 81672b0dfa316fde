package sbom

import (
	"io"
	"strings"

	spdxjson "github.com/spdx/tools-golang/json"
	"github.com/spdx/tools-golang/spdx/v2/common"
	spdx "github.com/spdx/tools-golang/spdx/v2/v2_3"
)

const (
	spdxDocumentID = "DOCUMENT"
	// Trivy knows the system by how its id begins.
	spdxSystemID = "OperatingSystem-0"
	noAssertion  = "NOASSERTION"
)

func (b bill) writeSPDX(w io.Writer) error {
	document := &spdx.Document{
		SPDXVersion: spdx.Version, DataLicense: spdx.DataLicense, SPDXIdentifier: spdxDocumentID,
		DocumentName: b.Name, DocumentNamespace: b.id.URN(), DocumentComment: b.remarks(),
		CreationInfo: &spdx.CreationInfo{Created: b.date(), Creators: []common.Creator{{CreatorType: "Tool", Creator: tool}}},
	}
	add := func(holder common.ElementID, relationship string, pkg *spdx.Package) {
		document.Packages = append(document.Packages, pkg)
		document.Relationships = append(document.Relationships, &spdx.Relationship{
			RefA: common.DocElementID{ElementRefID: holder}, RefB: common.DocElementID{ElementRefID: pkg.PackageSPDXIdentifier}, Relationship: relationship,
		})
	}
	image := spdxPackage(imageID, "CONTAINER", b.Name, b.Digest.String(), b.packageURL())
	image.PackageComment = "platform: " + b.Platform
	add(spdxDocumentID, common.TypeRelationshipDescribe, image)
	if b.release.ID != "" {
		add(imageID, common.TypeRelationshipContains, spdxPackage(spdxSystemID, "OPERATING-SYSTEM", b.system(), b.release.Version, ""))
	}
	for _, c := range b.components {
		pkg := spdxPackage(c.id, "LIBRARY", c.Name, c.version(), c.purl)
		holder := common.ElementID(imageID)
		pkg.PackageComment = "found in " + c.Path
		if c.isOSPackage() && b.release.ID != "" {
			// Trivy reads the source from these very words.
			pkg.PackageSourceInfo = "built package from: " + c.Source + " " + c.SourceVersion
			holder = spdxSystemID
		}
		add(holder, common.TypeRelationshipContains, pkg)
	}
	return spdxjson.Write(document, w, spdxjson.Indent("  "), spdxjson.EscapeHTML(false))
}

func (b bill) remarks() string {
	var lines []string
	for _, gap := range b.gaps {
		lines = append(lines, "Gap: "+gap)
	}
	for _, note := range b.unseen {
		lines = append(lines, "Not covered: "+note)
	}
	return strings.Join(lines, "\n")
}

func spdxPackage(id, purpose, name, version, purl string) *spdx.Package {
	pkg := &spdx.Package{
		PackageSPDXIdentifier: common.ElementID(id), PrimaryPackagePurpose: purpose, PackageName: name, PackageVersion: version,
		PackageDownloadLocation: noAssertion, IsFilesAnalyzedTagPresent: true,
	}
	if purl != "" {
		pkg.PackageExternalReferences = []*spdx.PackageExternalReference{{Category: common.CategoryPackageManager, RefType: common.TypePackageManagerPURL, Locator: purl}}
	}
	return pkg
}
