package osv

import (
	"encoding/json"
	"strings"

	cvss2 "github.com/pandatix/go-cvss/20"
	cvss30 "github.com/pandatix/go-cvss/30"
	cvss31 "github.com/pandatix/go-cvss/31"
	cvss4 "github.com/pandatix/go-cvss/40"

	"github.com/outfit/outfit/internal/policy"
)

var ratingWords = map[string]policy.Severity{
	"negligible": policy.Low, "low": policy.Low,
	"medium": policy.Medium, "moderate": policy.Medium,
	"high": policy.High, "important": policy.High,
	"critical": policy.Critical,
}

// rated is where a record, or one package in it, gives ratings.
type rated struct {
	Severity []struct {
		Score string `json:"score"`
	} `json:"severity"`
	DatabaseSpecific  wordRating `json:"database_specific"`
	EcosystemSpecific wordRating `json:"ecosystem_specific"`
}

// wordRating is the "severity" word in an object whose form each database chooses.
type wordRating policy.Severity

func (w *wordRating) UnmarshalJSON(data []byte) error {
	var object struct {
		Severity string `json:"severity"`
	}
	if json.Unmarshal(data, &object) == nil {
		*w = wordRating(ratingWords[strings.ToLower(object.Severity)])
	}
	return nil
}

func (r rated) severity() policy.Severity {
	highest := policy.Severity(max(r.DatabaseSpecific, r.EcosystemSpecific))
	for _, rating := range r.Severity {
		highest = max(highest, rate(rating.Score))
	}
	return highest
}

// rate reads a CVSS vector or a word. Anything else is unrated.
func rate(score string) policy.Severity {
	if vector, err := cvss31.ParseVector(score); err == nil {
		return band(vector.BaseScore())
	}
	if vector, err := cvss30.ParseVector(score); err == nil {
		return band(vector.BaseScore())
	}
	if vector, err := cvss4.ParseVector(score); err == nil {
		return band(vector.Score())
	}
	if vector, err := cvss2.ParseVector(score); err == nil {
		return min(band(vector.BaseScore()), policy.High) // version 2 has no critical
	}
	return ratingWords[strings.ToLower(score)]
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
