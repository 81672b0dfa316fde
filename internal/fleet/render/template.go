package render

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"text/template/parse"
	"unicode/utf8"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project/placeholder"
)

// textFunction fills a stretch of a template's own text.
const textFunction = "outfitText"

var errChangedSecret = errors.New("the template quotes or changes a setting that holds a secret, which only the node can fill; print it as it is")

var templateError = regexp.MustCompile(`(?s)^template: file:(\d+):(?:(\d+):)? (?:executing "[^"]*" )?(?:at <fail .*>: error calling fail: )?(.*)$`)

// fillLines goes line by line, so that a fault can say where it is.
func (m *installer) fillLines(at yamldoc.Position, content string) string {
	var filled strings.Builder
	for line := range strings.Lines(content) {
		at.Column = 1 + utf8.RuneCountInString(line[:max(strings.Index(line, "${"), 0)])
		if template, err := m.parse(line, at); err != nil {
			m.filled(textAt(line, at), "", err)
		} else if text, err := template.Fill(m.lookupAll(at, template)); err == nil {
			filled.WriteString(text)
		}
		at.Line++
	}
	return filled.String()
}

// runTemplate fills placeholders in the template's own text, and never in what its actions
// print: that may be a consumer's.
func (m *installer) runTemplate(file, content string) string {
	var texts []*parse.TextNode
	functions := template.FuncMap{
		"json":  toJSON,
		"shell": toShell,
		"matches": func(pattern string, value any) (bool, error) {
			return regexp.MatchString(`\A(?:`+pattern+`)\z`, fmt.Sprint(value))
		},
		"fail": func(parts ...any) (string, error) { return "", errors.New(fmt.Sprint(parts...)) },
		textFunction: func(i int) string {
			return m.fillLines(yamldoc.Position{File: file, Line: 1 + strings.Count(content[:texts[i].Pos], "\n")}, string(texts[i].Text))
		},
	}
	parsed, err := template.New("file").Option("missingkey=error").Funcs(functions).Parse(content)
	if err != nil {
		m.reportTemplate(file, err)
		return ""
	}
	for _, defined := range parsed.Templates() {
		deferTexts(defined.Root, &texts, functions)
	}
	data, complete := m.templateData()
	var out strings.Builder
	if !complete {
		return ""
	}
	if err := parsed.Execute(&out, data); err != nil {
		m.reportTemplate(file, err)
	} else if text := out.String(); m.marked && strings.Count(text, markWord) != strings.Count(text, markOpen) {
		m.node.faults.Addf(yamldoc.Start(file), "%v", errChangedSecret)
	} else if strings.Contains(text, "<no value>") && !strings.Contains(content, "<no value>") {
		m.node.faults.Addf(yamldoc.Start(file), "node %s: %s: the template prints something that has no value; test it with `with` or `or` first", m.name, m.Module)
	}
	return out.String()
}

// deferTexts turns each text that has placeholders into a call, so that only those which are reached are filled.
func deferTexts(list *parse.ListNode, texts *[]*parse.TextNode, functions template.FuncMap) {
	if list == nil {
		return
	}
	for place, node := range list.Nodes {
		var branch parse.BranchNode
		switch node := node.(type) {
		case *parse.IfNode:
			branch = node.BranchNode
		case *parse.RangeNode:
			branch = node.BranchNode
		case *parse.WithNode:
			branch = node.BranchNode
		case *parse.TextNode:
			if bytes.Contains(node.Text, []byte("${")) {
				call := template.Must(template.New("").Funcs(functions).Parse(fmt.Sprintf("{{%s %d}}", textFunction, len(*texts))))
				list.Nodes[place] = call.Root.Nodes[0]
				*texts = append(*texts, node)
			}
		}
		deferTexts(branch.List, texts, functions)
		deferTexts(branch.ElseList, texts, functions)
	}
}

// templateData is incomplete if a fault elsewhere, or the lack of a node, leaves something unknown.
func (m *installer) templateData() (data map[string]any, complete bool) {
	m.settings.read = append(m.settings.read, m.settings.values.Keys()...)
	settings := m.fillSetting(m.settings.values)
	bound := map[string]any{}
	given := map[string]any{}
	complete = !m.fleet.Placement.Partial && isSettled(settings)
	for place, provision := range m.module.Asks() {
		b := m.bindings[provision]
		bound[string(provision)] = nil
		if b == nil {
			complete = complete && place >= len(m.module.Requires)
			continue
		}
		told := m.fleet.serves(b, m.node.faults).Values()
		maps.Copy(told, m.bindingFile(b))
		bound[string(provision)] = told
	}
	for _, provision := range m.module.Offers() {
		given[string(provision)] = m.consumerList(provision)
	}
	node := map[string]string{"name": string(m.name), "address": m.Host, "root": m.Root}
	return map[string]any{"settings": settings.Values(), "node": node, "bound": bound, "given": given}, complete
}

func isSettled(n *yamldoc.Node) bool {
	return n.Kind != yamldoc.Unknown && n.Kind != yamldoc.Null &&
		!slices.ContainsFunc(n.Pairs, func(pair yamldoc.Pair) bool { return !isSettled(pair.Value) })
}

func (m *installer) reportTemplate(file string, err error) {
	at := yamldoc.Start(file)
	message := err.Error()
	if match := templateError.FindStringSubmatch(message); match != nil {
		at.Line, _ = strconv.Atoi(match[1]) // these are digits, or nothing
		column, _ := strconv.Atoi(match[2])
		at.Column = column + 1
		message = match[3]
	}
	if _, ran := errors.AsType[template.ExecError](err); ran {
		message = fmt.Sprintf("node %s: %s: %s", m.name, m.Module, message)
	} else if m.private {
		message = errInPrivateFile.Error()
	}
	m.node.faults.Addf(at, "%s", message)
}

func toShell(value any) (string, error) {
	switch text := fmt.Sprint(value); {
	case value == nil:
		return "", errors.New("there is no value")
	case strings.Contains(text, markOpen):
		return "", errChangedSecret
	default:
		return placeholder.ShellQuote(text), nil
	}
}

func toJSON(value any) (string, error) {
	data, err := json.Marshal(value)
	return string(data), err
}
