package kvcache

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestTheLastWordCountsAcrossWriters(t *testing.T) {
	path := filepath.Join(t.TempDir(), "memo")
	one := imagetest.Must(Open(path))
	two := imagetest.Must(Open(path))
	for _, err := range []error{one.Set("k a", "1"), two.Set("k b", "2"), two.Set("k a", "3\n"), one.Set("k c", "4"), one.Set("k c", "")} {
		imagetest.Check(err)
	}
	m := imagetest.Must(Open(path))
	if keys := slices.Sorted(slices.Values(m.Keys("k "))); m.Get("k a") != "3\n" || !slices.Equal(keys, []string{"a", "b"}) {
		t.Errorf("a is %q, and the keys are %v", m.Get("k a"), keys)
	}
	imagetest.Check(m.Retain(func(key string) bool { return key == "k b" }))
	m = imagetest.Must(Open(path))
	if m.Get("k a") != "" || m.Get("k b") != "2" {
		t.Errorf("it kept %v", m.facts)
	}
}

func FuzzNoDamageHidesWhatComesAfterIt(f *testing.F) {
	for _, damage := range []string{"", `["key", "torn`, "\x00\x00\n\n[1]", `["key"]`} {
		f.Add([]byte(damage))
	}
	f.Fuzz(func(t *testing.T, damage []byte) {
		path := filepath.Join(t.TempDir(), "memo")
		imagetest.WriteFile(path, damage)
		imagetest.Check(imagetest.Must(Open(path)).Set("key", "value"))
		if got := imagetest.Must(Open(path)).Get("key"); got != "value" {
			t.Errorf("got %q", got)
		}
	})
}
