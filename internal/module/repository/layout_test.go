package repository

import (
	"maps"
	"slices"
	"testing"

	"github.com/outfit/outfit/internal/project/spec"
)

func FuzzEachReleaseOfAnIndexCanBeFoundAgainFromTheLock(f *testing.F) {
	f.Add(`{"index": 1, "modules": {"a": {"v1.0.0": {}, "1.0.0": {"module": 1, "name": "a", "version": "1.0.0"}, "2.0.0+b": null, "latest": 3}}}`)
	f.Add(`{"index": 1, "modules": {"a": {"1.0.0": {"digest": "sha256:short", "dependencies": {"b": "^^"}}}, "b": null}}`)
	f.Fuzz(func(t *testing.T, text string) {
		listed, _ := parseIndex(indexFile, []byte(text)) // one that is refused is empty
		for name, versions := range listed.Modules {
			for _, release := range releasesOf(slices.Collect(maps.Keys(versions)), "+") {
				entry := listed.entry(spec.Name(name), release)
				if locked := listed.entry(spec.Name(name), Release{Version: release.Version}); entry == nil || string(locked) != string(entry) {
					t.Errorf("%s %s is %s, and from the lock %s", name, release.Tag, entry, locked)
				}
				if file, err := listed.file(spec.Name(name), release); err == nil && file.Digest != "" && file.Digest.Validate() != nil {
					t.Errorf("the digest %q was let through", file.Digest)
				}
				readSummary(entry, spec.Name(name), release.Version)
			}
		}
	})
}
