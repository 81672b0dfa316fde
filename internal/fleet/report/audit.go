// Package report is a fleet as an auditor wants it, and that as one HTML page. It takes no setting and
// no resource's content, so it can hold no secret.
package report

import (
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/build/layers"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// Fleet is the whole report.
type Fleet struct {
	Project  spec.Name       `json:"project"`
	At       time.Time       `json:"at"`
	Outfit   string          `json:"outfit"`
	Policy   Policy          `json:"policy"`
	Nodes    []Node          `json:"nodes"`
	Bindings []Binding       `json:"bindings"`
	Images   []Image         `json:"images"`
	Waivers  []Waiver        `json:"waivers"`
	Ports    []Port          `json:"ports"`
	Releases []state.Release `json:"releases"`
	// HasBackups is false if no node makes any. Otherwise the nodes have been asked for their Data.
	HasBackups bool   `json:"has_backups"`
	Data       []Data `json:"data,omitempty"`
	// Gaps are what couldn't be told.
	Gaps []string `json:"gaps"`
}

// Presence is how something is on a node.
type Presence string

// The presences.
const (
	// Running is in the node's last release, and Unconfirmed in one that it may have.
	Running     Presence = "running"
	Unconfirmed Presence = "unconfirmed"
	// Kept is there for a rollback.
	Kept Presence = "kept"
	// Planned is what the next apply would bring.
	Planned Presence = "planned"
)

// Policy is what the verdicts went by.
type Policy struct {
	Scanner         spec.Scanner    `json:"scanner"`
	RejectAtOrAbove policy.Severity `json:"reject_at_or_above"`
	OnlyFixable     bool            `json:"only_fixable"`
	Unrated         policy.Severity `json:"unrated"`
	// MaxAdvisoryAge is a duration, or off.
	MaxAdvisoryAge string `json:"max_advisory_age"`
	// Signed has the patterns of the images that must be.
	Signed []string `json:"signed"`
	// VEX has the files whose statements count.
	VEX []string `json:"vex,omitempty"`
}

// Node is a machine of the project or of its state.
type Node struct {
	Name      spec.Name `json:"name"`
	Address   string    `json:"address,omitempty"`
	Site      spec.Name `json:"site,omitempty"`
	InProject bool      `json:"in_project"`
	// Release is 0 for one that was never applied.
	Release int      `json:"release"`
	Modules []Module `json:"modules"`
}

// Module is an instance on a node. One that is to change its version is there twice.
type Module struct {
	Name     spec.Name `json:"name"`
	Version  string    `json:"version"`
	Presence Presence  `json:"presence"`
}

// Binding joins a consumer to its provider.
type Binding struct {
	Consumer  spec.Instance `json:"consumer"`
	Provision spec.Name     `json:"provision"`
	Provider  spec.Instance `json:"provider"`
	Presence  Presence      `json:"presence"`
}

// Image is a digest, today's verdict on it, and where it is.
type Image struct {
	Name   string        `json:"name"`
	Digest digest.Digest `json:"digest"`
	// InProject means that it is the digest that the project has under its name.
	InProject bool `json:"in_project"`
	policy.Judgement
	Provenance []Origin `json:"provenance"`
	Places     []Place  `json:"nodes"`
}

// Origin is some layers in a row that came from one source. They count from 1, at the bottom.
type Origin struct {
	Platform string        `json:"platform"`
	First    int           `json:"first_layer"`
	Last     int           `json:"last_layer"`
	Source   layers.Source `json:"source"`
}

// Place is a module on a node that has an image.
type Place struct {
	spec.Instance
	Presence Presence `json:"presence"`
	Release  int      `json:"release,omitempty"`
}

// Waiver is one of the gate's.
type Waiver struct {
	Image   string `json:"image"`
	ID      string `json:"id,omitempty"`
	Package string `json:"package,omitempty"`
	Path    string `json:"path,omitempty"`
	Until   string `json:"until"`
	Reason  string `json:"reason"`
	InForce bool   `json:"in_force"`
	// Matches are the images in which it matches something.
	Matches []string `json:"matches"`
}

// Port is one that a module opens.
type Port struct {
	render.PortUse
	Presence Presence `json:"presence"`
}
