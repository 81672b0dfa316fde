package cli

import (
	"cmp"
	"encoding"
	"encoding/json"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/kube/upgrade"
	"github.com/outfit/outfit/internal/node/attestation"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/lockfile"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/scan/advisory"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// keysFile has a line for each key that was ever printed or stored, even one that no frozen file happens to hold.
const keysFile = "testdata/keys.txt"

var addKeys = flag.Bool("add-keys", false, "add new keys to "+keysFile)

var printed = map[string]jsonReport{
	"advisories": &advisoriesReport{}, "apply": &rolloutReport{}, "bundle-export": &exportReport{}, "bundle-import": &importReport{},
	"check": &checkReport{}, "cluster-attestation": &attestationReport{}, "cluster-backup": &backupReport{}, "cluster-edit": &editReport{},
	"cluster-kubeadm": &kubeadmReport{}, "cluster-sans": &sansReport{}, "cluster-status": &clusterStatusReport{},
	"cluster-upgrade": &upgradeReport{}, "history": &historyReport{}, "init": &initReport{}, "init-from": &composeReport{},
	"lock": &lockReport{}, "logs": &logsReport{}, "mirror": &mirrorReport{}, "module-publish": &publishReport{},
	"module-search": &searchReport{}, "node-attest": &attestReport{}, "node-forget": &forgetReport{}, "node-list": &nodesReport{},
	"outdated": &outdatedReport{}, "prune": &pruneReport{}, "render": &renderReport{}, "render-kubernetes": &objectsReport{},
	"report": &fleetReport{}, "secret": &secretsReport{}, "serve": &serveReport{}, "stage": &stageReport{},
	"state-recover": &recoveryReport{}, "status": &statusReport{}, "version": &versionReport{}, "why-image": &imagesReport{},
	"why-module": &whyReport{}, "why-port": &portsReport{}, "waive": &waiveReport{},
	"volume-list": &volumesReport{}, "volume-remove": &volumeRemovalReport{},
	"node-rename": &nodeRenameReport{}, "job-list": &jobsReport{}, "job-run": &jobRunReport{},
	"backup-list": &backupsReport{}, "backup-run": &backupRunsReport{}, "restore": &restoreReport{},
	"restart": &restartReport{}, "secret-get": &secretValueReport{},
}

var stored = map[string]reflect.Type{
	"outfit.lock":        reflect.TypeFor[lockfile.Lock](),
	"state/authority":    reflect.TypeFor[state.Authority](),
	"state/module":       reflect.TypeFor[state.Module](),
	"state/node":         reflect.TypeFor[state.Node](),
	"state/release":      reflect.TypeFor[state.Release](),
	"state/secret":       reflect.TypeFor[state.Shared](),
	"state/setup":        reflect.TypeFor[state.RenderInputs](),
	"node/copy":          reflect.TypeFor[journal.Copy](),
	"node/fallback":      reflect.TypeFor[journal.Fallback](),
	"node/job":           reflect.TypeFor[journal.Runs](),
	"node/ledger":        reflect.TypeFor[journal.Record](),
	"bundle/advisories":  reflect.TypeFor[advisory.Exported](),
	"bundle/image":       reflect.TypeFor[gate.Exported](),
	"cluster/components": reflect.TypeFor[upgrade.Component](),
	"cluster/join":       reflect.TypeFor[attestation.Config](),
	"cluster/mark":       reflect.TypeFor[upgrade.Mark](),
	"cluster/step":       reflect.TypeFor[upgrade.Step](),
}

// keys maps each path, such as mirror.images[].name, to the JSON type of its value.
type keys map[string]string

func (k keys) add(t *testing.T, path string, of reflect.Type, within []reflect.Type) {
	for of.Kind() == reflect.Pointer {
		of = of.Elem()
	}
	if _, taken := k[path]; taken {
		t.Errorf("two fields are %s, so JSON lacks one or both", path)
	}
	switch k[path] = jsonType(of); {
	case slices.Contains(within, of):
	case k[path] == "list":
		k.add(t, path+"[]", of.Elem(), within)
	case k[path] == "object" && of.Kind() == reflect.Map:
		k.add(t, path+".*", of.Elem(), within)
	case k[path] == "object" && isOurs(of):
		k.addFields(t, path, of, append(within, of))
	}
}

func (k keys) addFields(t *testing.T, path string, of reflect.Type, within []reflect.Type) {
	for field := range of.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case name == "" && field.Anonymous && field.Type.Kind() == reflect.Pointer:
			k.addFields(t, path, field.Type.Elem(), within)
		case name == "" && field.Anonymous:
			k.addFields(t, path, field.Type, within)
		case name != "-" && field.IsExported():
			k.add(t, path+"."+cmp.Or(name, field.Name), field.Type, within)
		}
	}
}

func isOurs(of reflect.Type) bool {
	return of.PkgPath() == "" || strings.HasPrefix(of.PkgPath(), "github.com/outfit/outfit/")
}

func jsonType(of reflect.Type) string {
	switch kind, methods := of.Kind(), reflect.PointerTo(of); {
	case kind == reflect.String || methods.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return "string"
	case kind == reflect.Interface || methods.Implements(reflect.TypeFor[json.Marshaler]()):
		return "custom"
	case kind == reflect.Slice && of.Elem().Kind() == reflect.Uint8:
		return "base64"
	case kind == reflect.Slice || kind == reflect.Array:
		return "list"
	case kind == reflect.Struct || kind == reflect.Map:
		return "object"
	case kind == reflect.Bool:
		return "boolean"
	default:
		return "number"
	}
}

func todaysKeys(t *testing.T) keys {
	all := keys{}
	for command, document := range printed {
		all.add(t, command, reflect.TypeOf(document), nil)
	}
	for file, content := range stored {
		all.add(t, file, content, nil)
	}
	for _, body := range resource.NewBodies() {
		all.add(t, "resource/"+body.Type(), reflect.TypeOf(body), nil)
	}
	return all
}

func TestKeysAreOnlyEverAdded(t *testing.T) {
	today, listed := todaysKeys(t), keys{}
	for line := range strings.Lines(string(imagetest.Must(os.ReadFile(keysFile)))) {
		path, was, _ := strings.Cut(strings.TrimSpace(line), " ")
		if listed[path] = was; today[path] != was {
			t.Errorf("%s was of the type %s, and is %s", path, was, cmp.Or(today[path], "gone"))
		}
	}
	for path := range today {
		if listed[path] == "" && !*addKeys {
			t.Errorf("%s is new, and will have to stay; list it with: go test ./internal/cli -add-keys", path)
		}
	}
	if *addKeys {
		maps.Copy(today, listed)
		var lines strings.Builder
		for _, path := range slices.Sorted(maps.Keys(today)) {
			lines.WriteString(path + " " + today[path] + "\n")
		}
		imagetest.WriteFile(keysFile, []byte(lines.String()))
	}
}

func TestEachReportsKeysAreListed(t *testing.T) {
	listed := []string{reflect.TypeFor[errorReport]().Name()}
	for _, document := range printed {
		listed = append(listed, reflect.TypeOf(document).Elem().Name())
	}
	declaration := regexp.MustCompile(`(?m)^type (\w+Report) struct`)
	for _, file := range imagetest.Must(filepath.Glob("*.go")) {
		for _, found := range declaration.FindAllStringSubmatch(string(imagetest.Must(os.ReadFile(file))), -1) {
			if !slices.Contains(listed, found[1]) {
				t.Errorf("printed lacks %s", found[1])
			}
		}
	}
}
