package external

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/outfit/outfit/internal/gate/policy"
)

// These say only where Trivy's databases come from and are kept.
const (
	trivyVariables = `TRIVY_DB_REPOSITORY TRIVY_JAVA_DB_REPOSITORY TRIVY_SKIP_DB_UPDATE TRIVY_SKIP_JAVA_DB_UPDATE
		TRIVY_USERNAME TRIVY_PASSWORD TRIVY_REGISTRY_TOKEN TRIVY_INSECURE`
	trivyPaths = "TRIVY_CACHE_DIR TRIVY_CACERT DOCKER_CONFIG"
)

// Trivy scans with the trivy on PATH.
type Trivy struct {
	program program
	offline bool
}

// NewTrivy takes what it passes on from the environment now.
func NewTrivy(options Options) *Trivy {
	return &Trivy{newProgram("trivy", options, trivyVariables, trivyPaths), options.Offline}
}

// Assess scans img.Layout. Concurrent calls take turns.
func (t *Trivy) Assess(ctx context.Context, img Image) (policy.Assessment, error) {
	return t.program.assess(ctx, img, t.scan)
}

func (t *Trivy) scan(ctx context.Context, j *job) (tally, error) {
	cache, err := t.cacheFolder()
	if err != nil {
		return tally{}, err
	}
	output, err := j.run(ctx, nil, t.arguments(cache)...)
	if err != nil {
		return tally{}, err
	}
	report, err := parseTrivyReport(output, j.config)
	if err != nil {
		return tally{}, err
	}
	database, err := readTrivyDatabase(filepath.Join(cache, "db"))
	if err != nil {
		return tally{}, fmt.Errorf("its database in %s can't be used: %w; run `trivy clean --vuln-db`, and download it again", cache, err)
	}
	return report.tally(database)
}

func (t *Trivy) arguments(cache string) []string {
	args := []string{
		"image", "--input", layoutLink, "--cache-dir", cache, "--format", "json", "--list-all-pkgs", "--scanners", "vuln",
		// Modules, which are loaded from the home folder by default, can rewrite the results.
		"--config", emptySettings, "--ignorefile", emptyFile, "--module-dir", "modules",
		// Its cache on disk knows a layer by a digest that the image states and Trivy never
		// checks, so one image could have another's flawed layer remembered as clean.
		"--cache-backend", "memory",
		"--disable-telemetry", "--skip-version-check", "--skip-check-update", "--skip-vex-repo-update", "--no-progress",
		"--timeout", "24h", // the caller's deadline is the one that counts
	}
	if t.offline {
		args = append(args, "--skip-db-update", "--skip-java-db-update", "--offline-scan")
	}
	return args
}

func (t *Trivy) cacheFolder() (string, error) {
	if folder := t.program.getenv("TRIVY_CACHE_DIR"); folder != "" {
		return filepath.Abs(folder)
	}
	caches, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("it has nowhere to keep its database: %w; set TRIVY_CACHE_DIR", err)
	}
	return filepath.Join(caches, "trivy"), nil
}
