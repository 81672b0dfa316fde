package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/secret/seal"
)

const (
	keysFile = "keys.json"
	redacted = "[secret]"
	// shortestRedacted keeps a secret of a letter or two from garbling every message.
	shortestRedacted = 4
)

// secrets opens what is sealed to the node, and keeps it out of all that the agent says.
type secrets struct {
	mu sync.Mutex
	// keys is nil until the node is enrolled.
	keys *seal.NodeKeys
	// known has each secret that the node has or is to get, by what identifies its value. One that isn't open yet is "".
	known    map[resource.Secret]string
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
		n.secrets.openAll() // while the old keys can, so that these secrets are still redacted
		if err := n.writeKeys(); err != nil {
			return nil, fmt.Errorf("making the node's keys: %w", err)
		}
	}
	return &n.secrets.keys.Public, nil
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

func (s *secrets) openAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.redactor = s.newRedactor()
}

func (s *secrets) redact(text string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.redactor == nil {
		s.redactor = s.newRedactor()
	}
	return s.redactor.Replace(text)
}

// newRedactor replaces each line of a secret by itself, since output is indented and cut to its last lines.
func (s *secrets) newRedactor() *strings.Replacer {
	var lines, pairs []string
	for _, secret := range slices.Collect(maps.Keys(s.known)) {
		value, _ := s.openLocked(secret) // what the node can't open, it can't leak
		for line := range strings.Lines(value) {
			lines = append(lines, strings.ToValidUTF8(strings.TrimSpace(line), "?"))
		}
	}
	// The longest go first, since one may be the start of another.
	slices.SortFunc(lines, func(a, b string) int { return len(b) - len(a) })
	for _, line := range lines {
		if len(line) >= shortestRedacted {
			pairs = append(pairs, line, redacted)
		}
	}
	return strings.NewReplacer(pairs...)
}

// redactReply redacts each part of a reply that may hold what a command printed or a file contains.
func (s *secrets) redactReply(reply protocol.Reply) protocol.Reply {
	clean := func(text *string) {
		if text != nil && *text != "" {
			*text = s.redact(*text)
		}
	}
	clean(&reply.Error)
	if reply.Event != nil {
		clean(&reply.Event.Note)
		clean(&reply.Event.Warning)
		if reply.Event.Log != nil {
			clean(&reply.Event.Log.Text)
		}
	}
	if reply.Report != nil {
		for key, failing := range reply.Report.Failing {
			reply.Report.Failing[key] = s.redact(failing)
		}
		for _, observation := range reply.Report.Observed {
			clean(observation.Text)
		}
	}
	return reply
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
