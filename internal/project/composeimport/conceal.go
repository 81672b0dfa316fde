package composeimport

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/project/placeholder"
	"github.com/outfit/outfit/internal/secret/detect"
)

// known returns where a text has tokens, and where the values of the secrets so far.
func (s *secrets) known(text string) (tokens, values []detect.Span) {
	for _, known := range s.all {
		tokens = append(tokens, occurrences(text, known.token)...)
		value, anywhere := s.distinctive(known)
		if len(value) < 4 || s.isAlsoAName(value) {
			continue
		}
		// A word such as "example" counts only as a whole value, or as in `-p example`.
		values = append(values, slices.DeleteFunc(occurrences(text, value), func(span detect.Span) bool {
			ends := span.End == len(text) || strings.IndexByte(" \t\r\n\"'", text[span.End]) >= 0
			return !anywhere && (text != value || len(value) < 8) && (!ends || !shortFlag.MatchString(text[max(0, span.Start-5):span.Start]))
		})...)
	}
	return tokens, values
}

// places is known, with what looks like a further secret. file is the name of the one that has the text, if any.
func (s *secrets) places(file, text string) []detect.Span {
	tokens, spans := s.known(text)
	// Where a token is part of a password, the token is the secret part.
	spans = slices.DeleteFunc(append(spans, s.search(file, text)...), func(span detect.Span) bool {
		return slices.ContainsFunc(tokens, func(token detect.Span) bool { return token.Start < span.End && span.Start < token.End })
	})
	return detect.Apart(append(spans, tokens...))
}

func (s *secrets) search(file, text string) []detect.Span {
	key := [2]string{file, text}
	if _, done := s.searched[key]; !done {
		s.searched[key] = detect.Find(file, text)
	}
	return s.searched[key]
}

func occurrences(text, value string) (spans []detect.Span) {
	for start := 0; ; start += len(value) {
		at := strings.Index(text[start:], value)
		if at < 0 {
			return spans
		}
		start += at
		spans = append(spans, detect.Span{Start: start, End: start + len(value)})
	}
}

// conceal returns text as a module writes it, with a placeholder for each secret.
func (s *secrets) conceal(text, name, from string) string {
	return s.replace(text, s.places("", text), name, func(detect.Span) string { return "a part of " + from })
}

// concealFile is conceal for the places in a file.
func (s *secrets) concealFile(text, name string, places []detect.Span) string {
	return s.replace(text, places, path.Base(name), func(span detect.Span) string {
		return strings.TrimSpace(fmt.Sprintf("%s:%d %s", name, strings.Count(text[:span.Start], "\n")+1, span.Name))
	})
}

func (s *secrets) replace(text string, places []detect.Span, name string, from func(detect.Span) string) string {
	var out strings.Builder
	done := 0
	for _, span := range places {
		before, value := text[done:span.Start], text[span.Start:span.End]
		found := s.byToken(value)
		if found == nil {
			found = s.add(cmp.Or(span.Name, name+"-secret"), value, from(span))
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
	if value != "" && detect.IsSecret(name, value) && !s.hasToken(value) {
		return s.add(name, value, from).placeholder()
	}
	return s.conceal(value, name, from)
}

// hide is for messages.
func (s *secrets) hide(text string) string {
	for _, known := range s.all {
		text = strings.ReplaceAll(text, known.token, "[secret]")
		if value, is := s.distinctive(known); is {
			text = strings.ReplaceAll(text, value, "[secret]")
		}
	}
	return text
}
