package stage

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/opencontainers/go-digest"
)

func TestATaskReadsBackFromItsParametersAndKeepsToOneObject(t *testing.T) {
	for _, kind := range Kinds() {
		task := Task{kind, Subject{Registry: "r.example/candidates", Namespace: "mirror", Name: "a.b", Digest: digest.FromString("")}}
		if kind == Prepare {
			task.Upstream = "docker.io/library/a"
			task.Tag = "1"
		}
		given := map[string]string{}
		for _, p := range task.Parameters() {
			given[p.Name] = p.Value
		}
		if got, err := ParseTask(kind, given); err != nil || got != task {
			t.Errorf("%+v became %+v, %v", task, got, err)
		}
		given["target-repository"] = "r.example/mirror/other/a"
		given["mirror-repository"] = "r.example/mirror/other/a"
		if _, err := ParseTask(kind, given); err == nil {
			t.Errorf("a %s may write to another object's mirror", kind)
		}
	}
}

func FuzzWorkThatFailedNeverReadsAsSucceeded(f *testing.F) {
	for _, seed := range []string{"", "outfit stage succeeded", "main: Error (exit code 1): outfit stage unavailable: down", strings.Repeat("é", 999)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, message string) {
		if got := ParseFailure(message); got.Result == Succeeded || len(got.Message) > maxMessage+3 || !utf8.ValidString(got.Message) {
			t.Errorf("got %+v", got)
		}
		if got := ParseFailure(Outcome{Failed, "x" + message}.String()); got.Result != Failed {
			t.Errorf("a failure that quotes %q is %s", message, got.Result)
		}
	})
}
