package rollout

import (
	"errors"
	"fmt"

	"github.com/outfit/outfit/internal/base/fault"
)

// refusePartial keeps containers off the volumes that may lack some of their files.
func refusePartial(n *node) error {
	var errs []error
	for _, v := range n.volumes.Volumes {
		if mark := v.Found.Mark; mark.IsPartial() {
			err := fault.Refused.Errorf("%s would start on the %s %s, which %s", v.Mounts[0].Resource, v.Kind(), v.Source, mark)
			errs = append(errs, fault.WithHint(err, fmt.Sprintf("run `outfit volume remove %s %s`", n.name, v.Source)))
		}
	}
	return errors.Join(errs...)
}
