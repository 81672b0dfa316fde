package resource

import (
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"
)

// Secret is a place in a file's content, or in a variable's value, that the node fills. The
// text there reads ${secret:NAME}, and the same text anywhere else is only text.
type Secret struct {
	Name string `json:"name"`
	// Env is the variable, and At counts the bytes before the place.
	Env EnvName `json:"env,omitempty"`
	At  int     `json:"at"`
	// Sealed is an armored age file. It is empty until the secret has been minted.
	Sealed string `json:"sealed,omitempty"`
	// Key is set instead for one of the node's own keys, and Public once the node is enrolled.
	Key    NodeKey `json:"key,omitempty"`
	Public string  `json:"public,omitempty"`
}

// NodeKey names a private key that a node has made.
type NodeKey string

// The keys that resources can hold.
const (
	TLSKey       NodeKey = "tls"
	WireGuardKey NodeKey = "wireguard"
)

// Placeholder returns the text that stands in the secret's place.
func (s Secret) Placeholder() string { return "${secret:" + s.Name + "}" }

// Minted reports whether a node could fill the place.
func (s Secret) Minted() bool { return s.Sealed != "" || s.Public != "" }

// FillSecrets fills the places in a variable's value, or with no env in a file's content.
func FillSecrets(text string, env EnvName, secrets []Secret, open func(Secret) (string, error)) (string, error) {
	var filled strings.Builder
	done := 0
	for _, s := range secrets {
		if s.Env != env {
			continue
		}
		if s.At < done || s.At > len(text) || !strings.HasPrefix(text[s.At:], s.Placeholder()) {
			return "", fmt.Errorf("the secret %s is not where the declaration says", s.Name)
		}
		value, err := open(s)
		if err != nil {
			return "", fmt.Errorf("the secret %s: %w", s.Name, err)
		}
		filled.WriteString(text[done:s.At] + value)
		done = s.At + len(s.Placeholder())
	}
	return filled.String() + text[done:], nil
}

// PublicKeys are those that a node is enrolled with.
type PublicKeys struct {
	// Age is the recipient that its secrets are sealed to.
	Age string `json:"age"`
	// TLS is in PKIX form.
	TLS       []byte `json:"tls"`
	WireGuard []byte `json:"wireguard"`
}

// Fingerprint tells one of the keys from those that the node had before. With no key it is empty.
func (k PublicKeys) Fingerprint(key NodeKey) string {
	var public []byte
	switch key {
	case TLSKey:
		public = k.TLS
	case WireGuardKey:
		public = k.WireGuard
	}
	if len(public) == 0 {
		return ""
	}
	return digest.FromBytes(public).Encoded()[:16]
}

// Whole reports whether all three are there.
func (k PublicKeys) Whole() bool {
	const wireGuardBytes = 32
	return k.Age != "" && len(k.TLS) > 0 && len(k.WireGuard) == wireGuardBytes
}

// Equal compares all three.
func (k PublicKeys) Equal(other PublicKeys) bool {
	return k.Age == other.Age && string(k.TLS) == string(other.TLS) && string(k.WireGuard) == string(other.WireGuard)
}
