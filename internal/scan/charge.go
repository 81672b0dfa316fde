package scan

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

// ChargesAnnotation lists the donor's packages that own a composed layer's files. It is in the manifest so that
// it is part of the digest, and stays with the layer in images that are based on this one.
const ChargesAnnotation = "dev.outfit.packages"

// mostFilesListed keeps a manifest small.
const mostFilesListed = 4

// Charges are the value of a ChargesAnnotation.
type Charges struct {
	Packages []Charge `json:"packages,omitempty"`
	// Gaps are the reasons why there may be more.
	Gaps []string `json:"gaps,omitempty"`
}

// Charge is a package of which a layer has some files, and no record.
type Charge struct {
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

func chargeOf(pkg Package, release Release) Charge {
	c := Charge{
		Kind: pkg.Kind, Name: pkg.Name, Version: pkg.Version, Source: pkg.Source, SourceVersion: pkg.SourceVersion,
		Architecture: pkg.Architecture, Module: pkg.Module, Guesses: pkg.Guesses,
	}
	if _, isUpstream := pkg.upstream(); isUpstream && pkg.VendorMaintains {
		c.Vendor = !vendorVersion.MatchString(pkg.Version)
	}
	if pkg.Kind.isDistributed() {
		c.Release = [3]string{release.ID, release.Version, release.Title}
	}
	return c
}

// add charges a package with files, if there are any.
func (c *Charges) add(charge Charge, files []string) {
	files = slices.Compact(slices.Sorted(slices.Values(files)))
	if len(files) > 0 {
		charge.Files = files[:min(len(files), mostFilesListed)]
		charge.More = len(files) > mostFilesListed
		c.Packages = append(c.Packages, charge)
	}
}

// String returns the annotation's value, or "" if there is nothing to say.
func (c Charges) String() string {
	if len(c.Packages)+len(c.Gaps) == 0 {
		return ""
	}
	encoded, _ := json.Marshal(c) // it is text and lists
	return string(encoded)
}

func chargesOn(layer v1.Descriptor) Charges {
	text, has := layer.Annotations[ChargesAnnotation]
	if !has {
		return Charges{}
	} else if c, ok := parseCharges(text); ok {
		return c
	}
	return Charges{Gaps: []string{fmt.Sprintf("the annotation %s of the layer %s can't be read", ChargesAnnotation, layer.Digest)}}
}

// parseCharges takes only what String writes. The annotation has no version, so another form must not pass for no charges.
func parseCharges(text string) (c Charges, ok bool) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if !json.Valid([]byte(text)) || decoder.Decode(&c) != nil { // a decoder ignores what follows the value
		return c, false
	}
	return c, len(c.Packages)+len(c.Gaps) > 0 && !slices.ContainsFunc(c.Packages, Charge.isIncomplete)
}

func (c Charge) isIncomplete() bool {
	return slices.Contains([]string{string(c.Kind), c.Name, c.Version, c.Source, c.SourceVersion}, "") || len(c.Files) == 0
}

// Charged returns the packages that layers are charged with, other than those that the inventory has itself.
func (inv Inventory) Charged(layers []v1.Descriptor) Inventory {
	var charged collector
	var known map[[3]string]bool
	for i, layer := range layers {
		charges := chargesOn(layer)
		for _, gap := range charges.Gaps {
			charged.gap(gap)
		}
		if known == nil && len(charges.Packages) > 0 {
			known = map[[3]string]bool{}
			for _, pkg := range inv.Installed {
				known[[3]string{pkg.Ecosystem, pkg.Name, pkg.Version}] = true
			}
		}
		for _, c := range charges.Packages {
			pkg, err := c.installed()
			pkg.Layer = i + 1
			charged.Superseded = append(charged.Superseded, inv.programsOf(c, pkg)...)
			if key := [3]string{pkg.Ecosystem, pkg.Name, pkg.Version}; err != nil {
				charged.gap(fmt.Sprintf("of its donor of %s: %v", pkg.Path, err))
				charged.Uncovered = append(charged.Uncovered, pkg)
			} else if !known[key] {
				known[key] = true
				charged.Installed = append(charged.Installed, pkg)
			}
		}
	}
	return charged.Inventory
}

func (c Charge) installed() (pkg Installed, err error) {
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
func (inv Inventory) programsOf(c Charge, copied Installed) (paths []string) {
	for _, pkg := range inv.Installed {
		if pkg.Kind != KindProgram || pkg.Layer != copied.Layer || !copied.Kind.isDistributed() {
			continue
		}
		release, _ := pkg.upstream()
		_, judgedAsUpstream := copied.upstream()
		isItsFile := slices.Contains(c.Files, pkg.Path) || c.More && copied.isBuildOf(release)
		if isItsFile && (judgedAsUpstream || !copied.isFromVendor()) {
			paths = append(paths, pkg.Path)
		}
	}
	return paths
}

// With returns the inventory plus what Charged gave.
func (inv Inventory) With(charged Inventory) Inventory {
	if len(charged.Superseded) > 0 {
		inv.Installed = slices.DeleteFunc(slices.Clone(inv.Installed), func(pkg Installed) bool {
			return pkg.Kind == KindProgram && slices.Contains(charged.Superseded, pkg.Path)
		})
	}
	inv.Installed = append(slices.Clip(inv.Installed), charged.Installed...)
	inv.Uncovered = append(slices.Clip(inv.Uncovered), charged.Uncovered...)
	inv.Gaps = append(slices.Clip(inv.Gaps), charged.Gaps...)
	return inv
}
