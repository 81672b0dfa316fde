package oval

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/scan/osv"
)

// definition is one of Oracle's bulletins.
type definition struct {
	ID         string      `xml:"id,attr"`
	Platforms  []string    `xml:"metadata>affected>platform"`
	References []reference `xml:"metadata>reference"`
	Severity   string      `xml:"metadata>advisory>severity"`
	CVEs       []string    `xml:"metadata>advisory>cve"`
	Issued     struct {
		Date string `xml:"date,attr"`
	} `xml:"metadata>advisory>issued"`
	Criteria criteria `xml:"criteria"`
}

type reference struct {
	Source string `xml:"source,attr"`
	ID     string `xml:"ref_id,attr"`
}

// record and the types below are the part of OSV's schema that a definition fills.
type record struct {
	ID               string     `json:"id"`
	Modified         time.Time  `json:"modified"`
	Upstream         []string   `json:"upstream,omitempty"`
	Affected         []affected `json:"affected"`
	DatabaseSpecific struct {
		Severity string `json:"severity"`
	} `json:"database_specific"`
}

type affected struct {
	Package struct {
		Ecosystem string `json:"ecosystem"`
		Name      string `json:"name"`
	} `json:"package"`
	Ranges            []versionRange `json:"ranges"`
	EcosystemSpecific struct {
		Module string `json:"rpm_modularity"`
	} `json:"ecosystem_specific,omitzero"`
}

type versionRange struct {
	Type   string  `json:"type"`
	Events []event `json:"events"`
}

type event struct {
	Introduced string `json:"introduced,omitempty"`
	Fixed      string `json:"fixed,omitempty"`
}

func (d *definition) record() ([]byte, error) {
	bulletins := d.referencesTo("elsa")
	if len(bulletins) == 0 {
		return nil, errors.New("it names no bulletin of Oracle's, and only Oracle Linux's OVAL can be read")
	}
	fixes, err := d.fixes()
	if err != nil {
		return nil, err
	}
	r := record{ID: bulletins[0], Modified: parseTime(d.Issued.Date), Upstream: d.cves()}
	r.DatabaseSpecific.Severity = strings.TrimSpace(d.Severity)
	for _, f := range fixes {
		r.Affected = append(r.Affected, f.affected())
	}
	return json.Marshal(r)
}

func (f fix) affected() affected {
	var a affected
	a.Package.Ecosystem = osv.OracleLinux + ":" + f.release
	a.Package.Name = osv.OracleName(f.name, f.version, f.architecture)
	a.Ranges = []versionRange{{Type: "ECOSYSTEM", Events: []event{{Introduced: "0"}, {Fixed: f.version}}}}
	a.EcosystemSpecific.Module = f.module
	return a
}

func (d *definition) referencesTo(source string) []string {
	var ids []string
	for _, r := range d.References {
		if strings.EqualFold(r.Source, source) {
			ids = append(ids, strings.TrimSpace(r.ID))
		}
	}
	return ids
}

func (d *definition) cves() []string {
	cves := d.referencesTo("CVE")
	for _, cve := range d.CVEs {
		cves = append(cves, strings.TrimSpace(cve))
	}
	slices.Sort(cves)
	return slices.Compact(cves)
}

// parseTime reads an XML date or time, as UTC if it names no zone. It returns zero for anything
// else, so that a faulty date makes nothing look fresh.
func parseTime(text string) time.Time {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateOnly} {
		if parsed, err := time.Parse(layout, strings.TrimSpace(text)); err == nil {
			return parsed.UTC()
		}
	}
	return time.Time{}
}
