package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet/wiring"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

func (i *instance) login() spec.Login { return cmp.Or(i.Use.Login, i.KeptLogin, i.derivedLogin()) }

func (i *instance) derivedLogin() spec.Login { return i.Use.DerivedLogin(i.Node, i.module.Slug) }

// unwrittenLogin returns the login if nothing in the project gives it, so that only the state can.
func (i *instance) unwrittenLogin() spec.Login {
	if i.KeptLogin == i.derivedLogin() {
		return ""
	}
	return i.KeptLogin
}

func (i *instance) loginAt() yamldoc.Position {
	return cmp.Or(i.Use.Source, i.machine.config.Source).Where("login")
}

// withLogin returns how the project would list the instance with a login.
func (i *instance) withLogin(login spec.Login) string {
	if i.Module != i.Use.Module {
		return fmt.Sprintf("{name: %s, module: %s, login: %s}", i.Module, i.Use.Module, login)
	}
	return fmt.Sprintf("{name: %s, login: %s}", i.Module, login)
}

// checkLogins refuses logins that are too long for a provider, or that two consumers have without both
// stating it. A provider that grants nothing and states no limit has no use for logins.
func (i *instance) checkLogins(faults *yamldoc.Faults) {
	holders := map[spec.Login]*instance{}
	for _, provision := range slices.Sorted(maps.Keys(i.consumersOf)) {
		for _, b := range i.consumersOf[provision] {
			consumer := i.fleet.instances[b.consumer]
			if len(b.login) > i.module.LoginLimit && (b.granted() || i.module.Source.Has("login_limit")) {
				faults.Addf(consumer.loginAt(), "node %s: %s's login for %s, %s, has %d characters, and %s takes %d; give the module a shorter slug, or this instance a login",
					consumer.Node, consumer.Module, provision, b.login, len(b.login), i.Instance, i.module.LoginLimit)
			}
			if !b.granted() {
				continue
			}
			if other := holders[b.login]; other != nil && !consumer.mayShareLogin(other) {
				faults.Addf(consumer.loginAt(), "node %s: %s's login for %s, %s, is that of %s too; give the module another slug, or this instance a login; to share it, write login: %[4]s for both",
					consumer.Node, consumer.Module, provision, b.login, other.Instance)
			}
			holders[b.login] = cmp.Or(holders[b.login], consumer)
			i.logins[b.login] = true
			consumer.checkDoubt(b)
		}
	}
}

func (i *instance) mayShareLogin(other *instance) bool {
	// A rollback may take some nodes back to before they stated the login that they had.
	return i == other || i.Use.Login != "" && other.Use.Login != "" || i.fleet.Past != nil
}

// checkDoubt refuses a login that may part a consumer from its data, or give it another's.
func (i *instance) checkDoubt(b *binding) {
	doubt := i.Doubt
	renamed := doubt.Kind == wiring.Replacement || doubt.Kind == wiring.Lookalike
	if len(doubt.Logins) == 0 || renamed && doubt.Logins[0] == b.login { // its slug keeps the login
		return
	}
	got := fmt.Sprintf("got %s as %s", b.Provision, text.Either(doubt.Logins))
	keep := i.withLogin(doubt.Logins[0])
	fresh := b.login
	if fresh == doubt.Logins[0] {
		fresh += "_2"
	}
	var problem string
	switch doubt.Kind {
	case wiring.AnyCopy:
		problem = fmt.Sprintf("has left other nodes, where it %s, and there is no telling whose data this copy is to have; write %s", got, keep)
	case wiring.Replacement:
		problem = fmt.Sprintf("takes the place of %s, which %s, and would start without its data; if it was renamed, give it renamed_from: %[1]s",
			doubt.Former.Module, got)
	case wiring.Lookalike:
		problem = fmt.Sprintf("may be %s under a new name, which %s, and would start without its data; to keep that, write %s", doubt.Former, got, keep)
	case wiring.Stranger:
		problem = fmt.Sprintf("looks like another program than %s, which %s; to give it that data, write %s", doubt.Former, got, keep)
	}
	message := fmt.Sprintf("node %s: %s %s, or to start with no data, write %s", i.Node, i.Module, problem, i.withLogin(fresh))
	i.fleet.Switches = append(i.fleet.Switches, wiring.Switch{
		Consumer: i.Instance,
		Binding:  b.Binding,
		Fault:    yamldoc.Fault{Position: i.loginAt(), Message: message},
	})
}

func (b *binding) account() state.Account {
	return state.Account{Provider: b.Provider, Provision: b.Provision, Login: b.login}
}

// choosePasswords decides which of the passwords in the state each login has from now on. One with none gets a new one.
func (f *Fleet) choosePasswords() {
	f.passwords = map[state.Account]state.Password{}
	held := f.heldPasswords()
	taken := map[state.Password]bool{}
	var newLogins []*binding
	f.eachGranted(func(b *binding) {
		if password, found := held[b.account()]; found {
			f.passwords[b.account()] = password
			taken[password] = true
		} else {
			newLogins = append(newLogins, b)
		}
	})
	// A consumer takes its password along to a new login, unless it shared that with others.
	for _, b := range newLogins {
		if own := f.passwordInState(b); own != "" && !taken[own] && f.passwords[b.account()] == "" {
			f.passwords[b.account()] = own
			taken[own] = true
		}
	}
}

// heldPasswords returns the password of each login that a consumer has in the state, and doesn't give up for another.
func (f *Fleet) heldPasswords() map[state.Account]state.Password {
	staying := map[state.Account]state.Password{}
	held := map[state.Account]state.Password{}
	for _, node := range f.names { // a machine that has left the project must not keep a way in
		for _, earlier := range f.State.Nodes[node].Bindings {
			account := earlier.Account()
			switch other, shared := staying[account]; {
			case earlier.Credential == "" || earlier.Stage == state.Left:
			case !f.isLive(node, earlier):
				held[account] = earlier.Password()
			case f.instances[spec.Instance{Node: node, Module: earlier.Module}].login() != earlier.Login:
			case shared && other != earlier.Password(): // as after a merge, or a recovery
				staying[account] = ""
			default:
				staying[account] = earlier.Password()
			}
		}
	}
	maps.Copy(held, staying)
	return held
}

func (f *Fleet) eachGranted(visit func(*binding)) {
	f.each(func(i *instance) {
		for _, answer := range i.Bindings {
			if b := i.bindings[answer.Provision]; b != nil && b.granted() {
				visit(b)
			}
		}
	})
}

func (f *Fleet) passwordInState(b *binding) state.Password {
	if earlier := f.State.Binding(b.consumer, b.Provision, b.Provider); earlier != nil {
		return earlier.Password()
	}
	return ""
}

// keepsCredential reports whether the credential that the state has for a binding is its login's.
func (f *Fleet) keepsCredential(b *binding) bool {
	return f.passwordInState(b) == f.passwords[b.account()]
}

// sealed returns a secret as its node can open it, or "" if the apply has yet to seal it.
func (f *Fleet) sealed(secret state.Secret) string {
	if consumer := f.instances[secret.Instance]; secret.Kind == state.Credential && consumer != nil {
		if b := consumer.bindings[spec.Name(secret.Name)]; b != nil && b.Provider == secret.Provider && !f.keepsCredential(b) {
			return ""
		}
	}
	return f.State.Sealed(secret)
}
