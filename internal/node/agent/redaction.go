package agent

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/secret/detect"
	"github.com/outfit/outfit/internal/secret/redact"
	"github.com/outfit/outfit/internal/secret/seal"
)

const (
	// rememberedFile is sealed to the node. It has the parts of the secrets that the node has had, the latest first,
	// since a log keeps a secret long after it was replaced.
	rememberedFile = "redacted.age"
	// mostRemembered is in bytes, and is enough for thousands of passwords.
	mostRemembered = 256 << 10
)

// expectPrivate notes the content of the private ones among some files, so that it is redacted.
func (s *secrets) expectPrivate(resources []resource.Resource, roleOf func(id string) resource.Role) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range resources {
		file, isFile := r.Body.(*resource.File)
		if !isFile || !isPrivate(file, roleOf(r.ID)) {
			continue
		}
		if private := (privateFile{file.Path, file.Content}); !s.files[private] {
			s.files[private] = true
			s.redactor = nil
		}
	}
}

// isPrivate also goes by the file itself, since a ledger from 0.1.0 has no such role.
func isPrivate(file *resource.File, role resource.Role) bool {
	return role.Kind == resource.PrivateFile || file.Mode.IsPrivate() && len(file.Secrets) == 0 || detect.HoldsKey([]byte(file.Content))
}

type privateFile struct {
	path    resource.Path
	content string
}

// expectApplied notes the secrets and private files of a ledger.
func (s *secrets) expectApplied(applied []plan.Applied) {
	roles := map[string]resource.Role{}
	for _, a := range applied {
		roles[a.Resource.ID] = a.Role
	}
	s.expectDeclared(resource.Declaration{Resources: plan.Resources(applied), Roles: roles})
}

func (s *secrets) expectDeclared(declaration resource.Declaration) {
	s.expect(declaration.Resources...)
	s.expectPrivate(declaration.Resources, declaration.RoleOf)
}

func (s *secrets) redact(text string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.redactor == nil {
		s.redactor = redact.New(slices.Concat(s.secretParts(), s.fileParts(true), s.fileParts(false), s.remembered()))
	}
	return s.redactor.Replace(text)
}

func (s *secrets) secretParts() (parts []string) {
	for _, secret := range slices.Collect(maps.Keys(s.known)) {
		value, _ := s.openLocked(secret) // what the node can't open, it can't leak
		parts = append(parts, redact.PartsOf(value)...)
	}
	return parts
}

// fileParts returns those of the private files that are the size of a key, or those of the larger ones.
// Only the first are remembered, so that a few versions of a large file don't push old passwords out.
func (s *secrets) fileParts(small bool) (parts []string) {
	const largestKey = 4 << 10
	for file := range s.files {
		if len(file.content) <= largestKey == small {
			parts = append(parts, redact.PartsOfFile(string(file.path), file.content)...)
		}
	}
	return parts
}

// remembered reads the file when it is first needed. One that is missing or damaged counts as empty.
func (s *secrets) remembered() []string {
	if s.former != nil || s.keys == nil {
		return s.former
	}
	s.former = []string{}
	sealed, err := os.ReadFile(filepath.Join(s.folder, rememberedFile))
	if err != nil {
		return s.former
	}
	if opened, err := s.keys.Open(resource.Secret{Sealed: string(sealed)}); err == nil {
		_ = json.Unmarshal([]byte(opened), &s.former) // the node wrote it, and age vouches for that
	}
	return s.former
}

// remember stores the secrets that the node has or is to get, before a step can replace one.
func (s *secrets) remember() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	parts := slices.Concat(s.secretParts(), s.fileParts(true))
	former := s.remembered()
	if s.keys == nil || len(parts)+len(former) == 0 {
		return nil
	}
	slices.SortFunc(parts, func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b)) })
	s.former = firstDistinct(slices.Concat(parts, former))
	if slices.Equal(s.former, former) && !s.rekeyed {
		return nil
	}
	data, _ := json.Marshal(s.former) // they are texts
	sealed, err := seal.ToNodes(string(data), s.keys.Public.Age)
	if err != nil {
		return err
	}
	return atomicfile.WriteFile(filepath.Join(s.folder, rememberedFile), []byte(sealed), 0o600)
}

// firstDistinct returns each part once, as far as there is room.
func firstDistinct(parts []string) []string {
	kept := []string{}
	seen := map[string]bool{}
	room := mostRemembered
	for _, part := range parts {
		if !seen[part] && len(part) <= room {
			seen[part] = true
			room -= len(part)
			kept = append(kept, part)
		}
	}
	return kept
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
	if reply.Report == nil {
		return reply
	}
	for key, failing := range reply.Report.Failing {
		reply.Report.Failing[key] = s.redact(failing)
	}
	declared := map[resource.Key]string{}
	for _, applied := range reply.Report.Applied {
		declared[applied.Resource.Key()], _ = applied.Resource.Text()
	}
	for key, observation := range reply.Report.Observed {
		// A text that is as it was declared has no secret filled in, and a mark in it would show as a change.
		if observation.Text != nil && *observation.Text != declared[key] {
			clean(observation.Text)
		}
	}
	return reply
}
