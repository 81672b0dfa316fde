package render

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"
	"text/template"

	"github.com/outfit/outfit/internal/project/placeholder"
)

// maxWidth is the largest width or precision that fmt takes from an operand.
const maxWidth = 1_000_000

var formatVerb = regexp.MustCompile(`%[-+# 0-9.*\[\]]*`)

// functions are those that a template can call. They replace each built-in one that makes a text, so that
// none makes a huge one, and none quotes or encodes a secret's mark.
type functions struct {
	*budget
	patterns map[string]pattern
}

// pattern is a regular expression, and the number of instructions in its program.
type pattern struct {
	*regexp.Regexp
	size int
}

func newFunctions(b *budget) template.FuncMap {
	f := &functions{budget: b, patterns: map[string]pattern{}}
	return template.FuncMap{
		"print":    func(args ...any) (string, error) { return f.join(fmt.Sprint, args) },
		"println":  func(args ...any) (string, error) { return f.join(fmt.Sprintln, args) },
		"printf":   f.printf,
		"html":     func(args ...any) (string, error) { return f.encode(template.HTMLEscaper, args...) },
		"js":       func(args ...any) (string, error) { return f.encode(template.JSEscaper, args...) },
		"urlquery": func(args ...any) (string, error) { return f.encode(template.URLQueryEscaper, args...) },
		"json":     f.json,
		"shell":    f.shell,
		"matches":  f.matches,
		"fail":     f.fail,
	}
}

// read returns each operand as it would be printed.
func (f *functions) read(args ...any) (texts []string, _ error) {
	size := 0
	for _, arg := range args {
		text, isText := arg.(string)
		if !isText {
			text = fmt.Sprint(arg)
		}
		texts = append(texts, text)
		size += len(text)
		if size > maxFilled {
			return nil, errValueTooLarge
		}
	}
	return texts, f.spendOnBytes(size)
}

// readPlain is read for a function that would get the wrong answer from a secret's mark.
func (f *functions) readPlain(args ...any) ([]string, error) {
	texts, err := f.read(args...)
	for _, text := range texts {
		if holdsSecret(text) {
			return nil, errChangedSecret
		}
	}
	return texts, err
}

func (f *functions) made(text string) (string, error) {
	if len(text) > maxFilled {
		return "", errValueTooLarge
	}
	return text, f.spendOnBytes(len(text))
}

func (f *functions) join(join func(...any) string, args []any) (string, error) {
	if _, err := f.read(args...); err != nil {
		return "", err
	}
	return join(args...), nil
}

func (f *functions) encode(encode func(...any) string, args ...any) (string, error) {
	if _, err := f.readPlain(args...); err != nil {
		return "", err
	}
	return f.made(encode(args...))
}

func (f *functions) json(value any) (string, error) {
	if _, err := f.readPlain(value); err != nil {
		return "", err
	}
	data, err := json.Marshal(value)
	if err != nil {
		return "", err
	}
	return f.made(string(data))
}

func (f *functions) shell(value any) (string, error) {
	if value == nil {
		return "", errors.New("there is no value")
	}
	return f.encode(func(...any) string { return placeholder.ShellQuote(fmt.Sprint(value)) }, value)
}

func (f *functions) fail(parts ...any) (string, error) {
	message, err := f.join(fmt.Sprint, parts)
	if err != nil {
		return "", err
	}
	return "", errors.New(message)
}

func (f *functions) matches(expression string, value any) (bool, error) {
	texts, err := f.readPlain(expression, value)
	if err != nil {
		return false, err
	}
	p, err := f.compile(`\A(?:` + expression + `)\z`)
	if err != nil {
		return false, err
	}
	if err := f.spendOnBytes(p.size * len(texts[1])); err != nil {
		return false, err
	}
	return p.MatchString(texts[1]), nil
}

func (f *functions) compile(expression string) (pattern, error) {
	const stepsPerUnit = 10
	if known, found := f.patterns[expression]; found {
		return known, nil
	}
	if err := f.spend(len(expression), stepsPerUnit); err != nil {
		return pattern{}, err
	}
	parsed, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		return pattern{}, err
	}
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil {
		return pattern{}, err
	}
	if err := f.spend(len(program.Inst), stepsPerUnit); err != nil {
		return pattern{}, err
	}
	compiled, err := regexp.Compile(expression)
	if err != nil {
		return pattern{}, err
	}
	f.patterns[expression] = pattern{compiled, len(program.Inst)}
	return f.patterns[expression], nil
}

func (f *functions) printf(format string, args ...any) (string, error) {
	texts, err := f.read(args...)
	if err != nil {
		return "", err
	}
	if formattedSize(format, args, texts) > maxFilled {
		return "", errValueTooLarge
	}
	changed := false
	for place, text := range texts {
		if holdsSecret(text) {
			args[place] = markedText{text, &changed}
		}
	}
	text := fmt.Sprintf(format, args...)
	if changed {
		return "", errChangedSecret
	}
	return f.made(text)
}

// formattedSize estimates what printf would make, erring high. It stops counting at the limit.
func formattedSize(format string, args []any, texts []string) int {
	longest := 0
	widest := 0
	// A width applies to each value in a list or a map.
	mostValues := 1
	for place, arg := range args {
		longest = max(longest, len(texts[place]))
		if value := reflect.ValueOf(arg); value.CanInt() {
			widest = max(widest, int(min(max(value.Int(), -value.Int()), maxWidth)))
		} else if value.Kind() == reflect.Slice || value.Kind() == reflect.Map {
			mostValues = max(mostValues, len(texts[place]))
		}
	}
	size := len(format)
	for rest := format; size <= maxFilled; {
		at := formatVerb.FindStringIndex(rest)
		if at == nil {
			break
		}
		verb := rest[at[0]:at[1]]
		rest = rest[at[1]:]
		width := widest * strings.Count(verb, "*")
		for digits := range strings.FieldsFuncSeq(verb, func(r rune) bool { return r < '0' || r > '9' }) {
			number, _ := strconv.Atoi(digits) // one that is too large comes back as the largest
			width += min(number, maxFilled+1)
		}
		size += min(width, maxFilled+1) * mostValues
		if strings.Contains(verb, "[") { // an operand that is used again
			size += longest
		}
	}
	return size
}

// markedText holds a secret's mark, and notes a verb that would do more than print it.
type markedText struct {
	text    string
	changed *bool
}

// Format implements fmt.Formatter.
func (m markedText) Format(state fmt.State, verb rune) {
	if format := fmt.FormatString(state, verb); format != "%s" && format != "%v" {
		*m.changed = true
	}
	_, _ = fmt.Fprint(state, m.text) // it is a buffer
}
