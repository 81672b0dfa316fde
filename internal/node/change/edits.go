package change

import (
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

// contents has the digest of each of some files.
type contents map[resource.Path]digest.Digest

// declaredContent returns the file that r's own definition holds, if there is one.
func (n *Node) declaredContent(r resource.Resource) contents {
	switch body := r.Body.(type) {
	case *resource.File:
		return contents{body.Path: body.FilledDigest(n.OpenSecret)}
	case *resource.Filter:
		text, _ := r.Text()
		return contents{resource.FilterPath: digest.FromString(text)}
	default:
		return nil
	}
}

func placedContent(placed map[resource.Path]machine.Placed) contents {
	files := contents{}
	for p, what := range placed {
		if what.Kind == machine.File {
			files[p] = what.Digest
		}
	}
	return files
}

// withFormer returns a copy of former that also has the files which change between before and after.
func withFormer(former map[resource.Path][]digest.Digest, before, after contents) map[resource.Path][]digest.Digest {
	extended := map[resource.Path][]digest.Digest{}
	maps.Copy(extended, former)
	for p, content := range before {
		if content != after[p] && !slices.Contains(former[p], content) {
			extended[p] = append(slices.Clone(former[p]), content)
		}
	}
	return extended
}

// wrote reports whether some resource gave a path that content.
func (n *Node) wrote(p resource.Path, content digest.Digest) bool {
	for _, entry := range n.Record.Entries {
		if entry.Placed[p].Digest == content || slices.Contains(entry.Former[p], content) {
			return true
		}
		if own, _ := entry.Resource.Path(); own == p && n.declaredContent(entry.Resource)[p] == content {
			return true
		}
	}
	return false
}

// contentAt returns "" unless a regular file is at p.
func (n *Node) contentAt(p resource.Path) (content digest.Digest, _ error) {
	found, err := n.Lstat(p)
	if err != nil || found.Kind != machine.File {
		return "", err
	}
	err = n.Read(p, func(file io.Reader) (err error) {
		content, err = digest.FromReader(file)
		return err
	})
	return content, err
}

// HaveSameContent reports whether two paths are files that hold the same.
func (n *Node) HaveSameContent(a, b resource.Path) (bool, error) {
	ofA, errOfA := n.contentAt(a)
	ofB, errOfB := n.contentAt(b)
	return ofA != "" && ofA == ofB, errors.Join(errOfA, errOfB)
}

// IsAsWritten implements machine.Reader.
func (n *Node) IsAsWritten(p resource.Path) (bool, error) {
	content, err := n.contentAt(p)
	return content != "" && n.Claimed(p) && n.wrote(p, content), err
}

// editedContent returns the digest of a claimed file whose content exists nowhere else, and otherwise "".
func (n *Node) editedContent(p resource.Path) (digest.Digest, error) {
	claim := n.Record.Claims[p]
	if claim == nil || claim.Folder {
		return "", nil
	}
	content, err := n.contentAt(p)
	switch {
	case content == "", content == digest.FromString(""):
		return "", err
	case n.wrote(p, content), claim.Before.Kind == machine.File && holds(n.backupPath(p), content):
		return "", nil
	default:
		return content, nil
	}
}

// filesOf returns the paths that a resource's definition or tree names.
func filesOf(entry *journal.Entry) []resource.Path {
	paths := slices.Collect(maps.Keys(entry.Placed))
	if own, writes := entry.Resource.Path(); writes {
		paths = append(paths, own)
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// CopiesToSave returns where copies would go if a resource's files were replaced by next's, or removed.
// next is the zero Resource for a removal.
func (n *Node) CopiesToSave(key resource.Key, next resource.Resource) []string {
	entry := n.Record.Entries[key]
	if entry == nil || next.IsSeed() || next.Body == nil && entry.Resource.IsSeed() {
		return nil
	}
	var copies []string
	for _, p := range filesOf(entry) {
		content, err := n.editedContent(p)
		if err != nil || content == "" || content == n.declaredContent(next)[p] {
			continue // the step reports the error
		}
		if place, _, err := n.placeForCopy(p, content); err == nil {
			copies = append(copies, place)
		}
	}
	return copies
}

// formerSecrets returns those that an entry keeps once it has become next: the last few values of each of a seed's secrets.
func formerSecrets(entry *journal.Entry, next resource.Resource) (former []resource.Secret) {
	const mostKept = 3
	if !next.IsSeed() {
		return nil
	}
	kept := map[string]int{}
	for _, secret := range slices.Concat(entry.Resource.Secrets(), entry.FormerSecrets) {
		sameName := func(other resource.Secret) bool { return other.Name == secret.Name }
		same := func(other resource.Secret) bool { return sameName(other) && other.Sealed == secret.Sealed }
		replaced := slices.ContainsFunc(next.Secrets(), sameName) && !slices.ContainsFunc(next.Secrets(), same)
		if replaced && kept[secret.Name] < mostKept && !slices.ContainsFunc(former, same) {
			former = append(former, secret)
			kept[secret.Name]++
		}
	}
	return former
}
