package state

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// Outline is two hashes of a node's declaration. All else that goes into them is in the project, so whoever
// has Whole can test guesses at a private file's content. The state therefore has that only under a key.
type Outline struct {
	// Public leaves out the private files' content. Whole is empty if there are none.
	Public, Whole string
}

// OutlineKey is random. The state has it only sealed to nodes, and any one of those can open it for Outfit.
type OutlineKey []byte

// ID tells a key from others.
func (k OutlineKey) ID() string { return k.sum("id") }

func (k OutlineKey) sum(text string) string {
	mac := hmac.New(sha256.New, k)
	_, _ = mac.Write([]byte(text)) // which can't fail
	return hex.EncodeToString(mac.Sum(nil)[:8])
}

// Stored returns the outline in the form that Applied takes.
func (o Outline) Stored(key OutlineKey) string {
	if o.Whole == "" || key == nil {
		return o.Public
	}
	return strings.Join([]string{o.Public, key.ID(), key.sum(o.Whole)}, ":")
}

// WasGiven reports whether the node was last applied with a declaration that has this outline. Without the key
// that the node's was stored with, it can't see a change within a private file.
func (n Node) WasGiven(outline Outline, key OutlineKey) bool {
	// Checkouts may differ on which files are private, and so on what Public covers.
	whole := cmp.Or(outline.Whole, outline.Public)
	public, keyed, _ := strings.Cut(n.Applied, ":")
	if id, sum, _ := strings.Cut(keyed, ":"); key != nil && id == key.ID() {
		return sum == key.sum(whole)
	}
	return public == outline.Public || public == whole
}
