package state

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"unicode/utf8"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
)

// RenderInputs is all that a node was rendered from, other than the state and the nodes' addresses. The
// state's files call it a setup. It is stored under its Hash, so nodes and releases share it.
type RenderInputs struct {
	// Choices is the text of a spec.Choices.
	Choices string `json:"choices"`
	// Modules has the Hash of each Module.
	Modules   map[spec.Name]string `json:"modules,omitempty"`
	Instances map[spec.Name]Use    `json:"instances,omitempty"`
	// Bindings have only their module, provision and provider, whether that was implied, and a login that was neither stated nor derived.
	Bindings []Binding `json:"bindings,omitempty"`
	// OwnImages are those of Outfit's own resources.
	OwnImages []resource.Image `json:"own_images,omitempty"`
}

// Use is a module instance in RenderInputs.
type Use struct {
	Version string           `json:"version"`
	Images  []resource.Image `json:"images,omitempty"`
	// Irreversible is `revert: false`.
	Irreversible bool `json:"irreversible,omitempty"`
	// OnceJobs are the ids of the jobs that this copy runs for all.
	OnceJobs []string `json:"once_jobs,omitempty"`
}

// Module is the part of a module that rendering read.
type Module struct {
	Manifest string             `json:"manifest"`
	Files    map[string]Content `json:"files,omitempty"`
	// Blobs are the files that are large or not text. Only the nodes keep those.
	Blobs map[string]digest.Digest `json:"blobs,omitempty"`
	// Sealed has its private files, which only its node can open. Each text is another Module. If that has a
	// manifest, it is the real one, and this one has blanks for some files' content.
	Sealed []string `json:"sealed,omitempty"`
}

// Content is a file's content. It is text in JSON if it is UTF-8, so that git can show it, and else base64.
type Content []byte

type binaryContent struct {
	Base64 []byte `json:"base64"`
}

// MarshalJSON writes either form.
func (c Content) MarshalJSON() ([]byte, error) {
	if utf8.Valid(c) {
		return json.Marshal(string(c))
	}
	return json.Marshal(binaryContent{c})
}

// UnmarshalJSON reads either form.
func (c *Content) UnmarshalJSON(data []byte) error {
	var text string
	var binary binaryContent
	if json.Unmarshal(data, &text) == nil {
		*c = Content(text)
		return nil
	}
	err := json.Unmarshal(data, &binary)
	*c = binary.Base64
	return err
}

// Hash names a setup or a module by its content.
func Hash[T RenderInputs | Module](content T) string {
	data, _ := json.Marshal(content) // it is text, lists and maps
	return digest.FromBytes(data).Encoded()[:24]
}

// SetupFile returns a setup's file, from the project's folder.
func SetupFile(hash string) string { return path.Join(Folder, setupsFolder, hash+suffix) }

// ModuleFile returns a kept module's file, from the project's folder.
func ModuleFile(hash string) string { return path.Join(Folder, modulesFolder, hash+suffix) }

// CheckSetup returns an error unless a setup and its modules are as they were written.
func (s State) CheckSetup(hash string) error {
	wrong := func(file string) error {
		return fmt.Errorf("%s is missing or was changed; restore it from git, or run `outfit state recover`", file)
	}
	if Hash(s.Setups[hash]) != hash {
		return wrong(SetupFile(hash))
	}
	for _, module := range slices.Sorted(maps.Values(s.Setups[hash].Modules)) {
		if Hash(s.Modules[module]) != module {
			return wrong(ModuleFile(module))
		}
	}
	return nil
}

// Images returns the images that a setup uses, each once.
func (s RenderInputs) Images() []resource.Image {
	images := slices.Clone(s.OwnImages)
	for _, name := range slices.Sorted(maps.Keys(s.Instances)) {
		for _, used := range s.Instances[name].Images {
			if !slices.Contains(images, used) {
				images = append(images, used)
			}
		}
	}
	return images
}

// KeepNoModules stores the RenderInputs of a node that has none, in a state that Clone returned, and returns their hash.
func (s State) KeepNoModules() string {
	none := RenderInputs{Choices: "{}"}
	hash := Hash(none)
	s.Setups[hash] = none
	return hash
}

// PresentModules returns those of which a node may have something now.
func (s State) PresentModules(node spec.Name) (modules []spec.Name) {
	for _, entry := range s.Nodes[node].Possible() {
		modules = slices.AppendSeq(modules, maps.Keys(s.Setups[entry.Setup].Instances))
	}
	slices.Sort(modules)
	return slices.Compact(modules)
}

// Needs returns the images and large files that a node must keep for its releases, but for the private ones.
// No rollback returns to a release at which the node stopped halfway.
func (s State) Needs(node spec.Name) (images []resource.Image, blobs []digest.Digest) {
	for _, entry := range s.Nodes[node].History {
		if entry.Partial {
			continue
		}
		images = append(images, s.Setups[entry.Setup].Images()...)
		for _, module := range s.Setups[entry.Setup].Modules {
			blobs = slices.AppendSeq(blobs, maps.Values(s.Modules[module].Blobs))
		}
	}
	return images, blobs
}

// Sweep drops the setups and modules that no node's history has, from a state that Clone returned.
func (s State) Sweep() {
	used := map[string]bool{}
	for _, node := range s.Nodes {
		for _, entry := range node.History {
			used[entry.Setup] = true
		}
	}
	maps.DeleteFunc(s.Setups, func(hash string, _ RenderInputs) bool { return !used[hash] })
	for _, setup := range s.Setups {
		for _, module := range setup.Modules {
			used[module] = true
		}
	}
	maps.DeleteFunc(s.Modules, func(hash string, _ Module) bool { return !used[hash] })
}
