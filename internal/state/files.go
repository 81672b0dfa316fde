package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/document"
	"github.com/outfit/outfit/internal/fault"
	"github.com/outfit/outfit/internal/spec"
)

// Version is the format that this build writes and reads.
const Version = 1

// Folder is the state's, in a project.
const Folder = "outfit.state"

const (
	nodesFolder   = "nodes"
	secretsFolder = "secrets"
	authorityFile = "authority.json"
	suffix        = ".json"
)

// Patterns match the state's files, from its folder. Their order is one in which they can
// be written: nothing depends on a file that comes later.
var Patterns = []string{authorityFile, secretsFolder + "/*" + suffix, nodesFolder + "/*" + suffix}

// NodeFile returns a node's file, from the project's folder.
func NodeFile(name spec.Name) string { return path.Join(Folder, nodesFolder, string(name)+suffix) }

func sharedName(key string) string {
	return path.Join(secretsFolder, strings.ReplaceAll(key, "/", ".")+suffix)
}

type format struct {
	Version int `json:"state"`
}

type (
	nodeFile struct {
		format
		Node
	}
	sharedFile struct {
		format
		Shared
	}
	signerFile struct {
		format
		Authority
	}
)

// Encode returns each file's content, by its name in the folder.
func (s State) Encode() (files map[string][]byte, err error) {
	files = map[string][]byte{}
	for name, node := range s.Nodes {
		if content, _ := json.Marshal(node); string(content) != "{}" { // encode reports a failure
			err = errors.Join(err, encode(files, path.Join(nodesFolder, string(name)+suffix), nodeFile{format{Version}, node}))
		}
	}
	for name, shared := range s.Shared {
		err = errors.Join(err, encode(files, sharedName(name), sharedFile{format{Version}, shared}))
	}
	if s.Authority.Certificate != "" {
		err = errors.Join(err, encode(files, authorityFile, signerFile{format{Version}, s.Authority}))
	}
	return files, err
}

func encode[T nodeFile | sharedFile | signerFile](files map[string][]byte, name string, content T) error {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(content)
	files[name] = out.Bytes()
	return err
}

// Parse reads the files that Patterns match.
func Parse(files map[string][]byte, faults *document.Faults) State {
	s := State{}.Clone()
	for name, data := range files {
		if err := s.add(name, document.UTF8(data)); err != nil {
			faults.Addf(document.Start(path.Join(Folder, name)), "%v", err)
		}
	}
	s.refuseDuplicates(faults)
	return s
}

func (s *State) add(name string, data []byte) error {
	var found format
	if json.Unmarshal(data, &found) == nil && found.Version > Version {
		return fmt.Errorf("format %d is newer than this Outfit reads (%d); upgrade Outfit", found.Version, Version)
	}
	var err error
	switch stem := strings.TrimSuffix(path.Base(name), suffix); path.Dir(name) {
	case nodesFolder:
		var file nodeFile
		var node spec.Name
		if err = errors.Join(node.UnmarshalText([]byte(stem)), decode(data, &file), file.validate()); err == nil {
			s.Nodes[node] = file.Node
		}
	case secretsFolder:
		var file sharedFile
		if err = decode(data, &file); err == nil && file.ID == "" {
			err = errors.New("it has no id")
		}
		s.Shared[strings.Replace(stem, ".", "/", 1)] = file.Shared
	default:
		var file signerFile
		if err = decode(data, &file); err == nil && (file.Certificate == "" || file.Key.Sealed == "") {
			err = errors.New("it lacks the certificate or the key")
		}
		s.Authority = file.Authority
	}
	if err == nil && found.Version != Version {
		err = errors.New(`it has no "state"`)
	}
	if err != nil {
		return fmt.Errorf("the file is damaged (%w); restore it from git, and after a merge take the side that was applied last", err)
	}
	return nil
}

func decode[T nodeFile | sharedFile | signerFile](data []byte, into *T) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("something follows its end")
	}
	return nil
}

// validate checks what would go into a rule set or a configuration file.
func (n Node) validate() error {
	switch {
	case n.Enrolled() && !n.Keys.Whole():
		return errors.New("one of its keys is missing or cut short")
	case n.Address.Zone() != "" || n.Overlay.IsValid() && !n.Overlay.Is4():
		return errors.New("an address is of the wrong kind")
	case slices.ContainsFunc(n.Bindings, func(b Binding) bool {
		return b.Module == "" || b.Provision == "" || b.Provider.Module == "" || b.Login == "" || !slices.Contains([]Stage{"", Joining, Leaving, Left}, b.Stage)
	}):
		return errors.New("a binding is incomplete")
	}
	return nil
}

// refuseDuplicates finds what two branches gave out, each by itself.
func (s *State) refuseDuplicates(faults *document.Faults) {
	addresses := map[netip.Addr]spec.Name{}
	for _, name := range slices.Sorted(maps.Keys(s.Nodes)) {
		node, at := s.Nodes[name], document.Start(NodeFile(name))
		if other, taken := addresses[node.Overlay]; taken && node.Overlay.IsValid() {
			faults.Addf(at, `the nodes %s and %s both have the overlay address %s; delete "overlay" from one of their files`, other, name, node.Overlay)
		}
		addresses[node.Overlay] = name
		owners := map[string]spec.Name{}
		for _, module := range slices.Sorted(maps.Keys(node.Ports)) {
			for listen, number := range node.Ports[module] {
				listen.Number = number
				if other, taken := owners[listen.String()]; taken {
					faults.Addf(at, `%s and %s both have the port %s; delete one of them from "ports"`, other, module, listen)
				}
				owners[listen.String()] = module
			}
		}
	}
}

// Gaps returns an error for each file that others show to be missing. Going on without one would mint live secrets anew.
func (s State) Gaps() error {
	gaps := map[string]string{}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(s.Nodes))) {
		for key := range s.Nodes[name].Copies {
			if _, found := s.Shared[key]; !found {
				gaps[path.Join(Folder, sharedName(key))] = fmt.Sprintf("node %s holds that secret\n  hint: pull or restore the file; to replace the secret instead, set or rotate %s", name, key)
			}
		}
		for _, b := range s.Nodes[name].Bindings {
			if _, found := s.Nodes[b.Provider.Node]; !found && b.Credential != "" && b.Stage != Left {
				gaps[NodeFile(b.Provider.Node)] = fmt.Sprintf("%s/%s has a credential from %s\n  hint: pull or restore the file; if you renamed the node, "+
					"change its name in the other nodes' files too; if it is gone, run `outfit node forget %s`", name, b.Module, b.Provider, b.Provider.Node)
			}
		}
	}
	var errs []error
	for _, file := range slices.Sorted(maps.Keys(gaps)) {
		errs = append(errs, fault.Invalid.Errorf("%s is missing, though %s", file, gaps[file]))
	}
	return errors.Join(errs...)
}
