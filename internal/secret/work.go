package secret

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/fleet/mesh"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/secret/ca"
	"github.com/outfit/outfit/internal/secret/seal"
)

// Work is what must be minted, sealed or issued before some nodes can be applied.
type Work struct {
	// Minted names the new secrets, and Issued the certificates.
	Minted, Issued []string
	Admins         AdminChanges

	vault *Vault
	wants map[spec.Name]render.Wants
	// fresh are the secrets with no value yet. escrowed have one, which isn't sealed to their node yet.
	fresh, escrowed []state.Secret
	// joining are the credentials that get the password which their login already has.
	joining   []state.Secret
	moves     []Move
	certified []spec.Name
	authority bool
	// opened has the plaintext of each escrow, by its sealed text.
	opened map[string]string
}

// WithoutDueCertificates returns the state without the certificates that these nodes need issued again: those that are
// wrong or expired, and those in the last third of their life if this user can open the CA's key.
func (v *Vault) WithoutDueCertificates(s state.State, nodes []spec.Name) state.State {
	s = s.Clone()
	for _, name := range nodes {
		node := s.Nodes[name]
		now := v.Now()
		term := ca.TermOf(node.Certificate, s.Authority.Certificate, name, node.Keys.TLS)
		if node.Certificate == "" || now.Before(term.Renew) {
			continue
		}
		if now.Before(term.End) && v.Project.Wants[name].Certificate {
			if _, err := v.open(s.Authority.Key); err != nil {
				v.Progress.Warn(fmt.Sprintf("the certificate of node %s ends on %s, and can't be renewed without the authority's key: %v",
					name, term.End.Format(time.DateOnly), err))
				continue
			}
		}
		s.Edit(name, func(node *state.Node) { node.Certificate = "" })
	}
	return s
}

// Survey finds the secrets and certificates that some nodes want and the state lacks. It treats the nodes
// in wants as enrolled, and any other node too unless isAbsent.
func (v *Vault) Survey(s state.State, wants map[spec.Name]render.Wants, isAbsent func(spec.Name) bool) (*Work, error) {
	w := &Work{
		Minted: []string{},
		Issued: []string{},
		Admins: v.adminChanges(s),
		vault:  v,
		wants:  wants,
		opened: map[string]string{},
	}
	var errs []error
	seen := map[string]bool{}
	minted := map[state.Account]bool{}
	for _, node := range slices.Sorted(maps.Keys(wants)) {
		for _, secret := range wants[node].Secrets {
			if s.Sealed(secret) != "" {
				continue
			}
			if err := checkDeliverable(s, secret, isAbsent); err != nil && !seen[secret.String()] {
				errs = append(errs, err)
			} else if s.Exists(secret) {
				w.escrowed = append(w.escrowed, secret)
			} else if secret.Kind == state.Credential && !seen[secret.String()] {
				w.surveyCredential(s, secret, minted)
			} else if !seen[secret.String()] {
				w.fresh = append(w.fresh, secret)
				w.Minted = append(w.Minted, secret.String())
			}
			seen[secret.String()] = true
		}
		if wants[node].Certificate && s.Nodes[node].Certificate == "" {
			w.certified = append(w.certified, node)
			w.Issued = append(w.Issued, mesh.NameOf(node))
		}
		w.authority = w.authority || s.Authority.Certificate == "" && (wants[node].Certificate || wants[node].Authority)
	}
	slices.Sort(w.Minted)
	if w.authority {
		w.Issued = append([]string{"the project's authority"}, w.Issued...)
	}
	return w, errors.Join(errs...)
}

// checkDeliverable returns why a node can't be given a secret that it lacks, or nil if it can.
func checkDeliverable(s state.State, secret state.Secret, isAbsent func(spec.Name) bool) error {
	supply := fmt.Sprintf("`outfit secret set %s` reads it from standard input", secret)
	switch {
	case secret.Kind == state.Credential && isAbsent(secret.Provider.Node):
		return fault.WithHint(fault.Invalid.Errorf("node %s: %s's credential for %s can't be sealed to %s, which isn't enrolled",
			secret.Node, secret.Module, secret.Name, secret.Provider),
			fmt.Sprintf("apply both: outfit apply %s %s", secret.Provider.Node, secret.Node))
	case secret.IsSupplied() && !s.Exists(secret):
		return fault.WithHint(fault.Invalid.Errorf("node %s: %s needs the secret %s, which hasn't been supplied",
			secret.Node, secret.Module, secret),
			supply)
	case s.Exists(secret) && s.Escrow(secret).Sealed == "":
		if !secret.IsSupplied() {
			supply = fmt.Sprintf("`outfit secret rotate %s` has the next apply give all its nodes a new one", secret)
		} else {
			supply = "apply the node once without that module, and then supply it again: " + supply
		}
		return fault.WithHint(fault.Invalid.Errorf("node %s: %s needs the secret %s, which isn't escrowed and was sealed only to other nodes",
			secret.Node, secret.Module, secret),
			supply)
	default:
		return nil
	}
}

// Idle reports whether the work changes nothing that a node is given.
func (w *Work) Idle() bool {
	return len(w.Minted)+len(w.Issued)+len(w.escrowed)+len(w.joining)+len(w.moves) == 0
}

// MintsShared reports whether it makes the authority, or a secret that is the same on every node.
func (w *Work) MintsShared() bool {
	return w.authority || slices.ContainsFunc(w.fresh, state.Secret.IsShared)
}

// Unlock opens the escrows that the work needs, so that a missing admin key shows before any node is touched.
func (w *Work) Unlock(s state.State) error {
	open := func(what string, e state.Escrow) (err error) {
		if _, done := w.opened[e.Sealed]; !done {
			w.opened[e.Sealed], err = w.vault.open(e)
			if err != nil {
				return fmt.Errorf("%s: %w", what, err)
			}
		}
		return nil
	}
	for _, secret := range w.escrowed {
		if err := open(fmt.Sprintf("node %s needs the secret %s", secret.Node, secret), s.Escrow(secret)); err != nil {
			return err
		}
	}
	for _, move := range w.moves {
		if !move.ByEscrow {
			continue
		}
		if err := open(fmt.Sprintf("the data on node %s needs the secret %s", move.To.Node, move.From), s.Escrow(move.From)); err != nil {
			return err
		}
	}
	if len(w.certified) > 0 && !w.authority {
		return open(fmt.Sprintf("node %s needs a certificate, which takes the authority's key", w.certified[0]), s.Authority.Key)
	}
	return nil
}

// Do returns the state with the work done. Call Unlock first. In s, the nodes must be enrolled and the
// bindings recorded.
func (w *Work) Do(s state.State) (_ state.State, err error) {
	s = s.Clone()
	if err := w.seal(s); err != nil {
		return s, err
	}
	s.Authority, err = w.issueCertificates(s)
	if err != nil {
		return s, fmt.Errorf("issuing certificates: %w", err)
	}
	return w.vault.resealForAdmins(s), nil
}

func (w *Work) seal(s state.State) error {
	v := w.vault
	wanted := w.vault.wanted()
	for _, secret := range w.escrowed {
		if err := sealToNode(s, secret, w.opened[s.Escrow(secret).Sealed]); err != nil {
			return fmt.Errorf("sealing %s: %w", secret, err)
		}
	}
	if err := w.startMoves(s); err != nil {
		return err
	}
	accounts := v.accountsIn(s)
	for _, secret := range w.fresh {
		uses := append([]state.Secret{secret}, wanted[secret.String()]...)
		if secret.Kind == state.Credential {
			uses = accounts.sharing(s, secret)
		}
		if err := v.store(s, uses, seal.Mint()); err != nil {
			return fmt.Errorf("sealing %s: %w", secret, err)
		}
	}
	w.dropUnwanted(s)
	return nil
}

// issueCertificates stores the nodes' new certificates in s, and returns the CA, which it creates if there
// is none.
func (w *Work) issueCertificates(s state.State) (signer state.Authority, err error) {
	v := w.vault
	signer = s.Authority
	key := w.opened[signer.Key.Sealed]
	if w.authority {
		signer.Certificate, key, err = ca.New(v.Project.Spec.Name, v.Now())
		if err == nil {
			signer.Key, err = v.escrow(key)
		}
	}
	if err != nil || len(w.certified) == 0 {
		return signer, err
	}
	issuer, err := ca.Open(signer.Certificate, key)
	for _, name := range w.certified {
		if err == nil {
			s.Edit(name, func(node *state.Node) { node.Certificate, err = issuer.Issue(name, node.Keys.TLS, v.Now()) })
		}
	}
	return signer, err
}

// dropUnwanted removes nodes' copies of the shared secrets that they no longer use, and the escrows of
// secrets that now have escrow: false. A node's own secrets stay, as its volumes do.
func (w *Work) dropUnwanted(s state.State) {
	for name, wants := range w.wants {
		keys := map[string]bool{}
		for _, secret := range wants.Secrets {
			key := secret.Key()
			keys[key] = keys[key] || secret.IsShared()
			if shared := s.Shared[key]; secret.IsShared() && !secret.Escrow {
				shared.Escrow = state.Escrow{}
				s.Shared[key] = shared
			} else if secret.Kind == state.Own && !secret.Escrow {
				s.Nodes[name].Secrets[key] = state.Held{Sealed: s.Sealed(secret), Changed: s.Nodes[name].Secrets[key].Changed}
			}
		}
		maps.DeleteFunc(s.Nodes[name].Copies, func(key string, _ state.Copy) bool {
			return !keys[key] && s.Shared[key].Escrow.Sealed != ""
		})
	}
}
