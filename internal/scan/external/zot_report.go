package external

import (
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/gate/policy"
)

// maxZotFlaws bounds the pages that a registry can have us read.
const maxZotFlaws = 200_000

// zotSeverities are in rising order. NONE is a scan that found nothing.
var zotSeverities = []string{"NONE", "UNKNOWN", "LOW", "MEDIUM", "HIGH", "CRITICAL"}

type zotReply struct {
	Errors []struct{ Message string }
	Data   *struct{ CVEListForImage zotPage }
}

type zotPage struct {
	// Tag is the reference that was asked about.
	Tag     digest.Digest
	Summary zotSummary
	CVEList []zotFlaw
}

type zotSummary struct {
	MaxSeverity string
	Count       int
}

type zotFlaw struct {
	ID, Severity string
	PackageList  []struct{ Name, PackagePath, InstalledVersion, FixedVersion string }
}

// collectZotPages reads pages until it has as many flaws as their summary counts.
func collectZotPages(manifest digest.Digest, fetch func(offset int) ([]byte, error)) ([]policy.Finding, error) {
	var flaws []zotFlaw
	var summary zotSummary
	seen := map[string]bool{}
	for first := true; first || len(flaws) < summary.Count; first = false {
		data, err := fetch(len(flaws))
		if err != nil {
			return nil, err
		}
		page, err := parseZotPage(data, manifest)
		switch {
		case err != nil:
			return nil, err
		case !first && page.Summary != summary:
			return nil, errors.New("the result changed between its pages; try again")
		case len(page.CVEList) == 0 && page.Summary.Count > len(flaws):
			return nil, zotMismatch(page.Summary, zotSummaryOf(flaws))
		}
		for _, flaw := range page.CVEList {
			if seen[flaw.ID] {
				return nil, fmt.Errorf("its pages repeat %q; see Zot's log", flaw.ID)
			}
			seen[flaw.ID] = true
		}
		summary = page.Summary
		flaws = append(flaws, page.CVEList...)
	}
	if listed := zotSummaryOf(flaws); listed != summary {
		return nil, zotMismatch(summary, listed)
	}
	return zotFindings(flaws)
}

func parseZotPage(data []byte, manifest digest.Digest) (zotPage, error) {
	reply, err := decodeReport[zotReply](data)
	switch {
	case err != nil:
		return zotPage{}, err
	case len(reply.Errors) > 0:
		return zotPage{}, fmt.Errorf("it answered %.300q; check that Zot's CVE scanning is on and has its database, and see its log", reply.Errors[0].Message)
	case reply.Data == nil:
		return zotPage{}, errors.New("the answer has neither data nor errors; check that the registry is Zot")
	}
	page := reply.Data.CVEListForImage
	switch {
	case page.Summary == zotSummary{} && len(page.CVEList) == 0:
		return page, fmt.Errorf("%w; if that lasts, Zot can't scan this image, or this user may not read it", ErrPending)
	case !slices.Contains(zotSeverities, page.Summary.MaxSeverity):
		return page, fmt.Errorf("its MaxSeverity is the unknown %q; %s", page.Summary.MaxSeverity, checkVersion)
	case page.Summary.Count > maxZotFlaws:
		return page, fmt.Errorf("it counts %d flaws, and the limit is %d; see Zot's log", page.Summary.Count, maxZotFlaws)
	default:
		return page, checkSubject(page.Tag, manifest)
	}
}

func zotSummaryOf(flaws []zotFlaw) zotSummary {
	worst := 0
	for _, flaw := range flaws {
		worst = max(worst, slices.Index(zotSeverities, flaw.Severity), slices.Index(zotSeverities, "UNKNOWN"))
	}
	return zotSummary{zotSeverities[worst], len(flaws)}
}

func zotMismatch(summary, listed zotSummary) error {
	return fmt.Errorf("its summary counts %d, at worst %s, but its list has %d, at worst %s; see Zot's log",
		summary.Count, summary.MaxSeverity, listed.Count, listed.MaxSeverity)
}

func zotFindings(flaws []zotFlaw) ([]policy.Finding, error) {
	const absent = "Not Specified"
	var reported []policy.Finding
	for _, flaw := range flaws {
		if len(flaw.PackageList) == 0 {
			return nil, fmt.Errorf("it names no package for %q; see Zot's log", flaw.ID)
		}
		for _, pkg := range flaw.PackageList {
			f := policy.Finding{ID: flaw.ID, Package: pkg.Name, Version: pkg.InstalledVersion, Severity: severityOf(flaw.Severity)}
			if pkg.FixedVersion != absent {
				f.Fixed = pkg.FixedVersion
			}
			if pkg.PackagePath != absent && pkg.PackagePath != "" {
				f.Path = path.Join("/", pkg.PackagePath)
			}
			reported = append(reported, f)
		}
	}
	return mergeAliases(reported)
}
