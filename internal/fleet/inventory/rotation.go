package inventory

import (
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/project/state"
)

// noteReplacedSecrets finds the secrets that the node has, and that the state has since replaced. Each end of
// a credential is held against the state, so two ends that differ show even if only one is looked at.
func (s *NodeStatus) noteReplacedSecrets(applied []plan.Applied, known state.State) {
	current := known.SealedTo(s.Name)
	var holders []string
	for i, a := range applied {
		for _, secret := range a.Resource.Secrets() {
			problem := fmt.Sprintf("its secret %s has been replaced in %s", secret.Name, state.Folder)
			holder := &s.Resources[i]
			if secret.Sealed == "" || current[secret.Sealed] || slices.Contains(holder.Problems, problem) {
				continue
			}
			holder.State = worse(holder.State, Behind)
			holder.Problems = append(holder.Problems, problem)
			holders = append(holders, holder.ID)
		}
	}
	if len(holders) > 0 {
		s.State = worse(s.State, Behind)
		s.Notes = append(s.Notes, fmt.Sprintf("the old value of a secret is still in %s; run `outfit apply` to give all its holders the new one",
			text.Some(slices.Compact(holders))))
	}
}
