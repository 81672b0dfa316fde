package osv

import (
	"encoding/json"
	"strings"

	cvss2 "github.com/pandatix/go-cvss/20"
	cvss30 "github.com/pandatix/go-cvss/30"
	cvss31 "github.com/pandatix/go-cvss/31"
	cvss4 "github.com/pandatix/go-cvss/40"

	"github.com/outfit/outfit/internal/gate/policy"
)

var ratingWords = map[string]policy.Severity{
	"unimportant": policy.Low, "negligible": policy.Low, "low": policy.Low,
	"medium": policy.Medium, "moderate": policy.Medium,
	"high": policy.High, "important": policy.High,
	"critical": policy.Critical,
}

// rated is where a record, or one package in it, gives ratings.
type rated struct {
	Severity []struct {
		Type  lenient[string] `json:"type"`
		Score score           `json:"score"`
	} `json:"severity"`
	DatabaseSpecific  specific `json:"database_specific"`
	EcosystemSpecific specific `json:"ecosystem_specific"`
}

// specific is an object whose form each database chooses.
type specific struct {
	Severity       score `json:"severity"`
	Urgency        score `json:"urgency"`
	UbuntuPriority score `json:"ubuntu_priority"`

	Informational lenient[string]     `json:"informational"`
	Modularity    lenient[string]     `json:"rpm_modularity"`
	Imports       lenient[[]GoImport] `json:"imports"`
	Binaries      lenient[[]struct {
		Name string `json:"binary_name"`
	}] `json:"binaries"`
}

// lenient is a value that is zero if a database gives its key another form.
type lenient[T any] struct{ value T }

func (l *lenient[T]) UnmarshalJSON(data []byte) error {
	var value T
	if json.Unmarshal(data, &value) == nil {
		l.value = value
	}
	return nil
}

// score is a rating as text. A value of any other type is unrated.
type score policy.Severity

func (s *score) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) == nil {
		*s = score(rate(text))
	}
	return nil
}

func (r rated) severity() policy.Severity {
	highest := max(r.DatabaseSpecific.Severity, r.EcosystemSpecific.Severity)
	for _, rating := range r.Severity {
		highest = max(highest, rating.Score)
	}
	return policy.Severity(highest)
}

// priority is a distribution's word on one package in one release. It rates no other:
// "unimportant" there must not lower a flaw that is unrated here.
func (r rated) priority() policy.Severity {
	return policy.Severity(max(r.EcosystemSpecific.Urgency, r.EcosystemSpecific.UbuntuPriority))
}

// rating returns the highest rating anywhere in the record.
func (p *published) rating() policy.Severity {
	rating := max(p.severity(), p.publishersRating())
	for _, a := range p.Affected {
		rating = max(rating, a.severity())
	}
	return rating
}

// word returns the highest rating that isn't listed as a CVSS vector.
func (r rated) word() policy.Severity {
	highest := max(r.DatabaseSpecific.Severity, r.EcosystemSpecific.Severity)
	for _, rating := range r.Severity {
		if rating.Type.value == "Ubuntu" {
			highest = max(highest, rating.Score)
		}
	}
	return policy.Severity(highest)
}

// publishersRating returns how the record's publisher rates it in its own words.
func (p *published) publishersRating() policy.Severity {
	rating := p.word()
	for _, a := range p.Affected {
		rating = max(rating, a.word())
	}
	// AlmaLinux and Rocky Linux rate in the title: "Important: openssl security update".
	if publisher, _, _ := strings.Cut(p.ID, "-"); publisher == "ALSA" || publisher == "RLSA" || publisher == "RXSA" {
		word, _, _ := strings.Cut(p.Summary, ":")
		rating = max(rating, ratingWords[strings.ToLower(word)])
	}
	return rating
}

// rate reads a CVSS vector or a word. Anything else is unrated.
func rate(score string) policy.Severity {
	score = strings.Trim(score, " ()*/") // NVD's brackets, and the stars on Debian's "low**"
	if !strings.Contains(score, "/") {
		return ratingWords[strings.ToLower(score)]
	}
	if vector, err := cvss31.ParseVector(score); err == nil {
		return band(vector.BaseScore())
	}
	if vector, err := cvss30.ParseVector(score); err == nil {
		return band(vector.BaseScore())
	}
	if vector, err := cvss4.ParseVector(score); err == nil {
		return band(vector.Score())
	}
	if vector, err := cvss2.ParseVector(strings.TrimPrefix(score, "CVSS:2.0/")); err == nil {
		return min(band(vector.BaseScore()), policy.High) // version 2 has no critical
	}
	return policy.Unrated
}

func band(score float64) policy.Severity {
	switch {
	case score >= 9:
		return policy.Critical
	case score >= 7:
		return policy.High
	case score >= 4:
		return policy.Medium
	default:
		return policy.Low
	}
}
