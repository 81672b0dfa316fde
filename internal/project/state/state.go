// Package state is outfit.state/: what Outfit has decided and must keep to. It holds
// secrets only sealed.
package state

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
)

// State is a project's state. Its zero value is that of a new project.
type State struct {
	Nodes map[spec.Name]Node
	// Shared has the secrets that are the same on every node, by their names.
	Shared    map[string]Shared
	Authority Authority
	// Releases are by their ids, and Setups and Modules by their hashes. Their values are never changed in place.
	Releases map[string]Release
	Setups   map[string]RenderInputs
	Modules  map[string]Module
}

// Node is one node's file.
type Node struct {
	// Keys is set while the node is enrolled.
	Keys resource.PublicKeys `json:"keys,omitzero"`
	// Forgotten lets a machine that still holds secrets be enrolled afresh.
	Forgotten bool `json:"forgotten,omitempty"`
	// ForgottenKey is the age key that it had until then, if the state knew it.
	ForgottenKey string `json:"forgotten_key,omitempty"`
	// Replaced counts the times that it was forgotten. Its databases may be new since, and need their `once` steps again.
	Replaced int `json:"replaced,omitempty"`
	// RenamedFrom is the last name that it had, under which its `once` steps may have passed.
	RenamedFrom spec.Name `json:"renamed_from,omitempty"`
	// AttestationKey is the public part of its TPM's attestation key.
	AttestationKey []byte `json:"attestation_key,omitempty"`
	// Architecture is the machine's, as Go names it. A local node has none, since it is whichever machine runs Outfit.
	Architecture string `json:"architecture,omitempty"`
	// Reach is kept so that the node can still be emptied once it has left the project.
	Reach Reach `json:"reach,omitzero"`
	Location
	Overlay netip.Addr `json:"overlay,omitzero"`
	Ports   Ports      `json:"ports,omitempty"`
	Guards  []Guard    `json:"guards,omitempty"`
	// Bindings are those of the node's consumers.
	Bindings []Binding `json:"bindings,omitempty"`
	// Dormant are the logins that its providers gave to consumers which have gone.
	Dormant []DormantLogin `json:"dormant,omitempty"`
	// Secrets are its own, by MODULE/NAME, and Copies are those of Shared that it has.
	Secrets     map[string]Held `json:"secrets,omitempty"`
	Copies      map[string]Copy `json:"copies,omitempty"`
	Certificate string          `json:"certificate,omitempty"`
	// Renamed has its modules that had other names, and Departed those that have left data behind.
	Renamed  map[spec.Name]Renamed  `json:"renamed,omitempty"`
	Departed map[spec.Name]Departed `json:"departed,omitempty"`
	// Once is what it last said of its `once` steps, by their ids. It is never changed in place.
	Once map[string]resource.OnceRecord `json:"once,omitempty"`
	// Tags are those of the images in its kept releases. They are never changed in place.
	Tags Tags `json:"tags,omitempty"`
	// Applied is the outline of the declaration that it was last given.
	Applied string `json:"applied,omitempty"`
	// OutlineKey is the key of the outlines that cover private files.
	OutlineKey Copy `json:"outline_key,omitzero"`
	// History is oldest first.
	History []NodeRelease `json:"history,omitempty"`
}

// Ports has the machine's port for each of a module's listens.
type Ports = map[spec.Name]map[resource.Socket]uint16

// Reach is how outfit.yaml last said to reach a node.
type Reach struct {
	SSH   spec.Destination `json:"ssh,omitempty"`
	Local bool             `json:"local,omitempty"`
	Root  string           `json:"root,omitempty"`
}

// Guard is a firewall rule: a port of the machine, and the sources that a module allows.
type Guard struct {
	Port   resource.Socket `json:"port"`
	Module spec.Name       `json:"module"`
	From   spec.From       `json:"from"`
	// Closing means that the module is giving it up. It stays as it was until that is done.
	Closing bool `json:"closing,omitempty"`
}

// Location is where a node was last found.
type Location struct {
	// Written is the `address` or `ssh` that the rest was found from, and Host what that names.
	Written string     `json:"written,omitempty"`
	Host    string     `json:"host,omitempty"`
	Address netip.Addr `json:"address,omitzero"`
	// SSHPorts are those that the node's sshd listens on.
	SSHPorts []uint16 `json:"ssh_ports,omitempty"`
}

// Enrolled reports whether the node's keys are known.
func (n Node) Enrolled() bool { return n.Keys.Age != "" }

// WithoutKeys returns the node as forgotten. It keeps enough history to tell the same machine from
// one that was enrolled since.
func (n Node) WithoutKeys() Node {
	forgotten := Node{
		Forgotten:    true,
		ForgottenKey: n.Keys.Age,
		Overlay:      n.Overlay,
		Ports:        n.Ports,
		Bindings:     n.Bindings,
		Dormant:      n.Dormant,
		Secrets:      n.Secrets,
		Renamed:      n.Renamed,
		Replaced:     n.Replaced + 1,
		Once:         n.Once,
	}
	for _, entry := range n.History {
		if !entry.Silent {
			forgotten.History = append(forgotten.History, NodeRelease{Release: entry.Release, Number: entry.Number})
		}
	}
	return forgotten
}

// Held is a node's own secret.
type Held struct {
	Sealed string `json:"sealed,omitempty"`
	Escrow Escrow `json:"escrow,omitzero"`
	// Changed is when it got its value.
	Changed time.Time `json:"changed,omitzero"`
}

// Copy is a shared secret, sealed to one node.
type Copy struct {
	// Of is the ID that the Shared had.
	Of     string `json:"of"`
	Sealed string `json:"sealed"`
}

// Shared is a secret that is the same on every node.
type Shared struct {
	// ID is random, and changes with the value. It is empty while there is none.
	ID       string `json:"id"`
	Supplied bool   `json:"supplied,omitempty"`
	Escrow   Escrow `json:"escrow,omitzero"`
	// Changed is when it got its value.
	Changed time.Time `json:"changed,omitzero"`
	// Origin is the ID that it had when its module was first renamed. It tells one secret under two names from two secrets.
	Origin string `json:"origin,omitempty"`
	// Replaced is set while the value is supplied and no node has been given it.
	Replaced *Replaced `json:"replaced,omitempty"`
	// FirstName is its name until then. Two checkouts agree on that, even if each had another value at the rename.
	FirstName string `json:"first_name,omitempty"`
}

// Escrow is a secret that is sealed to the admins.
type Escrow struct {
	Admins []string `json:"admins"`
	Sealed string   `json:"sealed"`
}

// Authority is the CA that signs the nodes' certificates.
type Authority struct {
	Certificate string `json:"certificate"`
	Key         Escrow `json:"key"`
}

// Clone returns a state whose maps and lists can be changed without changing s.
func (s State) Clone() State {
	clone := State{Nodes: make(map[spec.Name]Node, len(s.Nodes)), Shared: cloned(s.Shared), Authority: s.Authority}
	clone.Releases = cloned(s.Releases)
	clone.Setups = cloned(s.Setups)
	clone.Modules = cloned(s.Modules)
	for name, node := range s.Nodes {
		node.Bindings = slices.Clone(node.Bindings)
		node.Dormant = slices.Clone(node.Dormant)
		node.Guards = slices.Clone(node.Guards)
		node.History = slices.Clone(node.History)
		node.Renamed = maps.Clone(node.Renamed)
		node.Departed = maps.Clone(node.Departed)
		node.Secrets = cloned(node.Secrets)
		node.Copies = cloned(node.Copies)
		clone.Nodes[name] = node
	}
	return clone
}

func cloned[V Held | Copy | Shared | Release | RenderInputs | Module](from map[string]V) map[string]V {
	to := make(map[string]V, len(from))
	maps.Copy(to, from)
	return to
}

// Edit changes one node's file, in a state that Clone returned.
func (s State) Edit(name spec.Name, change func(*Node)) {
	node := s.Nodes[name]
	if node.Secrets == nil {
		node.Secrets = map[string]Held{}
		node.Copies = map[string]Copy{}
	}
	change(&node)
	s.Nodes[name] = node
}
