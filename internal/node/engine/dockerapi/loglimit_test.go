package dockerapi

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestAContainerIsMadeAgainOnlyIfItsLogFileHasNoLimit(t *testing.T) {
	for given, want := range map[string]string{
		`{"Type": "json-file"}`:                               "POST create, GET json, DELETE app, POST create",
		`{"Type": "json-file", "Config": {"max-size": "1g"}}`: "POST create, GET json",
		`{"Type": "journald"}`:                                "POST create, GET json",
		`{"Type": "local"}`:                                   "POST create, GET json",
	} {
		requests := serve(t, map[string]string{
			"version": `{}`,
			"create":  `{"Id": "1"}`,
			"json":    fmt.Sprintf(`{"HostConfig": {"LogConfig": %s}}`, given),
		})
		e := imagetest.Must(Connect(t.Context(), ""))
		*requests = nil
		spec := engine.Spec{Name: "app", ImageTag: "image"}
		spec.Network = resource.NoNetwork
		imagetest.Check(e.Create(t.Context(), spec))
		e.Close()
		if got := strings.Join(*requests, ", "); got != want {
			t.Errorf("%s: got %s", given, got)
		}
	}
}

func TestPodmansLastWordOnItsLogLimitCounts(t *testing.T) {
	folder := t.TempDir()
	for i, c := range []struct {
		line    string
		limited bool
	}{
		{"#log_size_max = 8192", false},
		{"log_size_max = 1_000_000", true},
		{"log_driver = 'k8s-file'", true},
		{"log_size_max=-1", false},
	} {
		imagetest.WriteFile(filepath.Join(folder, fmt.Sprint(i, ".conf")), []byte("[containers]\n"+c.line+"\n"))
		if podmanLimitsLogs([]string{folder + "/*.conf"}) != c.limited {
			t.Errorf("after %q, want %t", c.line, c.limited)
		}
	}
}
