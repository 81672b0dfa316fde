// Package placeholder finds ${kind:name} in text and fills it so that the value
// stays data, whether the text is plain, a shell script or a systemd unit.
package placeholder

import (
	"fmt"
	"regexp"
	"strings"
)

var opening = regexp.MustCompile(`\$?\$\{([a-z]+):[A-Za-z0-9]`)

// Ref is one placeholder.
type Ref struct {
	Kind, Name string
}

func (r Ref) String() string { return "${" + r.Kind + ":" + r.Name + "}" }

// Template is text split at its placeholders: literals[i] precedes Refs[i].
type Template struct {
	literals []string
	Refs     []Ref
}

// Lookup returns the text that a placeholder stands for.
type Lookup func(Ref) (string, error)

// Parse splits text. $${kind:name} is the literal ${kind:name}, and a ${…} of any
// other form is left alone.
func Parse(text string) (Template, error) {
	var t Template
	var literal strings.Builder
	for {
		match := opening.FindStringSubmatchIndex(text)
		if match == nil {
			t.literals = append(t.literals, literal.String()+text)
			return t, nil
		}
		start := match[0]
		kind := text[match[2]:match[3]]
		nameStart := match[3] + 1
		literal.WriteString(text[:start])
		if text[start+1] == '$' {
			literal.WriteString(text[start+1 : nameStart])
			text = text[nameStart:]
			continue
		}
		length := strings.IndexAny(text[nameStart:], "}\n")
		if length < 0 || text[nameStart+length] != '}' {
			return Template{}, fmt.Errorf("the placeholder that starts ${%s: has no closing }", kind)
		}
		t.literals = append(t.literals, literal.String())
		t.Refs = append(t.Refs, Ref{kind, text[nameStart : nameStart+length]})
		literal.Reset()
		text = text[nameStart+length+1:]
	}
}

// Escape returns what Parse reads as just this text.
func Escape(text string) string {
	return opening.ReplaceAllStringFunc(text, func(start string) string { return "$" + start })
}

// In reports whether text holds a placeholder, whole or broken.
func In(text string) bool {
	t, err := Parse(text)
	return err != nil || len(t.Refs) > 0
}

// Only returns the placeholder if the template is exactly one and nothing else.
func (t Template) Only() (Ref, bool) {
	if len(t.Refs) == 1 && t.literals[0] == "" && t.literals[1] == "" {
		return t.Refs[0], true
	}
	return Ref{}, false
}

// Fill replaces each placeholder by its value. Values are not read again.
func (t Template) Fill(lookup Lookup) (string, error) {
	values, err := t.values(lookup)
	if err != nil {
		return "", err
	}
	return t.join(values), nil
}

// Fill parses text and fills it.
func Fill(text string, lookup Lookup) (string, error) {
	t, err := Parse(text)
	if err != nil {
		return "", err
	}
	return t.Fill(lookup)
}

func (t Template) values(lookup Lookup) ([]string, error) {
	values := make([]string, len(t.Refs))
	for i, ref := range t.Refs {
		var err error
		values[i], err = lookup(ref)
		if err != nil {
			return nil, err
		}
	}
	return values, nil
}

func (t Template) join(values []string) string {
	var out strings.Builder
	for i, value := range values {
		out.WriteString(t.literals[i])
		out.WriteString(value)
	}
	out.WriteString(t.literals[len(values)])
	return out.String()
}

// afterBackslash reports whether placeholder i directly follows an unescaped backslash.
func (t Template) afterBackslash(i int) bool {
	return (len(t.literals[i])-len(strings.TrimRight(t.literals[i], `\`)))%2 == 1
}
