package scan

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

// PackagesAnnotation lists the donor's packages that own a composed layer's files. It is in the manifest so that
// it is part of the digest, and stays with the layer in images that are based on this one.
const PackagesAnnotation = "dev.outfit.packages"

// mostFilesListed keeps a manifest small.
const mostFilesListed = 4

// CopiedPackages are the value of a PackagesAnnotation.
type CopiedPackages struct {
	Packages []CopiedPackage `json:"packages,omitempty"`
	// Gaps are the reasons why there may be more.
	Gaps []string `json:"gaps,omitempty"`
}

// CopiedPackage is a package of which a layer has some files, and no record.
type CopiedPackage struct {
	Kind          Kind     `json:"kind"`
	Name          string   `json:"name"`
	Version       string   `json:"version"`
	Source        string   `json:"source"`
	SourceVersion string   `json:"source_version"`
	Architecture  string   `json:"architecture,omitempty"`
	Module        string   `json:"module,omitempty"`
	Guesses       []string `json:"guesses,omitempty"`
	// Vendor is set only where nothing else shows that the package isn't the distribution's.
	Vendor bool `json:"vendor,omitempty"`
	// Release is the ID, VERSION_ID and VERSION of a distribution's package.
	Release [3]string `json:"release,omitzero"`
	// Files are the first few, and More means that there are others.
	Files []string `json:"files"`
	More  bool     `json:"more,omitempty"`
}

func copiedPackageOf(pkg Package, release Release) CopiedPackage {
	c := CopiedPackage{
		Kind: pkg.Kind, Name: pkg.Name, Version: pkg.Version, Source: pkg.Source, SourceVersion: pkg.SourceVersion,
		Architecture: pkg.Architecture, Module: pkg.Module, Guesses: pkg.Guesses,
	}
	if _, isUpstream := pkg.upstream(); isUpstream && pkg.VendorMaintains {
		c.Vendor = !vendorVersion.MatchString(pkg.Version)
	}
	if pkg.Kind.isOSPackage() {
		c.Release = [3]string{release.ID, release.Version, release.Title}
	}
	return c
}

// add records a package with its copied files, if there are any.
func (c *CopiedPackages) add(pkg CopiedPackage, files []string) {
	files = slices.Compact(slices.Sorted(slices.Values(files)))
	if len(files) > 0 {
		pkg.Files = files[:min(len(files), mostFilesListed)]
		pkg.More = len(files) > mostFilesListed
		c.Packages = append(c.Packages, pkg)
	}
}

// String returns the annotation's value, or "" if there is nothing to say.
func (c CopiedPackages) String() string {
	if len(c.Packages)+len(c.Gaps) == 0 {
		return ""
	}
	encoded, _ := json.Marshal(c) // it is text and lists
	return string(encoded)
}

func copiedPackagesOf(layer v1.Descriptor) CopiedPackages {
	text, has := layer.Annotations[PackagesAnnotation]
	if !has {
		return CopiedPackages{}
	} else if c, ok := parseCopiedPackages(text); ok {
		return c
	}
	return CopiedPackages{Gaps: []string{fmt.Sprintf("the annotation %s of the layer %s can't be read", PackagesAnnotation, layer.Digest)}}
}

// parseCopiedPackages takes only what String writes. The annotation has no version, so another form must not pass for an empty list.
func parseCopiedPackages(text string) (c CopiedPackages, ok bool) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if !json.Valid([]byte(text)) || decoder.Decode(&c) != nil { // a decoder ignores what follows the value
		return c, false
	}
	return c, len(c.Packages)+len(c.Gaps) > 0 && !slices.ContainsFunc(c.Packages, CopiedPackage.isIncomplete)
}

func (c CopiedPackage) isIncomplete() bool {
	return slices.Contains([]string{string(c.Kind), c.Name, c.Version, c.Source, c.SourceVersion}, "") || len(c.Files) == 0
}

// CopiedIn returns the packages that layers' annotations record, other than those that the inventory has itself.
func (inv Inventory) CopiedIn(layers []v1.Descriptor) Inventory {
	var added collector
	var known map[[3]string]bool
	for i, layer := range layers {
		recorded := copiedPackagesOf(layer)
		for _, gap := range recorded.Gaps {
			added.gap(gap)
		}
		if known == nil && len(recorded.Packages) > 0 {
			known = map[[3]string]bool{}
			for _, pkg := range inv.Installed {
				known[[3]string{pkg.Ecosystem, pkg.Name, pkg.Version}] = true
			}
		}
		for _, c := range recorded.Packages {
			pkg, err := c.installed()
			pkg.Layer = i + 1
			added.Superseded = append(added.Superseded, inv.programsOf(c, pkg)...)
			if key := [3]string{pkg.Ecosystem, pkg.Name, pkg.Version}; err != nil {
				added.gap(fmt.Sprintf("of its donor of %s: %v", pkg.Path, err))
				added.Uncovered = append(added.Uncovered, pkg)
			} else if !known[key] {
				known[key] = true
				added.Installed = append(added.Installed, pkg)
			}
		}
	}
	return added.Inventory
}

func (c CopiedPackage) installed() (pkg Installed, err error) {
	pkg = Installed{
		Package:   Package{c.Kind, c.Name, c.Version, c.Source, c.SourceVersion, c.Architecture, c.Module, c.Guesses, c.Vendor},
		Ecosystem: c.Kind.ecosystem(), Path: c.Files[0], Donated: true, Donor: Release{c.Release[0], c.Release[1], c.Release[2]},
	}
	if pkg.Ecosystem == "" {
		pkg.Ecosystem, err = pkg.Donor.ecosystemOf(pkg.Package)
	}
	return pkg, err
}

// programsOf returns the paths of the identified programs that are a copied package's files. The package
// stands for them: a distribution's build must not be held to upstream's version ranges.
func (inv Inventory) programsOf(c CopiedPackage, copied Installed) (paths []string) {
	for _, pkg := range inv.Installed {
		if pkg.Kind != KindProgram || pkg.Layer != copied.Layer || !copied.Kind.isOSPackage() {
			continue
		}
		release, _ := pkg.upstream()
		_, isUpstream := copied.upstream()
		isItsFile := slices.Contains(c.Files, pkg.Path) || c.More && copied.isBuildOf(release)
		if isItsFile && (isUpstream || !copied.isFromVendor()) {
			paths = append(paths, pkg.Path)
		}
	}
	return paths
}

// With returns the inventory plus what CopiedIn gave.
func (inv Inventory) With(added Inventory) Inventory {
	if len(added.Superseded) > 0 {
		inv.Installed = slices.DeleteFunc(slices.Clone(inv.Installed), func(pkg Installed) bool {
			return pkg.Kind == KindProgram && slices.Contains(added.Superseded, pkg.Path)
		})
	}
	inv.Installed = append(slices.Clip(inv.Installed), added.Installed...)
	inv.Uncovered = append(slices.Clip(inv.Uncovered), added.Uncovered...)
	inv.Gaps = append(slices.Clip(inv.Gaps), added.Gaps...)
	return inv
}
