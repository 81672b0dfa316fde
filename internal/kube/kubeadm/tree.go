package kubeadm

import (
	"regexp"
	"slices"

	"go.yaml.in/yaml/v4"
)

// get returns nil for a key that is missing or null, and takes nil.
func get(node *yaml.Node, key string) *yaml.Node {
	if node == nil || node.Kind != yaml.MappingNode {
		return nil
	}
	for pair := range slices.Chunk(node.Content, 2) {
		if pair[0].Value == key && pair[1].ShortTag() != "!!null" {
			return pair[1]
		}
	}
	return nil
}

func textOf(node *yaml.Node, key string) string {
	if value := get(node, key); value != nil {
		return value.Value
	}
	return ""
}

func set(node *yaml.Node, key string, value *yaml.Node) {
	for pair := range slices.Chunk(node.Content, 2) {
		if pair[0].Value == key {
			pair[1] = value
			return
		}
	}
	node.Content = append(node.Content, text(key), value)
}

// without returns a mapping's content with every occurrence of a key left out.
func without(content []*yaml.Node, key string) (kept []*yaml.Node) {
	for pair := range slices.Chunk(content, 2) {
		if pair[0].Value != key {
			kept = append(kept, pair...)
		}
	}
	return kept
}

// plainPattern is text that no version of YAML reads as anything else. kubeadm reads 1.1, in which `on` is true.
var plainPattern = regexp.MustCompile(`^[a-zA-Z/][\w./-]{5,}$|^(name|value)$`)

func text(value string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
	if !plainPattern.MatchString(value) {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}

func mapping(content ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Content: content}
}
