package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/testutil/clitest"
)

// completed fills in what an example leaves to the reader.
var completed = strings.NewReplacer("sha256:…", "sha256:"+strings.Repeat("a", 64), "${port:8080}", "8080")

// parents has the keys under which a page's fragments stand.
var parents = map[string]string{
	"waivers:": "gate:", "signatures:": "gate:", "source:": "repositories:\n- name: a", "modules: [": "nodes:\n a:\n  ssh: a",
}

func TestEveryYAMLExampleIsAValidProjectOrModule(t *testing.T) {
	count := 0
	for _, page := range pages() {
		for _, block := range clitest.Blocks(page) {
			// test/kube gives the custom resource to a real API server.
			if block.Language != "yaml" || strings.HasPrefix(block.Text, "apiVersion") {
				continue
			}
			count++
			text := completed.Replace(block.Text)
			for start, parent := range parents {
				if strings.HasPrefix(text, start) {
					text = parent + "\n  " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n  ") + "\n"
				}
			}
			if asProject, asModule := projectFaults(text), moduleFaults(text); asProject != nil && asModule != nil {
				t.Errorf("%s:%d\n%v\n%v", page, block.Line, asProject, asModule)
			}
		}
	}
	if count < 20 {
		t.Errorf("only %d examples were found", count)
	}
}

func withRequired(text string, keys ...string) []byte {
	for _, key := range keys {
		if name, _, _ := strings.Cut(key, " "); !strings.Contains("\n"+text, "\n"+name) {
			text += key + "\n"
		}
	}
	return []byte(text)
}

func projectFaults(text string) error {
	var faults yamldoc.Faults
	spec.ParseProject("as a project", withRequired(text, "outfit: 1", "name: a"), &faults)
	return faults.Err()
}

func moduleFaults(text string) error {
	var faults yamldoc.Faults
	m := spec.ParseModule("as a module", withRequired(text, "name: a", "version: 1.0.0"), &faults)
	if m == nil {
		return faults.Err()
	}
	m.Places(func(n *yamldoc.Node) *yamldoc.Node { return n }, &faults)
	for _, entry := range m.Install {
		spec.DecodeResource(entry, &faults)
	}
	for _, entry := range m.Listens {
		spec.DecodeListen(entry, &faults)
	}
	for _, entry := range m.Phases {
		spec.DecodePhaseStep(entry, &faults)
	}
	for _, entry := range m.HealthChecks {
		spec.DecodeProbe(entry, &faults)
	}
	return faults.Err()
}

var (
	link        = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^a-z0-9_ -]`)
)

func anchors(page string) (all []string) {
	for _, match := range heading.FindAllStringSubmatch(read(page), -1) {
		all = append(all, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return all
}

func TestLinksLeadSomewhereAndTheREADMEListsEveryPage(t *testing.T) {
	for _, page := range pages() {
		if name := strings.TrimPrefix(page, "../../"); name != "README.md" && !strings.Contains(read("../../README.md"), "]("+name+")") {
			t.Errorf("the README doesn't list %s", name)
		}
		for _, match := range link.FindAllStringSubmatch(read(page), -1) {
			target := page
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			if _, err := os.Stat(target); err != nil || match[2] != "" && !slices.Contains(anchors(target), match[2]) {
				t.Errorf("%s: %s leads nowhere", page, match[0])
			}
		}
	}
}

func TestContributingNamesFilesThatExist(t *testing.T) {
	named := regexp.MustCompile("`((?:internal|test)/[\\w./]+)`").FindAllStringSubmatch(read("../../CONTRIBUTING.md"), -1)
	if len(named) == 0 {
		t.Error("it names none")
	}
	for _, match := range named {
		if _, err := os.Stat("../../" + match[1]); err != nil {
			t.Error(err)
		}
	}
}
