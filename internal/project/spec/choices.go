package spec

import (
	"slices"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
)

// Choices are what outfit.yaml says of one node's modules, apart from where the node is. A release
// keeps them, so they hold nothing of repositories or other nodes.
type Choices struct {
	EveryNode []ModuleUse            `json:"every_node"`
	Settings  map[Name]*yamldoc.Node `json:"settings"`
	Records   map[Name]Record        `json:"records"`
	Backups   *Backups               `json:"backups"`
	Node      NodeChoices            `json:"node"`
}

// NodeChoices are the keys of a Node that a rollback takes back.
type NodeChoices struct {
	Modules   []ModuleUse                             `json:"modules"`
	Settings  map[Name]*yamldoc.Node                  `json:"settings"`
	Providers map[Name]Provider                       `json:"providers"`
	Exposure  map[Name]map[resource.Socket]From       `json:"exposure"`
	Ports     map[Name]map[resource.Socket]PortNumber `json:"ports"`
	Backups   *NodeBackups                            `json:"backups"`
}

var nodeChoices = []string{"modules", "settings", "providers", "exposure", "ports", "backups"}

// ChoicesOf returns the text of a node's Choices, given its instances and the records that they use.
func (p *Project) ChoicesOf(node Name, instances, records []Name) string {
	among := func(names ...Name) func(string) bool {
		return func(key string) bool { return slices.Contains(names, Name(key)) }
	}
	choices := &yamldoc.Node{Kind: yamldoc.Map, Pairs: []yamldoc.Pair{
		{Key: "every_node", Value: p.Source.Get("every_node")},
		{Key: "settings", Value: p.Source.Get("settings").Only(among(instances...))},
		{Key: "records", Value: p.Source.Get("records").Only(among(records...))},
		{Key: "backups", Value: p.Source.Get("backups")},
		{Key: "node", Value: p.Nodes[node].Source.Only(func(key string) bool { return slices.Contains(nodeChoices, key) })},
	}}
	choices.Pairs = slices.DeleteFunc(choices.Pairs, func(pair yamldoc.Pair) bool { return pair.Value == nil })
	return choices.Flow()
}

// ParseChoices reads what ChoicesOf returned.
func ParseChoices(file, text string, faults *yamldoc.Faults) (choices Choices) {
	if root := yamldoc.Parse(file, []byte(text), faults); root != nil {
		yamldoc.Decode(&yamldoc.Decoder{Faults: faults}, root, &choices)
	}
	return choices
}

// With returns the node where it is today, with other choices.
func (node Node) With(c Choices) Node {
	node.Modules = slices.Concat(c.EveryNode, c.Node.Modules)
	node.Settings = c.Node.Settings
	node.Providers = c.Node.Providers
	node.Exposure = c.Node.Exposure
	node.Ports = c.Node.Ports
	node.Backups = c.Node.Backups
	return node
}
