package mirror

import (
	"fmt"
	"slices"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/gate/policy"
)

// effectivePolicy returns the operator's with an object's wishes, and says which of those don't apply.
func effectivePolicy(own policy.Policy, wished api.Policy, mayLoosen bool) (_ policy.Policy, overruled string) {
	var refused []string
	var severity policy.Severity
	if severity.UnmarshalText([]byte(wished.RejectAtOrAbove)) == nil { // the schema leaves only "" to fail
		if severity <= own.RejectAtOrAbove || mayLoosen {
			own.RejectAtOrAbove = severity
		} else {
			refused = append(refused, "rejectAtOrAbove")
		}
	}
	if onlyFixable := wished.OnlyFixable; onlyFixable != nil {
		if !*onlyFixable || own.OnlyFixable || mayLoosen {
			own.OnlyFixable = *onlyFixable
		} else {
			refused = append(refused, "onlyFixable")
		}
	}
	if len(wished.Waivers) > 0 && !mayLoosen {
		refused = append(refused, "waivers")
		wished.Waivers = nil
	}
	own.Waivers = slices.Clip(own.Waivers)
	for _, w := range wished.Waivers {
		waiver := policy.Waiver{Image: "*", ID: w.ID, Package: w.Package, Path: w.Path, Reason: w.Reason}
		_ = waiver.Until.UnmarshalText([]byte(w.Until)) // the schema has checked it, and no day means long expired
		own.Waivers = append(own.Waivers, waiver)
	}
	if len(refused) > 0 {
		overruled = fmt.Sprintf("the operator's policy applies in place of spec.policy's %s, since it doesn't allow loosening", text.Some(refused))
	}
	return own, overruled
}
