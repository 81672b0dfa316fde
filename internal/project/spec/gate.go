package spec

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/distribution/reference"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/project/placeholder"
)

// Gate is the `gate` block.
type Gate struct {
	Source          *yamldoc.Node     `doc:"source"`
	Registry        GateRegistry      `json:"registry"`
	Platforms       []oci.Platform    `json:"platforms"`
	Scanner         Scanner           `json:"scanner"`
	ScanTimeout     resource.Duration `json:"scan_timeout"`
	Advisories      []AdvisorySource  `json:"advisories"`
	MaxAdvisoryAge  MaxAge            `json:"max_advisory_age"`
	RejectAtOrAbove policy.Severity   `json:"reject_at_or_above"`
	OnlyFixable     bool              `json:"only_fixable"`
	Unrated         policy.Severity   `json:"unrated"`
	Signatures      []Signature       `json:"signatures"`
	VEX             []LocalPath       `json:"vex"`
	Waivers         []Waiver          `json:"waivers"`
}

// DefaultGate returns the gate of a project that says nothing of it.
func DefaultGate() Gate {
	return Gate{
		Scanner: Builtin, ScanTimeout: resource.Duration(10 * time.Minute), MaxAdvisoryAge: MaxAge(7 * 24 * time.Hour),
		RejectAtOrAbove: policy.High, OnlyFixable: true, Unrated: policy.High,
	}
}

// Validate refuses what the chosen scanner couldn't honour.
func (g *Gate) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	if n.Has("platforms") && n.Get("platforms").Kind == yamldoc.List && len(g.Platforms) == 0 {
		faults.Addf(n.Where("platforms"), "gate.platforms names no platform; list some, such as linux/amd64, or leave the key out")
	}
	if g.Scanner == Zot && !n.Has("registry") {
		faults.Addf(n.Where("scanner"), "Zot scans only its own images; name it in gate.registry")
	}
	if g.Scanner == Zot && n.Has("max_advisory_age") && g.MaxAdvisoryAge != 0 {
		faults.Addf(n.Where("max_advisory_age"), "Zot doesn't tell the age of its advisories, so this can't be enforced; remove it")
	}
	if g.Scanner == Builtin && n.Has("scan_timeout") {
		faults.Addf(n.Where("scan_timeout"), "scan_timeout is for trivy, grype and zot, not the built-in scanner")
	} else if g.ScanTimeout == 0 {
		faults.Addf(n.Where("scan_timeout"), "scan_timeout must be more than 0")
	}
}

// UsesPublicFeeds reports whether advisories come from OSV, because no other source is named.
func (g Gate) UsesPublicFeeds() bool { return g.Advisories == nil && !g.Source.Has("advisories") }

// Policy returns what the gate judges by.
func (g Gate) Policy() policy.Policy {
	p := policy.Policy{
		RejectAtOrAbove: g.RejectAtOrAbove,
		OnlyFixable:     g.OnlyFixable,
		Unrated:         g.Unrated,
		MaxAdvisoryAge:  time.Duration(g.MaxAdvisoryAge),
	}
	for _, w := range g.Waivers {
		p.Waivers = append(p.Waivers, w.Waiver)
	}
	return p
}

// GateRegistry is a registry's HOST[:PORT], and optionally a path in it.
type GateRegistry string

// UnmarshalText refuses a scheme, a tag, and a name that Docker would look for on its hub.
func (r *GateRegistry) UnmarshalText(text []byte) error {
	written := strings.TrimSuffix(string(text), "/")
	named, err := reference.ParseNamed(written + "/mirror/image")
	if err != nil || !reference.IsNameOnly(named) {
		return fmt.Errorf("%q is not a registry and path such as registry.example.com/shop", text)
	}
	*r = GateRegistry(written)
	return nil
}

// Scanner is what finds an image's vulnerabilities.
type Scanner string

// The scanners.
const (
	Builtin Scanner = "builtin"
	Trivy   Scanner = "trivy"
	Grype   Scanner = "grype"
	Zot     Scanner = "zot"
)

// UnmarshalText reads a scanner's name.
func (s *Scanner) UnmarshalText(text []byte) error {
	return setOneOf(s, text, "scanner")
}

// Words returns the choices.
func (Scanner) Words() []string {
	return []string{string(Builtin), string(Trivy), string(Grype), string(Zot)}
}

// AdvisorySource is a folder, zip, file or URL of OSV records.
type AdvisorySource string

// IsURL tells a feed from a path.
func (s AdvisorySource) IsURL() bool { return strings.Contains(string(s), "://") }

// UnmarshalText validates the path or URL.
func (s *AdvisorySource) UnmarshalText(text []byte) error {
	if err := (*LocalPath)(s).UnmarshalText(text); err != nil || !s.IsURL() {
		return err
	}
	if parsed, err := url.Parse(string(*s)); err != nil || parsed.Host == "" || parsed.Scheme != "https" && parsed.Scheme != "http" {
		// The text isn't repeated, because it may hold a password.
		return errors.New("a feed of advisories needs a whole https or http URL")
	}
	return nil
}

// Signature is an entry of gate.signatures.
type Signature struct {
	Source *yamldoc.Node `doc:"source"`
	Image  string        `json:"image" doc:"required"`
	Key    LocalPath     `json:"key" doc:"required"`
}

// Validate refuses a pattern that could match nothing.
func (s *Signature) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	if placeholder.In(s.Image) || n.Has("image") && strings.TrimSpace(s.Image) == "" {
		faults.Addf(n.Where("image"), "a signature's image is a name, or a pattern in which * matches anything")
	}
}

// Waiver is an entry of gate.waivers.
type Waiver struct{ policy.Waiver }

// Validate refuses a waiver that would admit everything, or nothing.
func (w *Waiver) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	switch {
	case w.ID == "" && w.Package == "":
		faults.Addf(n.At, "a waiver needs an id or a package")
	case w.IsForWholeImage() && (w.Package != "" || w.Path != ""):
		faults.Addf(n.At, "an %s waiver is for the whole image, and takes no package or path", strings.ToLower(w.ID))
	}
	if n.Has("path") && !strings.HasPrefix(w.Path, "/") {
		faults.Addf(n.Where("path"), "a waiver's path is an absolute path in the image")
	}
	for key, text := range map[string]string{"image": w.Image, "reason": w.Reason, "id": w.ID, "package": w.Package} {
		if key != "reason" && placeholder.In(text) {
			faults.Addf(n.Where(key), "a waiver takes no placeholders")
		}
		if n.Has(key) && n.Get(key).Kind == yamldoc.Text && strings.TrimSpace(text) == "" {
			faults.Addf(n.Where(key), "a waiver's %s can't be blank", key)
		}
	}
}
