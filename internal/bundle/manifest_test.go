package bundle

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"
)

const start = `{"bundle": 1, "project": "p", "lock": "{\"lock\": 1}", `

var refused = map[string]string{
	`{"bundle": 3, "files": []}`:                                            "upgrade Outfit",
	`{}`:                                                                    "not valid",
	start + `"files": {"../out": {}}}`:                                      "reaches outside",
	start + `"files": {"/etc": {}}}`:                                        "reaches outside",
	start + `"files": {".Git": {}}}`:                                        "reaches outside",
	start + `"files": {"outfit.lock": {}}}`:                                 "reaches outside",
	start + `"files": {".outfit": {}, ".outfit/store": {}}}`:                "reaches outside",
	start + `"files": {".outfit": {"link": "a"}}}`:                          "reaches outside",
	start + `"files": {"a": {"link": ".git"}, "a/config": {}}}`:             "is in no folder",
	start + `"contents": {"sha256:../../out": 1}}`:                          "not valid",
	start + `"images": [{"name": "../mirror/app"}]}`:                        "the image name",
	start + `"advisories": [{}]}`:                                           "a key is missing",
	start + `"images": [{"name": "app", "attachments": [` + latest + `]}]}`: "not the tag of a signature",
}

var latest = fmt.Sprintf(`{"subject": "sha256:%064d", "tag": "latest"}`, 0)

func TestAManifestCannotReachOutOfItsPlace(t *testing.T) {
	for text, want := range refused {
		if _, err := parseManifest([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func FuzzManifest(f *testing.F) {
	f.Add(start + `"files": {"modules": {}, "modules/a": {"link": "b"}}}`)
	for text := range refused {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		m, err := parseManifest([]byte(text))
		if err != nil {
			return
		}
		for name := range m.Files {
			if !fs.ValidPath(name) || strings.Contains("/"+name+"/", "/.git/") {
				t.Errorf("%q was let through", name)
			}
		}
	})
}
