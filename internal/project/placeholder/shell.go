package placeholder

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Markers stand for placeholders while the script is parsed. They are private-use
// characters, so they can't run into a neighbouring variable's name.
const markerOpen, markerClose = "\uE000", "\uE001"

var (
	marker      = regexp.MustCompile(markerOpen + `(\d+)` + markerClose)
	notInName   = regexp.MustCompile(`[^A-Za-z0-9]`)
	wholeNumber = regexp.MustCompile(`^-?\d+$`)
)

type quoting int

const (
	unusable quoting = iota
	unquoted
	doubleQuoted
	singleQuoted
	arithmetic
	comment
)

// FillShell fills a script for sh -c. Values are assigned to variables at its very
// start, and each placeholder becomes a reference to one, quoted to suit its place.
// So a value is never in a position where the shell could read it as syntax.
func (t Template) FillShell(lookup Lookup) (string, error) {
	values, err := t.values(lookup)
	if err != nil {
		return "", err
	}
	var assignments strings.Builder
	names := map[Ref]string{}
	for i, ref := range t.Refs {
		if names[ref] == "" {
			names[ref] = fmt.Sprintf("outfit%d_%s", len(names)+1, notInName.ReplaceAllString(ref.Name, "_"))
			fmt.Fprintf(&assignments, "%s=%s; ", names[ref], ShellQuote(values[i]))
		}
	}
	script, err := t.referTo(names, values)
	return assignments.String() + script, err
}

// ReadFromEnv is FillShell for values that are in the script's environment, under the given names.
func (t Template) ReadFromEnv(names map[Ref]string) (string, error) {
	return t.referTo(names, make([]string, len(t.Refs)))
}

func (t Template) referTo(names map[Ref]string, values []string) (string, error) {
	if len(values) == 0 {
		return t.join(nil), nil
	}
	places, err := t.shellPlaces()
	if err != nil {
		return "", err
	}
	references := make([]string, len(values))
	for i, ref := range t.Refs {
		if t.afterBackslash(i) && places[i] != singleQuoted {
			return "", fmt.Errorf("%s follows a backslash; write $%s for the literal text", ref, ref)
		}
		references[i], err = shellReference(names[ref], values[i], places[i])
		if err != nil {
			return "", fmt.Errorf("%s %w", ref, err)
		}
	}
	return t.join(references), nil
}

// ShellQuote returns text as one word for any POSIX shell.
func ShellQuote(text string) string {
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func shellReference(name, value string, place quoting) (string, error) {
	variable := "${" + name + "}"
	switch place {
	case unquoted:
		return `"` + variable + `"`, nil
	case singleQuoted:
		return `'"` + variable + `"'`, nil
	case doubleQuoted, comment:
		return variable, nil
	case arithmetic:
		if !wholeNumber.MatchString(value) {
			return "", fmt.Errorf("is used in arithmetic, but %q is not a whole number", value)
		}
		return variable, nil
	default:
		return "", errors.New("is where the shell expands nothing, such as a quoted here-document; use a file resource or env")
	}
}

func (t Template) shellPlaces() ([]quoting, error) {
	markers := make([]string, len(t.Refs))
	for i := range markers {
		markers[i] = markerOpen + strconv.Itoa(i) + markerClose
	}
	if strings.Contains(strings.Join(t.literals, ""), markerOpen) {
		return nil, errors.New("a command with placeholders can't hold the character U+E000")
	}
	script, err := syntax.NewParser(syntax.KeepComments(true)).Parse(strings.NewReader(t.join(markers)), "")
	if err != nil {
		return nil, fmt.Errorf("the command is not valid shell: %w", err)
	}
	places := make([]quoting, len(t.Refs))
	var ancestors []syntax.Node
	syntax.Walk(script, func(node syntax.Node) bool {
		if node == nil {
			ancestors = ancestors[:len(ancestors)-1]
			return true
		}
		text, place := leafPlace(node, ancestors)
		for _, match := range marker.FindAllStringSubmatch(text, -1) {
			if i, err := strconv.Atoi(match[1]); err == nil && i < len(places) {
				places[i] = place
			}
		}
		ancestors = append(ancestors, node)
		return true
	})
	return places, nil
}

func leafPlace(node syntax.Node, ancestors []syntax.Node) (string, quoting) {
	switch leaf := node.(type) {
	case *syntax.Comment:
		return leaf.Text, comment
	case *syntax.SglQuoted:
		if leaf.Dollar || enclosingPlace(ancestors) == unusable {
			return leaf.Value, unusable
		}
		return leaf.Value, singleQuoted
	case *syntax.Lit:
		return leaf.Value, enclosingPlace(ancestors)
	default:
		return "", unusable
	}
}

func enclosingPlace(ancestors []syntax.Node) quoting {
	place := unquoted
	decided := false
	for i, ancestor := range slices.Backward(ancestors) {
		switch parent := ancestor.(type) {
		case *syntax.Stmt:
			return place
		case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop:
			return arithmetic
		case *syntax.ParamExp:
			decided = true
		case *syntax.DblQuoted:
			if !decided {
				place = doubleQuoted
				decided = true
			}
		case *syntax.Redirect:
			if parent.Hdoc == nil || i+1 == len(ancestors) {
				continue
			}
			if delimiter := parent.Word.Lit(); ancestors[i+1] != parent.Hdoc || delimiter == "" ||
				strings.Contains(delimiter, `\`) {
				return unusable
			}
			return doubleQuoted
		}
	}
	return place
}
