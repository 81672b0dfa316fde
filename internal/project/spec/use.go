package spec

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
)

var loginPattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)

// ModuleUse is an instance of a module, where a project lists it.
type ModuleUse struct {
	Source *yamldoc.Node `doc:"source"`
	// Name stands for the module's name on the node, and equals it unless it is stated.
	Name      Name              `json:"name"`
	Module    Name              `json:"module"`
	Login     Login             `json:"login"`
	Providers map[Name]Provider `json:"providers"`
	// RenamedFrom is the name that it had on the node.
	RenamedFrom Name `json:"renamed_from"`
}

// Decode reads a module's name, or a map.
func (u *ModuleUse) Decode(d *yamldoc.Decoder, n *yamldoc.Node) {
	u.Source = n
	if n.Kind != yamldoc.Map {
		yamldoc.Decode(d, n, &u.Name)
	} else {
		yamldoc.DecodeFields(d, n, u)
		if !n.Has("name") && !n.Has("module") {
			d.Faults.Addf(n.At, "an instance needs a name, a module or both")
		}
	}
	if !n.Has("name") {
		u.Name = cmp.Or(u.Name, u.Module)
	}
	if !n.Has("module") {
		u.Module = u.Name
	}
	if yamldoc.IsExtension(string(u.Name)) {
		d.Faults.Addf(n.Where("name"), "a module's name can't start with x-, since its settings would be ignored")
		u.Name = ""
		u.Module = ""
	}
	if u.Name == resource.OwnModule {
		d.Faults.Addf(n.Where("name"), "the name %s is taken by Outfit's own resources; write {name: ANOTHER, module: %s}", u.Name, u.Module)
	}
}

// DerivedLogin returns the first login of a consumer that states none.
func (u ModuleUse) DerivedLogin(node Name, slug Slug) Login {
	name := u.Name
	if u.Name == u.Module { // a second instance must differ from the first
		name = cmp.Or(Name(slug), name)
	}
	return Login(strings.ReplaceAll(string(node+"_"+name), "-", "_"))
}

func refuseRepeatedInstances(instances []ModuleUse, faults *yamldoc.Faults) {
	var uses []Use
	for _, instance := range instances {
		if instance.Source != nil {
			uses = append(uses, Use{instance.Name, instance.Source.At})
		}
	}
	refuseRepeats(uses, "the module ", faults)
}

func refuseRepeats(uses []Use, what string, faults *yamldoc.Faults) {
	seen := map[Name]bool{}
	for _, use := range uses {
		if seen[use.Name] && use.Name != "" {
			faults.Addf(use.At, "%s%q is listed twice", what, use.Name)
		}
		seen[use.Name] = true
	}
}

// Instance is a module on a node, by the name that it has there. With no node it is a record.
type Instance struct {
	Node   Name `json:"node,omitempty"`
	Module Name `json:"module"`
}

// IsRecord reports whether it stands for something outside the fleet.
func (i Instance) IsRecord() bool { return i.Node == "" }

func (i Instance) String() string {
	if i.IsRecord() {
		return string(i.Module)
	}
	return string(i.Node) + "/" + string(i.Module)
}

// Provider is NODE or NODE/MODULE. A record's name stands where a node's would.
type Provider struct {
	Node, Module Name
	At           yamldoc.Position
}

// Decode reads either form.
func (p *Provider) Decode(d *yamldoc.Decoder, n *yamldoc.Node) {
	p.At = n.At
	if !d.Expect(n, yamldoc.Text) {
		return
	}
	node, module, both := strings.Cut(n.Text, "/")
	if !labelPattern.MatchString(node) || both && !labelPattern.MatchString(module) {
		d.Faults.Addf(n.At, "%q is not a provider; write NODE, NODE/MODULE or a record's name", n.Text)
		return
	}
	p.Node = Name(node)
	p.Module = Name(module)
}

// Login is what a consumer is known as to its provider.
type Login string

// UnmarshalText keeps out what a provider would have to escape.
func (l *Login) UnmarshalText(text []byte) error {
	if !loginPattern.Match(text) {
		return fmt.Errorf("the login %q must be letters, digits and _, with . and - after the first", text)
	}
	*l = Login(text)
	return nil
}
