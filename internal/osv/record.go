// Package osv matches packages against advisories in the OSV format.
package osv

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/policy"
)

// Record is the part of an advisory that decides a match.
type Record struct {
	ID        string     `json:"id"`
	Modified  time.Time  `json:"modified"`
	Withdrawn string     `json:"withdrawn"`
	Aliases   []string   `json:"aliases"`
	Upstream  []string   `json:"upstream"`
	Affected  []affected `json:"affected"`
	rated
}

type affected struct {
	Package struct {
		Ecosystem string `json:"ecosystem"`
		Name      string `json:"name"`
		PURL      string `json:"purl"`
	} `json:"package"`
	Ranges   []versionRange `json:"ranges"`
	Versions []string       `json:"versions"`
	rated
}

type versionRange struct {
	Type   string  `json:"type"`
	Events []event `json:"events"`
}

type event struct {
	Introduced   string `json:"introduced"`
	Fixed        string `json:"fixed"`
	LastAffected string `json:"last_affected"`
	Limit        string `json:"limit"`
}

// ParseRecord reads one advisory. It refuses one that could only ever match nothing
// by mistake, since skipping it might admit what it describes.
func ParseRecord(data []byte) (*Record, error) {
	var record Record
	if err := json.Unmarshal(data, &record); err != nil {
		return nil, err
	}
	if record.ID == "" {
		return nil, errors.New("it has no id")
	}
	for _, a := range record.Affected {
		// An entry with no package at all is about a git repository.
		if p := a.Package; p.Name+p.Ecosystem+p.PURL != "" && (p.Name == "" || p.Ecosystem == "") && record.Withdrawn == "" {
			return nil, fmt.Errorf("%s: a package lacks its name or ecosystem", record.ID)
		}
		for _, r := range a.Ranges {
			if err := r.validate(); err != nil && record.Withdrawn == "" {
				return nil, fmt.Errorf("%s: a range of %s %w", record.ID, a.Package.Name, err)
			}
		}
	}
	return &record, nil
}

func (r versionRange) validate() error {
	switch {
	case r.Type == "GIT":
		return nil
	case r.Type != "ECOSYSTEM" && r.Type != "SEMVER":
		return fmt.Errorf("has the unknown type %q", r.Type)
	case slices.Contains(r.Events, event{}):
		return errors.New("has an event that is none of introduced, fixed, last_affected and limit")
	case !slices.ContainsFunc(r.Events, func(e event) bool { return e.Introduced != "" }):
		return errors.New("has no \"introduced\" event")
	default:
		return nil
	}
}

// names returns every id that the record gives its flaws, its own first.
func (r *Record) names() []string { return slices.Concat([]string{r.ID}, r.Aliases, r.Upstream) }

// rating returns the highest rating anywhere in the record.
func (r *Record) rating() policy.Severity {
	rating := r.severity()
	for _, a := range r.Affected {
		rating = max(rating, a.severity())
	}
	return rating
}
