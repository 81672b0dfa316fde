package composefile

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/outfit/outfit/internal/leak"
	"github.com/outfit/outfit/internal/placeholder"
)

// Secret is one of the module's supplied secrets.
type Secret struct {
	// Name is MODULE/NAME, as `secret set` takes it.
	Name string `json:"name"`
	// From says where the Compose project had it.
	From string `json:"from"`
	// Value is empty if the project didn't say.
	Value string `json:"-"`
}

type secret struct {
	id, token, value, from string
}

func (s *secret) placeholder() string { return placeholder.Ref{Kind: "secret", Name: s.id}.String() }

// secrets are those found so far. Equal values are one secret, so that both ends of a login change together.
type secrets struct {
	all []*secret
	ids namer
	// names are words that the stack uses as something else too, as in a user and a password that are both "postgres".
	names map[string]bool
}

// A token is one word to every parser that it passes, and valid in an image's name.
const tokenFormat = "outfit0secret%dx"

var (
	nameWord = regexp.MustCompile(`[\w.-]+`)
	// A plain word may stand for itself inside a path or a longer name.
	plainWord = regexp.MustCompile(`^([a-z]+|.{0,7})$`)
)

func newSecrets() *secrets { return &secrets{names: map[string]bool{}} }

func (s *secrets) add(name, value, from string) *secret {
	for _, known := range s.all {
		if known.value == value && (value != "" || known.from == from) {
			return known
		}
	}
	added := &secret{s.ids.name(fmt.Sprint(len(s.all)), slug(name, "secret")), fmt.Sprintf(tokenFormat, len(s.all)), value, from}
	s.all = append(s.all, added)
	return added
}

// spare learns the stack's own names.
func (s *secrets) spare(p *types.Project) {
	text := p.Name
	for name, service := range p.Services {
		text += " " + name + " " + service.Image + " " + service.User
		for key, value := range service.Environment {
			if value != nil && !leak.IsSecret(key, *value) && nameWord.FindString(*value) == *value && isAName(key) {
				text += " " + *value
			}
		}
	}
	for _, word := range nameWord.FindAllString(text, -1) {
		s.names[word] = true
	}
}

func isAName(variable string) bool {
	return slices.ContainsFunc([]string{"USER", "USERNAME", "DB", "DATABASE", "NAME", "HOST", "ADMIN"}, func(ending string) bool {
		return strings.HasSuffix(strings.ToUpper(variable), ending)
	})
}

// places returns where a text has tokens, the values of known secrets, and what looks like a further one.
func (s *secrets) places(text string) []leak.Span {
	var tokens, spans []leak.Span
	for _, known := range s.all {
		tokens = append(tokens, occurrences(text, known.token, false)...)
		if value := strings.TrimSpace(known.value); len(value) >= 4 && !s.names[value] {
			spans = append(spans, occurrences(text, value, plainWord.MatchString(value))...)
		}
	}
	// Where a token is part of a password, the token is the secret part.
	spans = slices.DeleteFunc(append(spans, leak.Find(text)...), func(span leak.Span) bool {
		return slices.ContainsFunc(tokens, func(token leak.Span) bool { return token.Start < span.End && span.Start < token.End })
	})
	return leak.Apart(append(spans, tokens...))
}

func occurrences(text, value string, alone bool) (spans []leak.Span) {
	const around = " \t\r\n\"',;"
	for start := 0; ; {
		at := strings.Index(text[start:], value)
		if at < 0 {
			return spans
		}
		span := leak.Span{Start: start + at, End: start + at + len(value)}
		opens := span.Start == 0 || strings.IndexByte(around+"=:", text[span.Start-1]) >= 0
		closes := span.End == len(text) || strings.IndexByte(around+"@", text[span.End]) >= 0
		// A word such as "password" is more likely a key than a value.
		if start = span.End; !alone || opens && closes && !leak.IsSecret(value, "") {
			spans = append(spans, span)
		}
	}
}

func (s *secrets) byToken(token string) *secret {
	if at := slices.IndexFunc(s.all, func(known *secret) bool { return known.token == token }); at >= 0 {
		return s.all[at]
	}
	return nil
}

func (s *secrets) hasToken(text string) bool {
	return slices.ContainsFunc(s.all, func(known *secret) bool { return strings.Contains(text, known.token) })
}

// conceal returns text as a module writes it, with a placeholder for each secret.
func (s *secrets) conceal(text, name, from string) string {
	var out strings.Builder
	done := 0
	for _, span := range s.places(text) {
		before, value := text[done:span.Start], text[span.Start:span.End]
		found := s.byToken(value)
		if found == nil {
			found = s.add(cmp.Or(span.Name, name+"-secret"), value, "a part of "+from)
		}
		// A $ would escape the placeholder, so it goes into the secret.
		if kept := strings.TrimRight(before, "$"); kept != before {
			value = ""
			if found.value != "" {
				value = before[len(kept):] + found.value
			}
			before, found = kept, s.add(found.id, value, found.from+", with the $ before it")
		}
		out.WriteString(placeholder.Escape(before) + found.placeholder())
		done = span.End
	}
	return out.String() + placeholder.Escape(text[done:])
}

// concealValue is conceal for the value of a variable or a flag, which its name may show to be a secret as a whole.
func (s *secrets) concealValue(name, value, from string) string {
	if value != "" && leak.IsSecret(name, value) && !s.hasToken(value) {
		return s.add(name, value, from).placeholder()
	}
	return s.conceal(value, name, from)
}

// hide is for messages.
func (s *secrets) hide(text string) string {
	for _, known := range s.all {
		text = strings.ReplaceAll(text, known.token, "[secret]")
		if value := strings.TrimSpace(known.value); !plainWord.MatchString(value) && !s.names[value] {
			text = strings.ReplaceAll(text, value, "[secret]")
		}
	}
	return text
}
