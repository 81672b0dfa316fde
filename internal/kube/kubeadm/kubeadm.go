// Package kubeadm edits a cluster's ClusterConfiguration as a YAML tree, so that all that it doesn't know survives.
package kubeadm

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Where the configuration is, in kube-system.
const (
	ConfigMap = "kubeadm-config"
	Key       = "ClusterConfiguration"
)

const (
	v1beta3 = "kubeadm.k8s.io/v1beta3"
	v1beta4 = "kubeadm.k8s.io/v1beta4"
)

// Configuration is a ClusterConfiguration.
type Configuration struct {
	document, root *yaml.Node
	// argsAreListed is true since v1beta4, where one may be repeated.
	argsAreListed bool
}

// Parse refuses a document whose API server's settings it couldn't edit safely.
func Parse(text string) (*Configuration, error) {
	c := &Configuration{document: &yaml.Node{}}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	if err := decoder.Decode(c.document); errors.Is(err, io.EOF) {
		return nil, errors.New("it has no " + Key)
	} else if err != nil {
		return nil, fmt.Errorf("its %s isn't YAML: %w", Key, err)
	} else if !errors.Is(decoder.Decode(&yaml.Node{}), io.EOF) {
		return nil, fmt.Errorf("its %s has more than one document", Key)
	}
	c.root = c.document.Content[0]
	apiVersion := textOf(c.root, "apiVersion")
	c.argsAreListed = apiVersion == v1beta4
	if textOf(c.root, "kind") != Key || apiVersion != v1beta3 && apiVersion != v1beta4 {
		return nil, fmt.Errorf("it holds a %q of %q; Outfit edits a %s of %s or %s",
			textOf(c.root, "kind"), apiVersion, Key, v1beta3, v1beta4)
	}
	server := get(c.root, "apiServer")
	for node, kind := range map[*yaml.Node]yaml.Kind{
		server:                      yaml.MappingNode,
		get(server, "certSANs"):     yaml.SequenceNode,
		get(server, "extraVolumes"): yaml.SequenceNode,
		get(server, "extraArgs"):    c.argsKind(),
	} {
		if node != nil && (node.Kind != kind || isShared(node)) {
			return nil, fmt.Errorf("line %d of its %s isn't shaped as %s has it, or uses an anchor", node.Line, Key, apiVersion)
		}
	}
	return c, nil
}

func (c *Configuration) argsKind() yaml.Kind {
	if c.argsAreListed {
		return yaml.SequenceNode
	}
	return yaml.MappingNode
}

// isShared reports whether an edit under node could change something elsewhere.
func isShared(node *yaml.Node) bool {
	return node.Anchor != "" || node.Kind == yaml.AliasNode || slices.ContainsFunc(node.Content, isShared)
}

// Encode lays the document out as kubeadm does.
func (c *Configuration) Encode() (string, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	err := errors.Join(encoder.Encode(c.document), encoder.Close())
	return out.String(), err
}

// HasDNS reports whether kubeadm manages CoreDNS.
func (c *Configuration) HasDNS() bool { return textOf(get(c.root, "dns"), "disabled") != "true" }

// SetVersion sets the Kubernetes version.
func (c *Configuration) SetVersion(version string) { set(c.root, "kubernetesVersion", text(version)) }

func (c *Configuration) setting(key string) []*yaml.Node {
	if node := get(get(c.root, "apiServer"), key); node != nil {
		return node.Content
	}
	return nil
}

// replace gives one of the API server's settings new entries. With none, its key goes.
func (c *Configuration) replace(key string, kind yaml.Kind, entries []*yaml.Node) {
	server := get(c.root, "apiServer")
	switch node := get(server, key); {
	case len(entries) == 0 && node != nil:
		server.Content = without(server.Content, key)
	case len(entries) == 0:
	case node != nil:
		node.Content = entries
	case server == nil || len(server.Content) == 0:
		set(c.root, "apiServer", mapping(text(key), &yaml.Node{Kind: kind, Content: entries}))
	default:
		set(server, key, &yaml.Node{Kind: kind, Content: entries})
	}
}
