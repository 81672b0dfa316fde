package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

func (i *instance) contribute(faults *yamldoc.Faults) {
	for _, provision := range i.module.Asks() {
		b := i.bindings[provision]
		own := i.filler(faults)
		if b == nil && !i.fleet.Placement.Partial { // nobody will see it, but the settings in it count as read
			own.faults = new(yamldoc.Faults)
		}
		before := len(*faults)
		var values *yamldoc.Node
		own.withSecrets(func() { values = own.fillMap(i.module.Contributes[provision]) })
		if b == nil {
			continue
		}
		b.offered = own.portsRead
		c := &contribution{binding: b, faults: faults, secretOf: own.contributedSecret}
		c.accept(values)
		b.faulty = b.faulty || len(*faults) > before
	}
}

// contributeAsBefore gives a leaving consumer the values that the state has. Its provider may have changed since,
// so they are checked again.
func (f *Fleet) contributeAsBefore(leaving *binding, earlier state.Binding) bool {
	var faults yamldoc.Faults
	c := &contribution{binding: leaving, faults: &faults}
	c.secretOf = func(file string) (state.Secret, error) { return f.heldSecret(leaving.Provider.Node, file) }
	c.accept(cmp.Or(yamldoc.FromJSON(earlier.Values), &yamldoc.Node{Kind: yamldoc.Map}))
	if len(faults) > 0 {
		f.warn("node %s drops %s before that has stopped, because: %s", leaving.Provider.Node, leaving.consumer, faults[0].Message)
	}
	return len(faults) == 0
}

// contribution holds a consumer's values against the keys that its provider accepts.
type contribution struct {
	*binding
	faults *yamldoc.Faults
	// secretOf returns the secret that a value of that type stands for.
	secretOf func(value string) (state.Secret, error)
}

// accept gives the binding its values, in the form that the provider gets them.
func (c *contribution) accept(values *yamldoc.Node) {
	if c.provider != nil && c.provider.declaresKeys() {
		c.values = c.entries("", values, c.provider.module.Accepts[c.Provision])
		return
	}
	c.values = values
	for _, pair := range values.Pairs {
		if anyText(pair.Value, holdsSecret) || holdsSecret(pair.Key) {
			c.faults.Addf(pair.At, "%s contributes a secret to %s, and %s accepts none; that takes a key of the type secret under the provider's accepts",
				c.consumer.Module, c.Provision, c.providerName())
			c.values = &yamldoc.Node{Kind: yamldoc.Map}
		} else if c.provider == nil && c.asksForLogin(pair) {
			c.faults.Addf(pair.At, "%s contributes %s to %s, and the record %s is told nothing, so nobody would ask for a login",
				c.consumer.Module, pair.Key, c.Provision, c.providerName())
		}
	}
}

func (i *instance) declaresKeys() bool { return i.module.Source.Has("accepts") }

// providerName names no node, so that a fault in a module is reported once for all its copies.
func (b *binding) providerName() spec.Name { return b.Provider.Module }

// entries checks a map. above is the path of keys that leads to it.
func (c *contribution) entries(above string, written *yamldoc.Node, keys spec.AcceptedKeys) *yamldoc.Node {
	accepted := &yamldoc.Node{Kind: yamldoc.Map, At: written.At}
	for _, pair := range written.Pairs {
		key, known := keys[spec.ID(pair.Key)]
		switch {
		case yamldoc.IsExtension(pair.Key):
		case !known:
			c.refuseUnknown(above, pair, keys)
		case pair.Value.Kind == yamldoc.Null && key.TakesSecret() && !key.Required:
			c.faults.Addf(pair.At, "%q has no value; give it one or remove the key", pair.Key)
		case !isEmpty(pair.Value):
			pair.Value = c.oneOrMore(above+pair.Key, pair.Value, key)
			accepted.Pairs = append(accepted.Pairs, pair)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(keys)) {
		if keys[name].Required && !accepted.Has(string(name)) {
			c.faults.Addf(written.Where(string(name)), "%s must contribute %q to %s, since %s requires it",
				c.consumer.Module, above+string(name), c.Provision, c.providerName())
		}
	}
	return accepted
}

func (c *contribution) refuseUnknown(above string, pair yamldoc.Pair, keys spec.AcceptedKeys) {
	hint := text.Suggest(pair.Key, sortedNames(keys))
	if len(keys) == 0 {
		hint = "; it accepts none"
	}
	c.faults.Addf(pair.At, "%s accepts no key %q for %s%s", c.providerName(), above+pair.Key, c.Provision, hint)
}

func (c *contribution) oneOrMore(name string, written *yamldoc.Node, key spec.AcceptedKey) *yamldoc.Node {
	if !key.List {
		return c.value(name, written, key)
	}
	list := &yamldoc.Node{Kind: yamldoc.List, At: written.At}
	for _, item := range itemsOf(written) {
		list.Items = append(list.Items, c.value(name, item, key))
	}
	return list
}

func (c *contribution) value(name string, written *yamldoc.Node, key spec.AcceptedKey) *yamldoc.Node {
	problem := ""
	switch {
	case written.Kind == yamldoc.Unknown:
		c.faulty = true
		return written
	case key.Keys != nil && written.Kind == yamldoc.Map:
		return c.entries(name+".", written, key.Keys)
	case key.Keys != nil || written.Kind != yamldoc.Text:
		problem = fmt.Sprintf("expected %s, found %s", expected(key), written.Kind)
	case key.Type == spec.SecretValue:
		secret, err := c.secretOf(written.Text)
		if err == nil {
			secret.Node = c.Provider.Node
			c.secrets = append(c.secrets, secret)
			return textAt(secretFileName(secret), written.At)
		}
		problem = err.Error()
	case holdsSecret(written.Text):
		problem = "this key takes no secret, since its value shows in plans and in the state"
	default:
		if typed, valid := convert(written, key); valid {
			return typed
		}
		problem = fmt.Sprintf("expected %s, found %q", expected(key), written.Text)
	}
	c.faults.Addf(written.At, "%s's %s for %s: %s", c.consumer.Module, name, c.Provision, problem)
	return &yamldoc.Node{Kind: yamldoc.Unknown, At: written.At}
}

// convert gives a single value its key's type, however it was quoted.
func convert(written *yamldoc.Node, key spec.AcceptedKey) (typed *yamldoc.Node, valid bool) {
	switch key.Type {
	case spec.BooleanValue:
		truth, valid := yamldoc.Boolean(written.Text)
		return &yamldoc.Node{Kind: yamldoc.Text, At: written.At, Text: strconv.FormatBool(truth), Bare: true}, valid
	case spec.NumberValue:
		number, err := strconv.Atoi(written.Text)
		return yamldoc.Number(number, written.At), err == nil
	case spec.PortValue:
		number, err := strconv.ParseUint(written.Text, 10, 16)
		return yamldoc.Number(int(number), written.At), err == nil && number > 0
	default:
		return textAt(written.Text, written.At), key.Pattern.Matches(written.Text)
	}
}

func expected(key spec.AcceptedKey) string {
	switch {
	case key.Expects != "":
		return key.Expects
	case key.Keys != nil:
		return "a map with the keys " + strings.Join(sortedNames(key.Keys), ", ")
	case key.Type == spec.BooleanValue:
		return "true or false"
	case key.Type == spec.NumberValue:
		return "a whole number"
	case key.Type == spec.PortValue:
		return "a port's number"
	case key.Type == spec.SecretValue:
		return "${secret:NAME}"
	case key.Pattern.String() != "":
		return "a text that matches " + key.Pattern.String()
	default:
		return yamldoc.Text.String()
	}
}

// isEmpty reports whether a value counts as not given, which lets a setting's default leave a key out.
func isEmpty(n *yamldoc.Node) bool {
	return n.Kind == yamldoc.Null || n.Kind != yamldoc.Unknown && n.Text == "" && len(n.Items)+len(n.Pairs) == 0
}

// itemsOf returns a list's items, or any other value as the only one. n may be nil.
func itemsOf(n *yamldoc.Node) []*yamldoc.Node {
	switch {
	case n == nil:
		return nil
	case n.Kind == yamldoc.List:
		return n.Items
	default:
		return []*yamldoc.Node{n}
	}
}

// anyText reports whether a single value or a key, anywhere in a tree, passes a test.
func anyText(n *yamldoc.Node, test func(string) bool) bool {
	return test(n.Text) ||
		slices.ContainsFunc(n.Items, func(item *yamldoc.Node) bool { return anyText(item, test) }) ||
		slices.ContainsFunc(n.Pairs, func(pair yamldoc.Pair) bool { return test(pair.Key) || anyText(pair.Value, test) })
}
