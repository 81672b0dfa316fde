package inventory

import (
	"fmt"
	"time"

	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// takeNewerGrants is for a consumer that was restored from a backup, when the state is lost too. Only a consumer's
// copy of the state has its credentials, so a later one is left only in the provider's own resources.
func takeNewerGrants(next state.State, consumer spec.Name, answers map[spec.Name]nodeCopy) {
	bindings := next.Nodes[consumer].Bindings
	for i, b := range bindings {
		provider := answers[b.Provider.Node]
		has := provider.hello.Release
		if provider.state == nil || has.Stage != resource.Applied || has.Number <= answers[consumer].hello.Release.Number {
			continue
		}
		// A release's time is stored without its fraction of a second.
		if release, kept := provider.state.Releases[has.ID]; b.Credential == "" || kept && b.Changed.After(release.At.Add(time.Second)) {
			continue
		}
		id := fmt.Sprintf("%s.grant-%s:%s.%s", b.Provider.Module, b.Provision, consumer, b.Module)
		for _, applied := range provider.applied {
			granted := applied.Resource.Secrets()
			if applied.Resource.ID != id || len(granted) != 1 || granted[0].Sealed == b.Credential {
				continue
			}
			bindings[i].Credential = granted[0].Sealed
			bindings[i].CopyOf = "" // if the login is shared, the next apply gives all its consumers a new password
			bindings[i].Changed = state.Succeeding(b.Changed, time.Time{})
		}
	}
}
