package dockerfile

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"
)

// errTrigger is for an ONBUILD that would have the builder pull an image, or reuse a stale layer.
var errTrigger = errors.New("what an ONBUILD reads with --from, or binds with --mount, can't be pinned")

// source is something that an instruction reads: a stage or an image, or else a path of the context.
type source struct {
	from    string
	path    string
	isBound bool
}

func sourcesOf(node *parser.Node) (sources []source) {
	if is(node, "copy") || is(node, "add") {
		for _, name := range flagsOf(node, "from") {
			sources = append(sources, source{from: name})
		}
		if words := wordsOf(node); len(words) > 0 && !slices.ContainsFunc(sources, source.isNamed) {
			for _, path := range words[:len(words)-1] {
				sources = append(sources, source{path: path})
			}
		}
	}
	for _, written := range flagsOf(node, "mount") {
		fields := map[string]string{"type": "bind"}
		for field := range strings.SplitSeq(written, ",") {
			key, value, _ := strings.Cut(strings.Trim(field, `"`), "=")
			fields[strings.ToLower(key)] = value
		}
		if fields["from"] != "" || fields["type"] == "bind" {
			sources = append(sources, source{from: fields["from"], path: fields["source"] + fields["src"], isBound: true})
		}
	}
	return sources
}

func (s source) isNamed() bool { return s.from != "" }

func (p *planner) visitSource(reader *stage, node *parser.Node, read source) error {
	name := read.from
	number, err := strconv.Atoi(name)
	switch isNumber := err == nil; {
	case name == "":
		p.noteRead(reader, read, mount{node: node, paths: []string{read.path}})
		return nil
	case isNumber && (number < 0 || number >= len(p.stages)):
		return p.errorAt(node.StartLine, fmt.Errorf("there is no stage %d", number))
	case isNumber:
	case p.stageNamed(name, len(p.stages)) >= 0:
		number = p.stageNamed(name, len(p.stages))
	case name == "scratch":
		return nil
	case strings.Contains(name, "$"):
		return p.errorAt(node.StartLine, fmt.Errorf("from=%s takes no variable; add `FROM %s AS NAME`, and use that stage", name, name))
	default:
		return p.add(use{Image: Image{Platform: p.options.Platform}, node: node, line: node.StartLine, written: name}, name)
	}
	err = p.visit(number)
	p.noteRead(reader, read, mount{node: node, paths: p.stages[number].paths, isStage: true})
	return err
}

func (p *planner) noteRead(reader *stage, read source, content mount) {
	reader.reads(content.paths...)
	if read.isBound {
		p.mounts = append(p.mounts, content)
	}
}

// inheritTriggers is for the ONBUILD instructions of an earlier stage, which run in one that starts from it.
func (p *planner) inheritTriggers(n, earlier int) error {
	for _, node := range p.stages[earlier].instructions {
		if !is(node, "onbuild") || node.Next == nil {
			continue
		}
		if !arePinnable(node.Next.Children) {
			return p.errorAt(node.StartLine, fmt.Errorf("%w; move the instruction to the stage that needs it", errTrigger))
		}
		p.stages[n].reads(".")
	}
	return nil
}

// CheckTriggers takes the ONBUILD instructions in an image's configuration. They run only after a FROM.
func (p *Plan) CheckTriggers(image Image, triggers []string) error {
	if !slices.ContainsFunc(p.uses, func(u use) bool { return u.Image == image && !u.IsFrontend && is(u.node, "from") }) {
		return nil
	}
	for _, trigger := range triggers {
		parsed, err := parser.Parse(strings.NewReader(trigger))
		if err == nil && !arePinnable(parsed.AST.Children) { // the builder reports one that can't be read
			return fmt.Errorf("it has ONBUILD %q, and %w", trigger, errTrigger)
		}
	}
	return nil
}

func arePinnable(triggers []*parser.Node) bool {
	return !slices.ContainsFunc(triggers, func(trigger *parser.Node) bool {
		return slices.ContainsFunc(sourcesOf(trigger), func(s source) bool { return s.isNamed() || s.isBound })
	})
}
