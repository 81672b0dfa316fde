package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/secret/seal"
)

const keysFile = "keys.json"

// secrets opens what is sealed to the node, and keeps it out of all that the agent says.
type secrets struct {
	mu sync.Mutex
	// keys is nil until the node is enrolled.
	keys *seal.NodeKeys
	// known has each secret that the node has or is to get, by what identifies its value. One that isn't open yet is "".
	known map[resource.Secret]string
	files map[privateFile]bool
	// former is the content of rememberedFile in folder, or nil until that is read.
	former []string
	folder string
	// rekeyed means that the file is sealed to a key that the node no longer has.
	rekeyed  bool
	redactor *strings.Replacer
}

func (n *node) readKeys() error {
	path := filepath.Join(n.Folder, keysFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		n.secrets.keys, err = seal.ParseNodeKeys(data)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// enrol makes the node's keys, unless it has some and may keep them.
func (n *node) enrol(request protocol.Enrol) (*resource.PublicKeys, error) {
	if err := n.readKeys(); err != nil {
		return nil, err
	}
	if n.secrets.keys == nil || request.Afresh {
		n.rememberSecrets() // while the old keys can open them
		if err := n.writeKeys(); err != nil {
			return nil, fmt.Errorf("making the node's keys: %w", err)
		}
		n.secrets.rekeyed = true
		n.rememberSecrets()
	}
	return &n.secrets.keys.Public, nil
}

// rememberSecrets only warns of a failure, since a full disk must not hold up the release that frees it.
func (n *node) rememberSecrets() {
	if err := n.secrets.remember(); err != nil {
		n.emit(protocol.Event{Warning: "once its secrets are replaced, `outfit logs` may show the old values: " + err.Error()})
	}
}

func (n *node) writeKeys() error {
	data, err := seal.NewNodeKeys()
	if err == nil && n.Host.Root != "" { // a root may lie in a project
		err = atomicfile.WriteFile(filepath.Join(n.Folder, ".gitignore"), []byte("*\n"), 0o600)
	}
	if err == nil {
		err = atomicfile.WriteFile(filepath.Join(n.Folder, keysFile), data, 0o600)
	}
	if err != nil {
		return err
	}
	return n.readKeys()
}

func identityOf(s resource.Secret) resource.Secret {
	return resource.Secret{Sealed: s.Sealed, Key: s.Key, Public: s.Public}
}

// expect notes the secrets of some resources, so that they are redacted.
func (s *secrets) expect(resources ...resource.Resource) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range resources {
		for _, secret := range r.Secrets() {
			if _, seen := s.known[identityOf(secret)]; !seen && secret.Minted() {
				s.known[identityOf(secret)] = ""
				s.redactor = nil
			}
		}
	}
}

func (s *secrets) open(secret resource.Secret) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.openLocked(identityOf(secret))
}

func (s *secrets) openLocked(secret resource.Secret) (string, error) {
	switch {
	case s.known[secret] != "":
		return s.known[secret], nil
	case !secret.Minted() || s.keys == nil:
		return "", errors.New("it hasn't been sealed to this node")
	}
	value, err := s.keys.Open(secret)
	if err != nil {
		return "", fmt.Errorf("the node can't open it (%w); rotate it, or set it again", err)
	}
	if value == "" {
		return "", errors.New("it is empty")
	}
	s.known[secret] = value
	s.redactor = nil
	return value, nil
}

func (s *secrets) reseal(request protocol.Reseal) (string, error) {
	value, err := s.open(resource.Secret{Sealed: request.Sealed})
	if err != nil {
		return "", err
	}
	return seal.ToNodes(value, request.To...)
}

// openFiles returns the private files of kept releases. It opens nothing else that is sealed to the node.
func (s *secrets) openFiles(sealed []string) [][]byte {
	documents := make([][]byte, len(sealed))
	for i, text := range sealed {
		if s.keys != nil {
			documents[i], _ = s.keys.OpenFiles(text) // Outfit says so if it needs one that is empty
		}
	}
	return documents
}

// check makes sure that the node can open what a resource holds, as far as that has been minted.
func (s *secrets) check(r resource.Resource) error {
	for _, secret := range r.Secrets() {
		if !secret.Minted() {
			continue
		}
		if _, err := s.open(secret); err != nil {
			return fmt.Errorf("the secret %s: %w", secret.Name, err)
		}
	}
	return nil
}
