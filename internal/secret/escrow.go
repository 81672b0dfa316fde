package secret

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/secret/admin"
)

// listedAdmins returns the admins' public keys in outfit.yaml, sorted.
func (v *Vault) listedAdmins() (keys []string) {
	for _, stated := range v.Project.Spec.Admins {
		keys = append(keys, stated.Key)
	}
	return slices.Compact(slices.Sorted(slices.Values(keys)))
}

// findAdmins chooses whom to escrow to: the admins in outfit.yaml, or else those of the existing escrows,
// so that one key opens them all, or else this user, whose key it may have to make.
func (v *Vault) findAdmins() error {
	if v.admins != nil {
		return nil
	}
	v.admins = v.listedAdmins()
	eachEscrow(v.Project.State.Clone(), func(e state.Escrow) state.Escrow {
		if v.admins == nil {
			v.admins = e.Admins
		}
		return e
	})
	if v.admins != nil {
		return nil
	}
	public, path, made, err := admin.Own()
	if err != nil {
		return err
	}
	v.admins = []string{public}
	if made {
		v.Progress.Warn(fmt.Sprintf("made your admin key, %s. Back it up: it alone opens the project's escrowed secrets, until you list others under admins",
			path))
	}
	return nil
}

func (v *Vault) escrow(secret string) (state.Escrow, error) {
	if err := v.findAdmins(); err != nil {
		return state.Escrow{}, err
	}
	sealed, err := admin.Seal(secret, v.admins)
	return state.Escrow{Admins: v.admins, Sealed: sealed}, err
}

func (v *Vault) open(e state.Escrow) (string, error) { return v.Keys.Open(e.Sealed, e.Admins) }

// eachEscrow returns the state with each escrow replaced. It changes the maps that s has.
func eachEscrow(s state.State, change func(state.Escrow) state.Escrow) state.State {
	visit := func(e *state.Escrow) {
		if e.Sealed != "" {
			*e = change(*e)
		}
	}
	visit(&s.Authority.Key)
	for _, name := range slices.Sorted(maps.Keys(s.Shared)) {
		shared := s.Shared[name]
		visit(&shared.Escrow)
		if shared.Replaced != nil { // `secret unset` may bring it back
			shared.Replaced = new(*shared.Replaced) // a clone shares it with its original
			visit(&shared.Replaced.Value.Escrow)
		}
		s.Shared[name] = shared
	}
	for _, node := range slices.Sorted(maps.Keys(s.Nodes)) {
		for name, held := range s.Nodes[node].Secrets {
			visit(&held.Escrow)
			s.Nodes[node].Secrets[name] = held
		}
	}
	return s
}

// AdminChanges are the keys that the project lists and an escrow lacks, and the other way round.
type AdminChanges struct {
	Added   []string `json:"added"`
	Removed []string `json:"removed"`
}

// Any reports whether there is something to seal again.
func (c AdminChanges) Any() bool { return len(c.Added)+len(c.Removed) > 0 }

func (v *Vault) adminChanges(s state.State) AdminChanges {
	changes := AdminChanges{[]string{}, []string{}}
	stated := v.listedAdmins()
	note := func(into *[]string, keys, without []string) {
		for _, key := range keys {
			if len(stated) > 0 && !slices.Contains(without, key) && !slices.Contains(*into, key) {
				*into = append(*into, key)
			}
		}
	}
	eachEscrow(s.Clone(), func(e state.Escrow) state.Escrow {
		note(&changes.Added, stated, e.Admins)
		note(&changes.Removed, e.Admins, stated)
		return e
	})
	return changes
}

// resealForAdmins seals each escrow again if the project now lists other admins. A failure is only a
// warning, since someone who isn't an admin may run the apply.
func (v *Vault) resealForAdmins(s state.State) state.State {
	admins := v.listedAdmins()
	resealed := 0
	var failure error
	s = eachEscrow(s, func(e state.Escrow) state.Escrow {
		if len(admins) == 0 || slices.Equal(e.Admins, admins) {
			return e
		}
		value, err := v.open(e)
		next := e
		if err == nil {
			next, err = v.escrow(value)
		}
		failure = cmp.Or(failure, err)
		if err != nil {
			return e
		}
		resealed++
		return next
	})
	if resealed > 0 {
		v.Progress.Note(fmt.Sprintf("sealed %s to the admins that the project now lists", text.Count(resealed, "secret")))
	}
	if failure != nil {
		v.Progress.Warn(fmt.Sprintf("a secret is still sealed to other admins than the project lists: %v", failure))
	}
	return s
}
