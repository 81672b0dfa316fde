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

// known returns where a text has secrets' tokens, and where it has the values of the secrets found so far.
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
			return !anywhere && (text != value || len(value) < 8) &&
				(!ends || !shortFlag.MatchString(text[max(0, span.Start-5):span.Start]))
		})...)
	}
	return tokens, values
}

// spans returns where a text has known secrets, and anything else that looks like one. file names the
// text's file, if it has one.
func (s *secrets) spans(file, text string) []detect.Span {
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

// extractSecrets returns text as a module writes it, with a placeholder in place of each secret.
func (s *secrets) extractSecrets(text, name, from string) string {
	return s.replace(text, s.spans("", text), name, func(detect.Span) string { return "a part of " + from })
}

// extractFromFile is extractSecrets for spans that were found in a file.
func (s *secrets) extractFromFile(text, name string, spans []detect.Span) string {
	return s.replace(text, spans, path.Base(name), func(span detect.Span) string {
		return strings.TrimSpace(fmt.Sprintf("%s:%d %s", name, strings.Count(text[:span.Start], "\n")+1, span.Name))
	})
}

func (s *secrets) replace(text string, spans []detect.Span, name string, from func(detect.Span) string) string {
	var out strings.Builder
	done := 0
	for _, span := range spans {
		before := text[done:span.Start]
		value := text[span.Start:span.End]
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
			before = kept
			found = s.add(found.id, value, found.from+", with the $ before it")
		}
		out.WriteString(placeholder.Escape(before) + found.placeholder())
		done = span.End
	}
	return out.String() + placeholder.Escape(text[done:])
}

// extractFromValue is extractSecrets for the value of a variable or a flag. Its name may show that the
// whole value is a secret.
func (s *secrets) extractFromValue(name, value, from string) string {
	if value != "" && detect.IsSecret(name, value) && !s.hasToken(value) {
		return s.add(name, value, from).placeholder()
	}
	return s.extractSecrets(value, name, from)
}

// redact removes the secrets from a message.
func (s *secrets) redact(text string) string {
	for _, known := range s.all {
		text = strings.ReplaceAll(text, known.token, "[secret]")
		if value, is := s.distinctive(known); is {
			text = strings.ReplaceAll(text, value, "[secret]")
		}
	}
	return text
}
