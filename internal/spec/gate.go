package spec

import (
	"fmt"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/document"
	"github.com/outfit/outfit/internal/placeholder"
	"github.com/outfit/outfit/internal/policy"
)

// Gate is the `gate` block.
type Gate struct {
	Scanner         Scanner         `json:"scanner"`
	Advisories      []AdvisoryPath  `json:"advisories"`
	MaxAdvisoryAge  MaxAge          `json:"max_advisory_age"`
	RejectAtOrAbove policy.Severity `json:"reject_at_or_above"`
	OnlyFixable     bool            `json:"only_fixable"`
	Unrated         policy.Severity `json:"unrated"`
	Waivers         []Waiver        `json:"waivers"`

	Registry   document.Unbuilt `json:"registry"`
	Signatures document.Unbuilt `json:"signatures"`
}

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

// Scanner can only be the built-in one.
type Scanner struct{}

// UnmarshalText refuses every other scanner.
func (*Scanner) UnmarshalText(text []byte) error {
	word, err := oneOf(text, "scanner", "builtin", "trivy", "grype", "zot")
	if err == nil && word != "builtin" {
		return fmt.Errorf("the scanner %q %s; use builtin", text, document.NotYet)
	}
	return err
}

// AdvisoryPath is a folder, zip or file of OSV records.
type AdvisoryPath LocalPath

// UnmarshalText validates the path.
func (p *AdvisoryPath) UnmarshalText(text []byte) error {
	if strings.Contains(string(text), "://") {
		return fmt.Errorf("a URL for advisories %s; download it and name the file", document.NotYet)
	}
	return (*LocalPath)(p).UnmarshalText(text)
}

// Waiver is an entry of gate.waivers.
type Waiver struct{ policy.Waiver }

// Validate refuses a waiver that would admit everything, or nothing.
func (w *Waiver) Validate(n *document.Node, faults *document.Faults) {
	switch {
	case w.ID == "" && w.Package == "":
		faults.Addf(n.At, "a waiver needs an id or a package")
	case w.IsUnassessed() && (w.Package != "" || w.Path != ""):
		faults.Addf(n.At, "an unassessed waiver is for the whole image, and takes no package or path")
	}
	if n.Has("path") && !strings.HasPrefix(w.Path, "/") {
		faults.Addf(n.Where("path"), "a waiver's path is an absolute path in the image")
	}
	for key, text := range map[string]string{"image": w.Image, "reason": w.Reason, "id": w.ID, "package": w.Package} {
		if key != "reason" && placeholder.In(text) {
			faults.Addf(n.Where(key), "a waiver takes no placeholders")
		}
		if n.Has(key) && n.Get(key).Kind == document.Text && strings.TrimSpace(text) == "" {
			faults.Addf(n.Where(key), "a waiver's %s can't be blank", key)
		}
	}
}
