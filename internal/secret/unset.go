package secret

import (
	"slices"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/project/state"
)

// Unset takes back a value that Set has supplied and that no node has been given. It reports whether an earlier one is back.
func (v *Vault) Unset(name string) (_ Entry, restored bool, _ error) {
	entry, err := v.find(name)
	if err != nil {
		return entry, false, err
	}
	s := v.Project.State.Clone()
	if !s.TakeBack(entry.Name) {
		return entry, false, whyNotPending(entry, s)
	}
	if err := v.Project.WriteState(s); err != nil {
		return entry, false, err
	}
	if now, err := v.find(entry.Name); err == nil { // one that nothing uses is no longer listed
		entry = now
	}
	return entry, s.Shared[entry.Name].ID != "", nil
}

func whyNotPending(entry Entry, s state.State) error {
	switch {
	case !slices.Contains([]state.Kind{state.Supplied, state.RecordKey}, entry.Kind):
		return fault.Invalid.Errorf("the secret %s is minted, so there is no `secret set` to take back", entry.Name)
	case s.Shared[entry.Name].ID == "":
		return fault.Invalid.Errorf("the secret %s hasn't been supplied, so there is nothing to take back", entry.Name)
	default:
		return fault.WithHint(fault.Refused.Errorf("the secret %s has no pending value: nodes have been given the present one, so it can't be taken back", entry.Name),
			"supply the right value with `outfit secret set "+entry.Name+"`, and apply; if the present one must not be used, revoke it where it was issued")
	}
}
