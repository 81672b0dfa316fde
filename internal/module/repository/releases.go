package repository

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/module/pack"
	"github.com/outfit/outfit/internal/project/spec"
)

var errGone = errors.New("the repository no longer has that version; `outfit lock --update` would take another")

func notAModule(format string, args ...any) error {
	return fault.Invalid.Errorf("it is not a module: %w", fmt.Errorf(format, args...))
}

// releasesOf skips the tags that aren't versions. Of 1.0.0 and v1.0.0 it takes the first. plus is how the
// tags spell a "+".
func releasesOf(tags []string, plus string) []Release {
	var releases []Release
	seen := map[version.Version]bool{}
	for _, tag := range slices.Sorted(slices.Values(tags)) {
		if v, err := version.Parse(strings.Replace(tag, plus, "+", 1)); err == nil && !seen[v] {
			seen[v] = true
			releases = append(releases, Release{Version: v, Tag: tag})
		}
	}
	return releases
}

// tagSpellings returns the tags that a release may have, the likelier first.
func (r Release) tagSpellings(plus string) []string {
	tag := strings.Replace(r.Version.String(), "+", plus, 1)
	if r.Tag == "v"+tag {
		return []string{r.Tag, tag}
	}
	return []string{tag, "v" + tag}
}

func validNames(texts []string) (names []spec.Name) {
	for _, text := range texts {
		if name := new(spec.Name); name.UnmarshalText([]byte(text)) == nil {
			names = append(names, *name)
		}
	}
	return names
}

// readSummary reports false if the summary is missing, or this Outfit can't read it. The caller then reads
// the archive.
func readSummary(data []byte, name spec.Name, v version.Version) (spec.Summary, bool) {
	var summary spec.Summary
	err := json.Unmarshal(data, &summary)
	return summary, err == nil && summary.Format > 0 && summary.Name == name && summary.Version == v
}

// contentOf returns the digest of the module in an archive that has just been opened.
func contentOf(packed io.ReadCloser, err error) (digest.Digest, error) {
	if err != nil {
		return "", err
	}
	defer packed.Close()
	return pack.Extract(packed, os.TempDir(), func(string, digest.Digest) error { return nil })
}

type readCloser struct {
	io.Reader
	close func() error
}

func (r readCloser) Close() error { return r.close() }
