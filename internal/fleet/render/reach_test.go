package render

import (
	"fmt"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

func TestNoBindingBeginsToCrossPublicAddressesUnencryptedUnasked(t *testing.T) {
	const public = "modules: [pg], address: 203.0.113.1"
	open := on("modules: [app]", public)
	private := on("modules: [app]", "modules: [pg]")
	overlay := "every_node: [overlay], " + open
	for name, c := range map[string]struct {
		before, after   string
		refused, warned bool
	}{
		"a new one":             {"", open, true, false},
		"one that runs so":      {open, open, false, true},
		"a further copy":        {open, on("modules: [app]", public, "modules: [app]"), true, true},
		"the overlay goes":      {overlay, open, true, false},
		"an address turns open": {private, open, true, false},
		"on the overlay":        {"", overlay, false, false},
		"on private addresses":  {"", private, false, false},
		"it is allowed":         {"", on("modules: [app], allow_unencrypted: [database]", public), false, false},
	} {
		var faults yamldoc.Faults
		var earlier state.State
		if c.before != "" {
			nodes := []spec.Name{"a", "b"}
			earlier, _ = New(fleetOf(c.before, "", "", earlier, &faults), &faults).Record(nodes)
			earlier, _ = earlier.Stopped(nodes)
		}
		f := New(fleetOf(c.after, "", "", earlier, &faults), &faults)
		const says = "app gets database from b/pg across public addresses"
		refused := len(f.Switches) == 1 && strings.Contains(f.Switches[0].Message, says)
		if refused != c.refused || strings.Contains(fmt.Sprint(f.Warnings), says) != c.warned || len(faults) > 0 {
			t.Errorf("%s: got %v, %v, %v", name, f.Switches, f.Warnings, faults)
		}
	}
}
