// Package dockerfile finds the images that a Dockerfile names, and writes it again with other names for them.
// BuildKit's own parser reads it.
package dockerfile

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/oci"
)

// File is a parsed Dockerfile.
type File struct {
	name    string
	content []byte
	parsed  *parser.Result
}

// Parse reads a Dockerfile. Its name is for messages.
func Parse(name string, content []byte) (*File, error) {
	content = yamldoc.UTF8(content)
	parsed, err := parser.Parse(bytes.NewReader(content))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return &File{name: name, content: content, parsed: parsed}, nil
}

// Options are what decides which images a build reads.
type Options struct {
	// Target is a stage. The default is the last.
	Target string
	Args   map[string]string
	// Platform is what is built for, and Native what the builder runs on.
	Platform, Native oci.Platform
}

// Image is one platform of an image that a build reads.
type Image struct {
	Source   oci.Source
	Platform oci.Platform
	// IsFrontend is set for the image that `# syntax` names, which only BuildKit runs.
	IsFrontend bool
}

// Plan is one build of a file.
type Plan struct {
	file    *File
	options Options
	// uses are those of the stages that the target needs.
	uses   []use
	mounts []mount
	base   *Image
	// platforms has that of each of those stages, by its FROM.
	platforms map[*parser.Node]oci.Platform
}

// use is a place where the file names an image.
type use struct {
	Image
	// node is nil for `# syntax`, which is at line.
	node *parser.Node
	line int
	// written is the name as the file has it.
	written string
}

// mount is a part of the context, or a stage, that a RUN binds.
type mount struct {
	node *parser.Node
	// paths are those of the context that decide its content.
	paths   []string
	isStage bool
}

// stage is a FROM and the instructions after it.
type stage struct {
	name         string
	from         *parser.Node
	instructions []*parser.Node
	// paths are those of the context that it reads, itself or through other stages. They are known once it has been visited.
	paths []string
}

func (s *stage) reads(paths ...string) {
	s.paths = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.paths, paths))))
}

// Plan finds what a build with some options reads.
func (f *File) Plan(options Options) (*Plan, error) {
	plan := &Plan{file: f, options: options, platforms: map[*parser.Node]oci.Platform{}}
	p := &planner{Plan: plan, lexer: shell.NewLex(f.parsed.EscapeToken), bases: map[int]*Image{}}
	if err := p.readStages(); err != nil {
		return nil, err
	}
	target := len(p.stages) - 1
	if options.Target != "" {
		target = p.stageNamed(options.Target, len(p.stages))
	}
	switch {
	case len(p.stages) == 0:
		return nil, fmt.Errorf("%s has no FROM", f.name)
	case target < 0:
		return nil, fmt.Errorf("%s has no stage %q%s", f.name, options.Target, text.Suggest(options.Target, p.stageNames()))
	}
	if err := errors.Join(p.readSyntax(), p.visit(target)); err != nil {
		return nil, err
	}
	p.base = p.bases[target]
	return p.Plan, nil
}

// Images returns those that the build reads, each once.
func (p *Plan) Images() (images []Image) {
	for _, u := range p.uses {
		if !slices.Contains(images, u.Image) {
			images = append(images, u.Image)
		}
	}
	return images
}

// Base returns the image that the result starts from, or false for scratch.
func (p *Plan) Base() (Image, bool) {
	if p.base == nil {
		return Image{}, false
	}
	return *p.base, true
}

type planner struct {
	*Plan
	lexer *shell.Lex
	// globals are the variables that a FROM may use.
	globals variables
	stages  []stage
	// bases has an entry for each stage that has been visited. It is nil for one on scratch.
	bases map[int]*Image
}

func (p *planner) errorAt(line int, err error) error {
	return fmt.Errorf("%s:%d: %w", p.file.name, line, err)
}

func is(node *parser.Node, instruction string) bool {
	return strings.EqualFold(node.Value, instruction)
}

func wordsOf(node *parser.Node) (words []string) {
	for word := node.Next; word != nil; word = word.Next {
		words = append(words, word.Value)
	}
	return words
}

// flagsOf returns the values of each --name=VALUE.
func flagsOf(node *parser.Node, name string) (values []string) {
	for _, flag := range node.Flags {
		if value, found := strings.CutPrefix(flag, "--"+name+"="); found {
			values = append(values, value)
		}
	}
	return values
}

func (p *planner) readStages() error {
	p.globals = builtins(p.options)
	for _, node := range p.file.parsed.AST.Children {
		words := wordsOf(node)
		switch {
		case is(node, "from") && len(words) == 1:
			p.stages = append(p.stages, stage{from: node})
		case is(node, "from") && len(words) == 3 && strings.EqualFold(words[1], "as"):
			p.stages = append(p.stages, stage{name: strings.ToLower(words[2]), from: node})
		case is(node, "from"):
			return p.errorAt(node.StartLine, errors.New("FROM takes an image, and then at most AS NAME"))
		case len(p.stages) > 0:
			last := &p.stages[len(p.stages)-1]
			last.instructions = append(last.instructions, node)
		case is(node, "arg"):
			if err := p.globals.declare(p.lexer, words, p.options.Args); err != nil {
				return p.errorAt(node.StartLine, err)
			}
		}
	}
	return nil
}

func (p *planner) stageNames() (names []string) {
	for _, s := range p.stages {
		names = append(names, s.name)
	}
	return names
}

// stageNamed returns the last stage of a name among the first few, or -1.
func (p *planner) stageNamed(name string, among int) int {
	for n, s := range slices.Backward(p.stages[:among]) {
		if s.name != "" && s.name == strings.ToLower(name) {
			return n
		}
	}
	return -1
}

func (p *planner) readSyntax() error {
	name, _, at, stated := parser.DetectSyntax(p.file.content)
	if !stated {
		return nil
	}
	return p.add(use{Image: Image{Platform: p.options.Native, IsFrontend: true}, line: at[0].Start.Line, written: name}, name)
}

func (p *planner) add(u use, name string) (err error) {
	u.Source, err = oci.ParseReference(name)
	if err != nil {
		return p.errorAt(u.line, err)
	}
	p.uses = append(p.uses, u)
	return nil
}

// visit notes the images of a stage, and of those that it needs.
func (p *planner) visit(n int) error {
	if _, visited := p.bases[n]; visited {
		return nil
	}
	p.bases[n] = nil
	if err := p.visitFrom(n); err != nil {
		return err
	}
	for _, node := range p.stages[n].instructions {
		for _, read := range sourcesOf(node) {
			if err := p.visitSource(&p.stages[n], node, read); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *planner) visitFrom(n int) error {
	node := p.stages[n].from
	written := node.Next.Value
	name, _, err := p.lexer.ProcessWord(written, p.globals)
	if err != nil {
		return p.errorAt(node.StartLine, err)
	}
	if earlier := p.stageNamed(name, n); earlier >= 0 {
		err := errors.Join(p.visit(earlier), p.inheritTriggers(n, earlier))
		p.stages[n].reads(p.stages[earlier].paths...)
		p.bases[n] = p.bases[earlier]
		p.platforms[node] = p.platforms[p.stages[earlier].from]
		return err
	}
	platform, err := p.platformOf(node)
	p.platforms[node] = platform
	switch {
	case err != nil:
		return p.errorAt(node.StartLine, err)
	case name == "scratch":
		return nil
	case name == "":
		return p.errorAt(node.StartLine, fmt.Errorf("%s is empty; give it a value under args", written))
	}
	if err := p.add(use{Image: Image{Platform: platform}, node: node, line: node.StartLine, written: written}, name); err != nil {
		return err
	}
	p.bases[n] = new(p.uses[len(p.uses)-1].Image)
	return nil
}

func (p *planner) platformOf(from *parser.Node) (oci.Platform, error) {
	platform := p.options.Platform
	for _, written := range flagsOf(from, "platform") {
		name, _, err := p.lexer.ProcessWord(written, p.globals)
		if err != nil {
			return platform, err
		}
		if !strings.Contains(name, "/") { // an architecture alone
			name = "linux/" + name
		}
		if err := platform.UnmarshalText([]byte(name)); err != nil {
			return platform, err
		}
	}
	return platform, nil
}
