// Package vex reads OpenVEX documents, and marks the findings that they rule out.
package vex

import (
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/oci"
)

// Document is one file's statements.
type Document struct {
	// File is the document's name in messages.
	File string

	statements []statement
	// byName and byAlias hold indexes into statements, by a vulnerability's id in upper case.
	byName, byAlias map[string][]int
}

type statement struct {
	products []product
	time     time.Time
	// excuse is why the products are safe. It is empty if they are affected, or may be.
	excuse string
}

// Image is one platform of an image, as a product can name it.
type Image struct {
	// Digests are those of the pinned image and of the platform's own manifest.
	Digests []digest.Digest
	// Names are the image's at the gate, and its upstream repository with the registry.
	Names []string
	// Tag is the upstream's, if the digest is known to have come from one.
	Tag      string
	Platform oci.Platform
}

// Apply returns the findings, with a reason in each that the latest statement about it rules out.
// The policy still lets malware block.
func Apply(documents []Document, image Image, findings []policy.Finding) []policy.Finding {
	if len(documents) == 0 {
		return findings
	}
	findings = slices.Clone(findings)
	for i, f := range findings {
		latest, file := latestAbout(documents, image, f)
		if latest.excuse != "" && f.NotAffected == "" {
			findings[i].NotAffected = file + " states " + latest.excuse
			findings[i].VEXFile = file
		}
	}
	return findings
}

// latestAbout returns the zero statement if there is none. Of equally late ones, the last to be listed counts.
func latestAbout(documents []Document, image Image, f policy.Finding) (latest statement, file string) {
	for _, document := range documents {
		for _, s := range document.about(f) {
			if !s.time.Before(latest.time) && s.covers(image, f) {
				latest = s
				file = document.File
			}
		}
	}
	return latest, file
}

// about returns the statements on a finding's vulnerability, in order. It isn't enough to
// share an alias, since that may be a bulletin for several vulnerabilities.
func (d Document) about(f policy.Finding) []statement {
	indexes := slices.Clone(d.byAlias[strings.ToUpper(f.ID)])
	for _, id := range f.IDs() {
		indexes = append(indexes, d.byName[strings.ToUpper(id)]...)
	}
	slices.Sort(indexes)
	var statements []statement
	for _, i := range slices.Compact(indexes) {
		statements = append(statements, d.statements[i])
	}
	return statements
}

// covers resolves doubt against the image: it takes certainty to excuse a finding, and none to withdraw an excuse.
func (s statement) covers(image Image, f policy.Finding) bool {
	needed := certain
	if s.excuse == "" {
		needed = possible
	}
	return slices.ContainsFunc(s.products, func(p product) bool { return p.covers(image, f) >= needed })
}
