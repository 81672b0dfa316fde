package render

import (
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/state"
)

// run renders a template on two nodes, and returns the first one's file, with ${secret:s} in the secret's places.
func run(settings, template string) (string, error) {
	var faults yamldoc.Faults
	module := "own_secrets: {s: {}}, settings: " + settings + ", " + asTemplate
	_, rendered := renderAll(fleetOf(on("modules: [m]", "modules: [m]"), module, template, state.State{}, &faults), &faults)
	resources := rendered["a"].Resources
	return resources[len(resources)-1].Body.(*resource.File).Content, faults.Err()
}

func TestATemplateIsStoppedAtItsLimits(t *testing.T) {
	const megabyte = `{{$s := printf "%1000000s" ""}}`
	for template, want := range map[string]string{
		`{{range 1000000000000}}x{{end}}`:                                                       "t:1:9: the template takes more than its limit of 10000000 steps",
		`{{range 9223372036854775807}}{{end}}`:                                                  "limit of 10000000 steps",
		`{{range .settings.n}}{{end}}`:                                                          "limit of 10000000 steps",
		`{{range 3000000}}{{range 3000000}}{{end}}{{end}}`:                                      "limit of 10000000 steps",
		`{{range 100000}}{{range 1000000}}{{break}}{{end}}{{end}}`:                              "limit of 10000000 steps",
		megabyte + `{{range 100000}}{{$_ := print $s}}{{end}}`:                                  "limit of 10000000 steps",
		megabyte + `{{range 100000}}{{if eq $s $s}}{{end}}{{end}}`:                              "limit of 10000000 steps",
		megabyte + `{{matches "( *){1000}" $s}}`:                                                "limit of 10000000 steps",
		megabyte + `{{range 17}}{{$s}}{{end}}`:                                                  "prints more than the limit of 16 MiB",
		`{{range 1000000}}${node:address}, ${node:address}{{end}}`:                              "prints more than the limit of 16 MiB",
		`{{$s := "x"}}{{range 64}}{{$s = print $s $s}}{{end}}`:                                  "a value that is larger than the limit of 16 MiB",
		`{{$s := "x"}}{{range 64}}{{$s = printf "%[1]s%[1]s" $s}}{{end}}`:                       "a value that is larger",
		`{{$s := "\\"}}{{range 64}}{{$s = js $s}}{{end}}`:                                       "a value that is larger",
		`{{$s := "\\"}}{{range 64}}{{$s = json $s}}{{end}}`:                                     "a value that is larger",
		`{{$s := "'"}}{{range 64}}{{$s = shell $s}}{{end}}`:                                     "a value that is larger",
		`{{printf "%999999999999d" 1}}`:                                                         "a value that is larger",
		`{{printf "%1000000v" .settings.list}}`:                                                 "a value that is larger",
		`{{printf "` + strings.Repeat("%[1]*[2]d", 10_000) + `" 1000000 1}}`:                    "a value that is larger",
		megabyte + `{{println` + strings.Repeat(" $s", 10_000) + `}}`:                           "a value that is larger",
		`{{define "r"}}{{template "r"}}{{end}}{{template "r"}}`:                                 "limit of 10,000 levels",
		`{{define "r"}}` + nested(1000, `{{template "r"}}`) + `{{end}}{{template "r"}}`:         "limit of 10,000 levels",
		`{{define "r"}}{{if .}}` + twice(`{{template "r" slice . 1}}`) + `{{end}}{{end}}` + r64: "limit of 10000000 steps",
		strings.Repeat("{{if 1}}", 100_001):                                                     "limit of 100,000 actions",
	} {
		_, err := run("{n: 99999999999, list: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17]}", template)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%.100s:\ngot %.300v, want one fault with %q", template, err, want)
		}
	}
}

const r64 = `{{template "r" printf "%64s" ""}}`

func twice(text string) string { return text + text }

func nested(levels int, text string) string {
	return strings.Repeat("{{if 1}}", levels) + text + strings.Repeat("{{end}}", levels)
}

func TestTheLimitsLeaveATemplatesMeaningAlone(t *testing.T) {
	for template, want := range map[string]string{
		`{{range $i, $v := .settings.list}}{{$i}}={{$v}} {{else}}none{{end}}`:                           "0=a 1=b ",
		`{{range index .settings "missing"}}x{{else}}none{{end}}`:                                       "none",
		`{{range $k, $v := .settings.map}}{{$k}}{{$v}}{{end}}{{range 3}}{{.}}{{end}}`:                   "k1012",
		`{{eq .settings.map.k 1}} {{eq (index .settings "missing") nil}} {{"a" | lt "b"}}`:              "true true false",
		`{{index .settings.list (len (slice .settings.list 1))}} {{.settings.list | len}}`:              "b 2",
		`{{printf "%-3s|%03d|%x|%q|%%" "a" 7 "hi" .settings.list}} {{print 1 2 "a" nil}}`:               `a  |007|6869|["a" "b"]|% 1 2a<nil>`,
		`{{"<a b>" | html}} {{urlquery "a b"}} {{js "'"}} {{json .settings.map}}`:                       `&lt;a b&gt; a+b \' {"k":1}`,
		`{{define "r"}}{{if .}}{{len .}}{{template "r" slice . 1}}{{end}}{{end}}{{template "r" "abc"}}`: "321",
		`{{range 1000000}}{{if eq . 2}}{{break}}{{end}}${node:name}{{end}}`:                             "aa",
	} {
		for _, secret := range []string{"", ", p: '${secret:s}'"} {
			if got, err := run("{list: [a, b], map: {k: 1}"+secret+"}", template); got != want || err != nil {
				t.Errorf("%s:\ngot %q, want %q: %v", template, got, want, err)
			}
		}
	}
	for template, want := range map[string]string{
		`{{index .settings.list (len .settings.list) | len}}`: "at <index .settings.list (len .settings.list)>: error calling index",
		`{{outfitLeave 1}}`: `function "outfitLeave" not defined`,
	} {
		if _, err := run("{list: [a], p: '${secret:s}'}", template); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s:\ngot %v, want %q", template, err, want)
		}
	}
}

func TestATemplateCanOnlyPrintASecret(t *testing.T) {
	const settings = "{p: '${secret:s}', env: {A: '${secret:s}'}}"
	for _, action := range []string{
		`len $p`, `$p | len`, `len (print "a" $p)`, `printf "%x" $p`, `printf "%q" $p`, `printf "%40s" $p`, `printf "%.4s" $p`,
		`printf "%x" .settings.env`, `slice $p 0 4`, `index $p 0`, `eq $p "a"`, `eq $p "" "a"`, `"a" | ne $p`, `lt $p "a"`,
		`matches "a" $p`, `matches $p "a"`, `json .settings.env | len`, `html $p`, `js $p`, `urlquery $p`, `shell $p`,
	} {
		if got, err := run(settings, "{{$p := .settings.p}}{{"+action+"}}"); err == nil || !strings.Contains(err.Error(), "print it as it is") {
			t.Errorf("%s gives %q, %v", action, got, err)
		}
	}
	const allowed = `{{$p := .settings.p}}{{if and $p (ne $p "")}}{{printf "%s:%v %x" $p $p "a"}} {{print (index .settings.env "A")}} {{len .settings.env}}{{end}}`
	if got, err := run(settings, allowed); got != "${secret:s}:${secret:s} 61 ${secret:s} 1" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestPlaceholdersAloneFillNoMoreThanTheLimit(t *testing.T) {
	settings := "settings: {big: " + strings.Repeat("x", 1<<20) + "}, "
	for module, source := range map[string]string{
		"install: [{id: t, type: file, path: /t, source: t, template: true}]":                                   strings.Repeat("${setting:big}\n", 10_000),
		"install: [{id: t, type: file, path: /t, content: '" + strings.Repeat("${setting:big}", 10_000) + "'}]": "",
	} {
		var faults yamldoc.Faults
		renderAll(fleetOf(alone, settings+module, source, state.State{}, &faults), &faults)
		if err := faults.Err(); err == nil || !strings.Contains(err.Error(), "limit of 16 MiB") {
			t.Errorf("%.60s: %.300v", module, err)
		}
	}
}
