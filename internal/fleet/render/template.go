package render

import (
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
)

var errChangedSecret = errors.New("the template quotes or changes a setting that holds a secret, or looks into it; only the node knows the secret, so print it as it is")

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
		if filled.Len() > len(content)+maxFilled {
			m.node.faults.Addf(at, "%v", errFilledTooLarge)
			return ""
		}
		at.Line++
	}
	return filled.String()
}

// runTemplate fills placeholders in the template's own text, and never in what its actions
// print: that may be a consumer's.
func (m *installer) runTemplate(file, content string) string {
	if strings.Count(content, "{{") > maxActions {
		m.node.faults.Addf(yamldoc.Start(file), "%v", errTooManyActions)
		return ""
	}
	consumers := 0
	for _, bindings := range m.consumersOf {
		consumers += len(bindings)
	}
	used := newBudget(consumers)
	functions := newFunctions(used)
	functions["sites"] = func(provision string) ([]*site, error) { return m.sites(used, provision) }
	parsed, err := template.New("file").Option("missingkey=error").Funcs(functions).Parse(content)
	if err != nil {
		m.reportTemplate(file, err)
		return ""
	}
	data, complete := m.templateData()
	if !complete {
		return ""
	}
	if earlier, overran := m.fleet.overruns.Load(file); overran {
		m.reportTemplate(file, earlier.(error))
		return ""
	}
	in := &instrumenter{hasSecrets: m.marked}
	for _, defined := range parsed.Templates() {
		in.instrument(defined.Root)
	}
	parsed.Funcs(used.meters()).Funcs(template.FuncMap{textFunction: m.textFiller(file, content, in.texts)})
	if err := parsed.Execute(used, data); err != nil {
		// With consumers that are leaving, the node is rendered again without them.
		if _, overran := errors.AsType[limitError](err); overran && !m.hasLeavingConsumers {
			m.fleet.overruns.Store(file, err)
		}
		m.reportTemplate(file, err)
		return ""
	}
	text := used.output.String()
	if m.marked && strings.Count(text, markWord) != strings.Count(text, markOpen) {
		m.node.faults.Addf(yamldoc.Start(file), "%v", errChangedSecret)
	} else if strings.Contains(text, "<no value>") && !strings.Contains(content, "<no value>") {
		m.node.faults.Addf(yamldoc.Start(file), "node %s: %s: the template prints something that has no value; test it with `with` or `or` first", m.name, m.Module)
	}
	return text
}

// textFiller returns the function that fills one of a template's texts. It does so once, however often a loop comes by.
func (m *installer) textFiller(file, content string, texts []*parse.TextNode) func(int) string {
	filled := map[int]string{}
	return func(i int) string {
		if _, done := filled[i]; !done {
			at := yamldoc.Position{File: file, Line: 1 + strings.Count(content[:texts[i].Pos], "\n")}
			filled[i] = m.fillLines(at, string(texts[i].Text))
		}
		return filled[i]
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
	if errors.Is(err, errChangedSecret) {
		message = errChangedSecret.Error()
	}
	if limit, overran := errors.AsType[limitError](err); overran {
		message = limit.Error() // it names no node, so that it is reported once for all
	} else if _, ran := errors.AsType[template.ExecError](err); ran {
		message = fmt.Sprintf("node %s: %s: %s", m.name, m.Module, withoutAddedCalls(message))
	} else if m.private {
		message = errInPrivateFile.Error()
	}
	m.node.faults.Addf(at, "%s", message)
}
