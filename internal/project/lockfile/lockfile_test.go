package lockfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/version"
)

var (
	one = digest.Digest("sha256:" + strings.Repeat("1", 64))
	two = digest.Digest("sha256:" + strings.Repeat("2", 64))
)

func sample() Lock {
	l := New()
	l.Components = map[string]digest.Digest{"https://example.com/kubelet": one}
	l.Images["web"] = Image{From: "example.com/web:1", Digest: one}
	l.Images["tool"] = Image{Inputs: map[string]digest.Digest{"example.com/base:1": one}}
	l.Modules["db"] = Module{
		Version:      version.MustParse("1.0.0"),
		Repository:   "core",
		Digest:       one,
		Dependencies: map[string]string{"base": ">=1, <2"},
	}
	return l
}

func encoded(t testing.TB, l Lock) string {
	t.Helper()
	data, err := l.Encode()
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestALockIsReadBackHoweverItWasSaved(t *testing.T) {
	text := encoded(t, sample())
	if !strings.Contains(text, `">=1, <2"`) {
		t.Errorf("a constraint is escaped in %s", text)
	}
	for _, saved := range []string{text, "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n")} {
		got, err := Parse("outfit.lock", []byte(saved))
		if err != nil || encoded(t, got) != text {
			t.Errorf("got %v, %v", got, err)
		}
	}
}

func TestADamagedOrNewerLockIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		`{"lock": 2, "unheard": true}`:                "the lock has format 2, and this Outfit reads 1; upgrade Outfit",
		`{"images": {}}`:                              `"lock" is required`,
		"{\n<<<<<<< HEAD\n}":                          "a merge left a conflict here; resolve it",
		`{"lock": 1, "images": {"a": {"from": "x"}}}`: `"digest" is required`,
		`{"lock": 1, "images": {"a": {"from": "x", "digest": "sha256:12"}}}`:             `"sha256:12" is not a digest`,
		`{"lock": 1, "images": {"a": {"from": "x", "inputs": {}}}}`:                      `"from" doesn't go with inputs`,
		`{"lock": 1, "images": {"a": {"inputs": {"x": "../x"}}}}`:                        `"../x" is not a digest`,
		`{"lock": 1, "components": {"x": ""}}`:                                           `"" is not a digest`,
		`{"lock": 1, "modules": {"a": {"version": "1.0.0", "commit": "--upload-pack"}}}`: `"--upload-pack" is not a git commit`,
	} {
		_, err := Parse("outfit.lock", []byte(text))
		if err == nil || !strings.HasSuffix(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: got %v, want only %q", text, err, want)
		}
	}
}

func TestEveryDifferenceIsAChange(t *testing.T) {
	db := func(edit func(*Module)) func(*Lock) {
		return func(l *Lock) {
			pin := l.Modules["db"]
			edit(&pin)
			l.Modules["db"] = pin
		}
	}
	almostOne := one[:len(one)-1] + "0"
	for want, edit := range map[string]func(*Lock){
		"":                                    func(*Lock) {},
		"- module db 1.0.0":                   func(l *Lock) { delete(l.Modules, "db") },
		"~ module db 1.0.0 -> 1.1.0":          db(func(m *Module) { m.Version = version.MustParse("1.1.0") }),
		"1.0.0 from core -> 1.0.0 from other": db(func(m *Module) { m.Repository = "other" }),
		"@sha256:111111111111 -> 1.0.0@sha256:222222222222": db(func(m *Module) { m.Digest = two }),
		"-> 1.0.0@" + almostOne.String():                    db(func(m *Module) { m.Digest = almostOne }),
		"-> 1.0.0 (depends on nothing)":                     db(func(m *Module) { m.Dependencies = nil }),
		"-> 1.0.0 (implied)":                                db(func(m *Module) { m.Implied = true }),
		"-> 1.0.0 (not in high)":                            db(func(m *Module) { m.PassedOver = []string{"high"} }),
		"-> example.com/web:2@sha256:111111111111": func(l *Lock) {
			l.Images["web"] = Image{From: "example.com/web:2", Digest: one}
		},
		"-> example.com/base:1@sha256:222222222222": func(l *Lock) {
			l.Images["tool"].Inputs["example.com/base:1"] = two
		},
		"- component https://example.com/kubelet " + one.String(): func(l *Lock) { l.Components = nil },
	} {
		next := sample()
		edit(&next)
		changes := sample().Changes(next)
		if want == "" && len(changes) == 0 {
			continue
		}
		if len(changes) != 1 || want == "" || !strings.HasSuffix(fmt.Sprint(changes[0]), want) {
			t.Errorf("got %v, want one change that ends in %q", changes, want)
		}
	}
}

func FuzzWhatIsReadCanBeWrittenAndReadAgain(f *testing.F) {
	f.Add(encoded(f, sample()))
	f.Add("lock: 1\nmodules: {a: {version: v1.0.0, implied: yes}}")
	f.Fuzz(func(t *testing.T, text string) {
		first, err := Parse("outfit.lock", []byte(text))
		if err != nil {
			return
		}
		second, err := Parse("outfit.lock", []byte(encoded(t, first)))
		if changes := first.Changes(second); err != nil || len(changes) > 0 {
			t.Errorf("got %v, %v", changes, err)
		}
	})
}
