package oci

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestAnImagesHealthcheckIsReadAsDockerReadsIt(t *testing.T) {
	for config, want := range map[string]Healthcheck{
		``:                                   {},
		`"Healthcheck": {"Test": ["NONE"]}`:  {},
		`"Healthcheck": {"Test": "ok"}`:      {},
		`"Healthcheck": {"Test": ["A", ""]}`: {},
		`"Healthcheck": {"Test": ["CMD", "ok", "now"]}`: {
			Command: []string{"ok", "now"}, Timeout: 30 * time.Second, Patience: 90 * time.Second,
		},
		`"Healthcheck": {"Test": ["CMD-SHELL", "a || b"], "Timeout": 2000000000, "StartPeriod": 120000000000, "Interval": 5000000000, "Retries": 2}`: {
			Command: []string{"/bin/sh", "-c", "a || b"}, Timeout: 2 * time.Second, Patience: 130 * time.Second,
		},
		`"Shell": ["bash", "-ec"], "Healthcheck": {"Test": ["CMD-SHELL", "ok"]}`: {
			Command: []string{"bash", "-ec", "ok"}, Timeout: 30 * time.Second, Patience: 90 * time.Second,
		},
	} {
		if diff := cmp.Diff(want, HealthcheckOf([]byte(`{"config": {`+config+`}}`))); diff != "" {
			t.Errorf("%s: %s", config, diff)
		}
	}
}
