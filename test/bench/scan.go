package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
	"github.com/outfit/outfit/internal/testutil/scannertest"
)

const (
	fewRecords   = 5000
	storedImages = 1000
)

var versionLine = regexp.MustCompile(`(?m)^Version: .*$`)

// trivy has a database of the same flaws as a project's advisories.
type trivy struct {
	cache string
	env   []string
}

func (b *bench) newTrivy(records int) trivy {
	cache := b.TempDir()
	return trivy{cache, scannertest.TrivyDB(cache, time.Now(), func(yield func(scannertest.Flaw) bool) {
		for f := range imagetest.FeedFlaws(records, b.corpus.sources()) {
			if !yield(scannertest.Flaw{ID: f.ID, Package: f.Package, Fixed: f.Fixed, Severity: f.Severity}) {
				return
			}
		}
	})}
}

// command looks for flaws only. By default Trivy would search for secrets too, which is slower.
func (t trivy) command(image ...string) command {
	return slices.Concat(t.env, strings.Fields(`trivy image --scanners vuln --format json --quiet --offline-scan
		--skip-check-update --skip-vex-repo-update --skip-version-check --disable-telemetry --insecure`), image)
}

func scanPostgres(b *bench) {
	heading("Scan the PostgreSQL image (%d MB) from a registry, cold", len(b.corpus.postgres.Content)/1e6)
	registry := registrytest.Docker(b)
	layout := imagetest.Layout(b.TempDir())
	registry.Push(layout, layout.Image(runtime.GOARCH, v1.ImageConfig{}, b.corpus.postgres), "postgres", "15")
	reference := registry.Host + "/postgres:15"
	pr := b.newProject(fewRecords)
	peer := b.newTrivy(fewRecords)
	outfit := func(args ...string) func(*bench) sample {
		return func(b *bench) sample {
			pr.declare("", []string{reference})
			return b.measure(pr.command(append(args, "--json")...)).says(`"accepted"`, 1)
		}
	}
	times := b.race(contender{"outfit scan", outfit("scan", reference)}, contender{"outfit mirror (stores and promotes it too)", outfit("mirror")},
		contender{"trivy image", func(b *bench) sample {
			imagetest.Check(os.RemoveAll(filepath.Join(peer.cache, "fanal")))
			return b.measure(peer.command("--image-src", "remote", reference))
		}})
	findings := strings.Count(times[0].output, `"blocking"`)
	times[2].says(`"VulnerabilityID"`, findings)
	ratio := times[2].wall.Seconds() / max(times[0].wall, times[1].wall).Seconds()
	b.target(ratio >= 2.5, "the slower of the two is %.2f times as fast, with the same %d findings; at least 2.5", ratio, findings)
	memory := max(times[0].megabytes, times[1].megabytes)
	b.target(memory < times[2].megabytes, "%.0f MB of memory; less than Trivy's %.0f", memory, times[2].megabytes)
}

// variant is the package list with a version of its own for every tenth package, so that no
// two images have the same inventory.
func (c *corpus) variant(n int) imagetest.Layer {
	seen := n
	return imagetest.Gzip(imagetest.Tar("var/lib/dpkg/status=" + versionLine.ReplaceAllStringFunc(c.status, func(line string) string {
		seen++
		if seen%10 == 0 {
			return fmt.Sprintf("%s+v%d", line, n)
		}
		return line
	})))
}

func judgeAgain(b *bench) {
	heading("Judge %d stored images again, after a new advisory, against %d records", storedImages, feedRecords)
	pr := b.newProject(feedRecords)
	peer := b.newTrivy(feedRecords)
	layout := imagetest.Layout(b.TempDir())
	base := layout.Blob(b.corpus.postgres.MediaType, b.corpus.postgres.Content)
	layers := []digest.Digest{base.Digest}
	references := []string{}
	for i := range storedImages {
		own := b.corpus.variant(i)
		config := fmt.Appendf(nil, `{"os": "linux", "architecture": "amd64", "rootfs": {"type": "layers", "diff_ids": [%q, %q]}}`, b.corpus.postgres.DiffID, own.DiffID)
		manifest := layout.Manifest(layout.Blob(v1.MediaTypeImageConfig, config), base, layout.Blob(own.MediaType, own.Content))
		layers = append(layers, digest.FromBytes(own.Content))
		references = append(references, fmt.Sprintf("oci:%s@%s", layout, manifest.Digest))
		if i == 0 {
			layout.Tag("first", manifest)
		}
	}
	pr.declare("", references)
	b.measure(pr.command("mirror")).says("accepted", storedImages)
	cached := peer.command("--input", string(layout))
	b.measure(cached)
	// A layer that was read now would be found damaged, and fail its image.
	for _, layer := range layers {
		path := imagetest.Layout(filepath.Join(pr.folder, ".outfit", "store")).BlobPath(layer)
		imagetest.WriteFile(path, make([]byte, imagetest.Must(os.Stat(path)).Size()))
	}
	advisories := 0
	times := b.race(contender{fmt.Sprintf("outfit mirror, all %d", storedImages), func(b *bench) sample {
		advisories++
		id := fmt.Sprint("SAMPLE-", advisories)
		imagetest.WriteFile(filepath.Join(pr.folder, "advisories", id+".json"), imagetest.Advisory(id, "Debian:12", "bash", "99", "low"))
		return b.measure(pr.command("mirror")).says("accepted", storedImages)
	}}, contender{"trivy image, one, cached", func(b *bench) sample { return b.measure(cached) }})
	ratio := times[1].wall.Seconds() * storedImages / times[0].wall.Seconds()
	b.target(ratio >= 20, "%.0f times as fast an image, with no layer read; at least 20", ratio)
}
