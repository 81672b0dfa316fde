package spec

import (
	"fmt"
	"regexp"

	"github.com/outfit/outfit/internal/base/yamldoc"
)

// AcceptedKey is a key that a provider lets its consumers contribute.
type AcceptedKey struct {
	Type     ValueType `json:"type"`
	Required bool      `json:"required"`
	// List lets a consumer give one value or several. The provider always gets a list.
	List    bool    `json:"list"`
	Pattern Pattern `json:"pattern"`
	// Expects describes a valid value to a consumer that gives another.
	Expects string `json:"expects"`
	// Keys make the value a map.
	Keys AcceptedKeys `json:"keys"`
}

// AcceptedKeys are all the keys of one map.
type AcceptedKeys map[ID]AcceptedKey

// Validate refuses a rule that would never be applied.
func (k *AcceptedKey) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	if n.Has("keys") && n.Has("type") {
		faults.Addf(n.Where("type"), "a value with keys is a map, so it takes no type")
	}
	if n.Has("pattern") && (n.Has("keys") || k.Type != "" && k.Type != TextValue) {
		faults.Addf(n.Where("pattern"), "only a text takes a pattern")
	}
}

// TakesSecret reports whether the key, or one below it, has the type secret.
func (k AcceptedKey) TakesSecret() bool { return k.Type == SecretValue || k.Keys.TakeSecret() }

// TakeSecret reports whether any of the keys does.
func (keys AcceptedKeys) TakeSecret() bool {
	for _, key := range keys {
		if key.TakesSecret() {
			return true
		}
	}
	return false
}

// ValueType is the type of a contributed value.
type ValueType string

// The types. A key with none takes a text.
const (
	TextValue    ValueType = "text"
	NumberValue  ValueType = "number"
	BooleanValue ValueType = "boolean"
	PortValue    ValueType = "port"
	SecretValue  ValueType = "secret"
)

// UnmarshalText validates the type.
func (t *ValueType) UnmarshalText(text []byte) error { return setOneOf(t, text, "type") }

// Words returns the choices.
func (ValueType) Words() []string {
	return []string{string(TextValue), string(NumberValue), string(BooleanValue), string(PortValue), string(SecretValue)}
}

// Pattern is a regular expression for the whole of a text. Its zero value matches every text.
type Pattern struct {
	written string
	whole   *regexp.Regexp
}

// UnmarshalText compiles the expression.
func (p *Pattern) UnmarshalText(text []byte) error {
	// Alone first, since a)|(b would compile between the anchors, and escape them.
	_, err := regexp.Compile(string(text))
	if err == nil {
		p.whole, err = regexp.Compile(`\A(?:` + string(text) + `)\z`)
	}
	if err != nil {
		return fmt.Errorf("%q is not a regular expression: %w", text, err)
	}
	p.written = string(text)
	return nil
}

// Matches reports whether all of a text matches.
func (p Pattern) Matches(text string) bool { return p.whole == nil || p.whole.MatchString(text) }

func (p Pattern) String() string { return p.written }

// validateAccepts makes sure that each secret which a consumer may contribute has a place.
func (m *Module) validateAccepts(n *yamldoc.Node, faults *yamldoc.Faults) {
	for provision, keys := range m.Accepts {
		if keys.TakeSecret() && !m.ReceivesSecrets.Has(string(provision)) {
			faults.Addf(n.Get("accepts").Where(string(provision)), "%s accepts a secret, so it needs a folder under receives_secrets", provision)
		}
	}
	for _, pair := range m.ReceivesSecrets.Entries() {
		if !m.Accepts[Name(pair.Key)].TakeSecret() && !yamldoc.IsExtension(pair.Key) {
			faults.Addf(pair.At, "receives_secrets names %q, which accepts no key of the type secret", pair.Key)
		}
	}
}
