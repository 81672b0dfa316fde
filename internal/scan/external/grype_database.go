package external

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// How `grype db search` fails when it has an answer. Any other failure fails the scan.
const (
	grypeFoundSome = "package records: query limit reached"
	grypeFoundCPEs = "CPE records: query limit reached" // which it searches only after finding no package
	grypeLacksOS   = "OS not present"
)

// maxSampledPackages bounds a command line.
const maxSampledPackages = 200

// grypeDatabase asks Grype what it has records for. Grype calls an image clean when it has
// no advisories for it, and its report doesn't tell the two apart.
type grypeDatabase struct {
	job   *job
	built time.Time
	known map[grypeQuestion]bool
}

type grypeQuestion struct {
	built       int64
	os          system
	packageType string
}

// grypeRecord is a result of a search.
type grypeRecord struct {
	Packages []struct{ OS struct{ Version string } }
}

func (d grypeDatabase) remember(os system, packageType string, ask func() (bool, error)) (bool, error) {
	question := grypeQuestion{d.built.Unix(), os, packageType}
	if answer, ok := d.known[question]; ok {
		return answer, nil
	}
	answer, err := ask()
	if err != nil {
		return false, fmt.Errorf("asking what its database covers: %w", err)
	}
	d.known[question] = answer
	return answer, nil
}

func (d grypeDatabase) coversLanguage(ctx context.Context, packageType string) (bool, error) {
	return d.remember(system{}, packageType, func() (bool, error) { return d.hasAny(ctx, "--ecosystem="+packageType) })
}

func (d grypeDatabase) coversSystem(ctx context.Context, os system, packageType string, names []string) (bool, error) {
	if os.isUnnumbered() {
		return false, nil
	}
	return d.remember(os, packageType, func() (bool, error) {
		filter := []string{"--ecosystem=" + packageType, "--distro=" + strings.TrimSuffix(os.id+"@"+os.release(), "@")}
		found, err := d.hasAny(ctx, filter...)
		if !found || os.distribution().parts < 2 {
			return found, err
		}
		return d.hasExactly(ctx, os.release(), filter, names)
	})
}

// hasAny is quick however large the database is, but shows no record.
func (d grypeDatabase) hasAny(ctx context.Context, filter ...string) (bool, error) {
	_, err := d.search(ctx, "--limit=1", filter)
	switch said := d.job.stderr.String(); {
	case err == nil, ctx.Err() != nil:
		return false, err
	case strings.Contains(said, grypeFoundSome):
		return true, nil
	case strings.Contains(said, grypeLacksOS), strings.Contains(said, grypeFoundCPEs):
		return false, nil
	default:
		return false, err
	}
}

// hasExactly looks at a record, because for an Alpine 3.99 that it doesn't know Grype falls
// back on every 3.x. The image's own packages nearly always yield one, and far sooner than
// a list of the whole release.
func (d grypeDatabase) hasExactly(ctx context.Context, release string, filter, names []string) (bool, error) {
	sample := slices.Clone(filter)
	for _, name := range names[:min(len(names), maxSampledPackages)] {
		sample = append(sample, "--pkg="+name)
	}
	for _, filter := range [][]string{sample, filter} {
		records, err := d.search(ctx, "--limit=0", filter)
		if err != nil {
			return false, err
		}
		if len(records) > 0 && len(records[0].Packages) > 0 {
			return includesRelease(records[0].Packages[0].OS.Version, release), nil
		}
	}
	return false, nil
}

// includesRelease reports whether records for 9, or for 22.4, are about 9.4, or about 22.04.
func includesRelease(recorded, release string) bool {
	plain := strings.NewReplacer(".0", ".")
	return strings.HasPrefix(plain.Replace(release)+".", plain.Replace(recorded)+".")
}

func (d grypeDatabase) search(ctx context.Context, limit string, filter []string) ([]grypeRecord, error) {
	// The scan has just updated the database, and checked its hash.
	env := []string{noGrypeUpdate, "GRYPE_DB_VALIDATE_BY_HASH_ON_START=false"}
	output, err := d.job.run(ctx, env, append([]string{"db", "search", "--config", emptySettings, "--output", "json", limit}, filter...)...)
	if err != nil {
		return nil, err
	}
	return decodeReport[[]grypeRecord](output)
}
