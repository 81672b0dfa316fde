package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project/spec"
)

// Version is the format that this build writes. It reads each earlier one too: format 2 only added keys,
// which an Outfit that knows only format 1 would take for damage.
const Version = 2

// Folder is the name of the state's folder in a project.
const Folder = "outfit.state"

const (
	nodesFolder    = "nodes"
	secretsFolder  = "secrets"
	releasesFolder = "releases"
	setupsFolder   = releasesFolder + "/setups"
	modulesFolder  = releasesFolder + "/modules"
	authorityFile  = "authority.json"
	suffix         = ".json"
	anyFile        = "/*" + suffix
)

// Patterns match the state's files, from its folder. Their order is one in which they can
// be written: nothing depends on a file that comes later.
var Patterns = []string{
	authorityFile,
	secretsFolder + anyFile,
	modulesFolder + anyFile,
	setupsFolder + anyFile,
	releasesFolder + anyFile,
	nodesFolder + anyFile,
}

// IsFile reports whether a name in the state's folder is one of its files.
func IsFile(name string) bool {
	return !strings.HasPrefix(path.Base(name), ".") && slices.ContainsFunc(Patterns, func(pattern string) bool {
		matches, _ := path.Match(pattern, name) // the patterns are valid
		return matches
	})
}

// NodeFile returns a node's file, from the project's folder.
func NodeFile(name spec.Name) string { return path.Join(Folder, nodesFolder, string(name)+suffix) }

func sharedName(key string) string {
	return path.Join(secretsFolder, strings.ReplaceAll(key, "/", ".")+suffix)
}

type format struct {
	Version int `json:"state"`
}

func (f format) isKnown() bool { return f.Version >= 1 && f.Version <= Version }

type (
	nodeFile struct {
		format
		Node
	}
	sharedFile struct {
		format
		Shared
	}
	caFile struct {
		format
		Authority
	}
	releaseFile struct {
		format
		Release
	}
	setupFile struct {
		format
		RenderInputs
	}
	moduleFile struct {
		format
		Module
	}
)

type file interface {
	nodeFile | sharedFile | caFile | releaseFile | setupFile | moduleFile
	isKnown() bool
}

var idPattern = regexp.MustCompile(`^[0-9a-f]{1,64}$`)

func releaseName(r Release) string {
	return path.Join(releasesFolder, fmt.Sprintf("%d-%s%s", r.Number, r.ID, suffix))
}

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
	for _, release := range s.Releases {
		err = errors.Join(err, encode(files, releaseName(release), releaseFile{format{Version}, release}))
	}
	for hash, setup := range s.Setups {
		err = errors.Join(err, encode(files, path.Join(setupsFolder, hash+suffix), setupFile{format{Version}, setup}))
	}
	for hash, module := range s.Modules {
		err = errors.Join(err, encode(files, path.Join(modulesFolder, hash+suffix), moduleFile{format{Version}, module}))
	}
	if s.Authority.Certificate != "" {
		err = errors.Join(err, encode(files, authorityFile, caFile{format{Version}, s.Authority}))
	}
	return files, err
}

func encode[T file](files map[string][]byte, name string, content T) error {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(content)
	files[name] = out.Bytes()
	return err
}

// Parse reads the files that Patterns match.
func Parse(files map[string][]byte, faults *yamldoc.Faults) State {
	s := State{}.Clone()
	for name, data := range files {
		if err := s.add(name, yamldoc.UTF8(data)); err != nil {
			faults.Addf(yamldoc.Start(path.Join(Folder, name)), "%v", err)
		}
	}
	s.refuseDuplicates(faults)
	return s
}

// Salvage is Parse without the files that are damaged. One of a newer format is still an error.
func Salvage(files map[string][]byte) (_ State, damaged []string, _ error) {
	s := State{}.Clone()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := s.add(name, yamldoc.UTF8(files[name])); errors.Is(err, errNewer) {
			return s, nil, fault.Invalid.Errorf("%s: %w", path.Join(Folder, name), err)
		} else if err != nil {
			damaged = append(damaged, name)
		}
	}
	return s, damaged, nil
}

var errNewer = errors.New("upgrade Outfit")

func (s *State) add(name string, data []byte) error {
	if err := yamldoc.CheckEncoding(data); err != nil {
		return err
	}
	var found format
	if json.Unmarshal(data, &found) == nil && found.Version > Version {
		return fmt.Errorf("format %d is newer than this Outfit reads (%d); %w", found.Version, Version, errNewer)
	}
	if err := s.decodeFile(name, data); err != nil {
		return fmt.Errorf("the file is damaged (%w); restore it from git, or run `outfit state recover`", err)
	}
	return nil
}

// decodeFile changes the state only if the file is valid.
func (s *State) decodeFile(name string, data []byte) error {
	stem := strings.TrimSuffix(path.Base(name), suffix)
	switch path.Dir(name) {
	case nodesFolder:
		var node spec.Name
		f, err := read(data, func(f nodeFile) error { return errors.Join(node.UnmarshalText([]byte(stem)), f.validate()) })
		if err == nil {
			s.Nodes[node] = f.Node
		}
		return err
	case secretsFolder:
		f, err := read(data, func(f sharedFile) error { return require(f.ID != "" || !f.Changed.IsZero(), "it has no id") })
		if err == nil {
			s.Shared[strings.Replace(stem, ".", "/", 1)] = f.Shared
		}
		return err
	case releasesFolder:
		f, err := read(data, func(f releaseFile) error {
			return require(idPattern.MatchString(f.ID) && releaseName(f.Release) == name, "its number and id aren't those in its name")
		})
		if err == nil {
			s.Releases[f.ID] = f.Release
		}
		return err
	case setupsFolder:
		f, err := read(data, func(f setupFile) error { return require(f.Choices != "", "it has no choices") })
		if err == nil {
			s.Setups[stem] = f.RenderInputs
		}
		return err
	case modulesFolder:
		f, err := read(data, func(f moduleFile) error { return require(f.Manifest != "", "it has no manifest") })
		if err == nil {
			s.Modules[stem] = f.Module
		}
		return err
	default:
		f, err := read(data, func(f caFile) error {
			return require(f.Certificate != "" && f.Key.Sealed != "", "it lacks the certificate or the key")
		})
		if err == nil {
			s.Authority = f.Authority
		}
		return err
	}
}

func read[T file](data []byte, validate func(T) error) (content T, _ error) {
	if err := decode(data, &content); err != nil {
		return content, err
	}
	if err := validate(content); err != nil {
		return content, err
	}
	return content, require(content.isKnown(), `it has no "state"`)
}

func require(holds bool, problem string) error {
	if holds {
		return nil
	}
	return errors.New(problem)
}

func decode[T file](data []byte, into *T) error {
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
