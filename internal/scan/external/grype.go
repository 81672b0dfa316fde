package external

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/outfit/outfit/internal/gate/policy"
)

// These say only where Grype's database comes from and is kept.
const (
	grypeVariables = `GRYPE_DB_UPDATE_URL GRYPE_DB_AUTO_UPDATE GRYPE_DB_REQUIRE_UPDATE_CHECK
		GRYPE_DB_MAX_UPDATE_CHECK_FREQUENCY GRYPE_DB_UPDATE_AVAILABLE_TIMEOUT GRYPE_DB_UPDATE_DOWNLOAD_TIMEOUT`
	grypePaths = "GRYPE_DB_CACHE_DIR GRYPE_DB_CA_CERT"
)

const (
	packageListFile = "packages.json"
	noGrypeUpdate   = "GRYPE_DB_AUTO_UPDATE=false"
)

// Grype scans with the grype on PATH.
type Grype struct {
	program program
	// known is used only by the scan whose turn it is.
	known map[grypeQuestion]bool
}

// NewGrype takes what it passes on from the environment now.
func NewGrype(options Options) *Grype {
	p := newProgram("grype", options, grypeVariables, grypePaths)
	p.env = append(p.env,
		"GRYPE_CHECK_FOR_APP_UPDATE=false",
		"GRYPE_DB_VALIDATE_AGE=false",              // that is for gate.max_advisory_age to say
		"GRYPE_MATCH_UPSTREAM_KERNEL_HEADERS=true", // and only a waiver may hide a finding
	)
	if options.Offline {
		p.env = append(p.env, noGrypeUpdate)
	}
	return &Grype{p, map[grypeQuestion]bool{}}
}

// Assess scans img.Layout. Concurrent calls take turns.
func (g *Grype) Assess(ctx context.Context, img Image) (policy.Assessment, error) {
	return g.program.assess(ctx, img, g.scan)
}

func (g *Grype) scan(ctx context.Context, j *job) (tally, error) {
	output, err := j.run(ctx, nil, "oci-dir:"+layoutLink, "--config", emptySettings,
		"--output", "json", "--output", "cyclonedx-json="+packageListFile)
	if err != nil {
		return tally{}, err
	}
	report, err := parseGrypeReport(output, j.config)
	if err != nil {
		return tally{}, err
	}
	list, err := os.ReadFile(filepath.Join(j.folder, packageListFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return tally{}, err
	}
	packages, err := parseGrypePackages(list, j.manifest)
	if err != nil {
		return tally{}, err
	}
	s := tally{built: report.Descriptor.DB.Status.Built}
	s.findings, err = report.findings()
	if err != nil {
		return tally{}, err
	}
	err = countGrypePackages(ctx, &s, report, packages, grypeDatabase{j, s.built, g.known})
	return s, err
}

func countGrypePackages(ctx context.Context, s *tally, report grypeReport, packages map[string][]string, database grypeDatabase) (err error) {
	os := report.system()
	systemPackages := 0
	for _, packageType := range slices.Sorted(maps.Keys(packages)) {
		names := packages[packageType]
		ecosystem := languageOf(packageType).ecosystem
		covered := false
		switch packageType {
		case "deb", "apk", "rpm", "alpm", "portage":
			systemPackages += len(names)
			if os.id == "" {
				s.packages += len(names)
				continue
			}
			ecosystem = os.ecosystem()
			covered, err = database.coversSystem(ctx, os, packageType, names)
		case "binary", "linux-kernel", "linux-kernel-module":
			// Programs that Grype knows by their bytes are matched against the NVD's product names.
			_, covered = report.Descriptor.DB.Providers["nvd"]
			ecosystem = nvd
		default:
			covered, err = database.coversLanguage(ctx, packageType)
		}
		if err != nil {
			return err
		}
		s.count(ecosystem, len(names), covered)
	}
	s.noteSystem(os, systemPackages, report.isEndOfLife())
	return nil
}
