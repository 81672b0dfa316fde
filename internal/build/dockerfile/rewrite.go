package dockerfile

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/opencontainers/go-digest"
)

// Rewrite returns the file with the images under other names. One that names lacks stays as it is.
// Each line keeps its number, so that the builder's messages fit the user's file.
//
// If stamp isn't nil, each RUN that binds a path of the context or a stage gets an ARG before it, which changes with what is bound.
// That is for a builder whose cache takes no notice of what is bound. Some versions take none of a RUN's heredoc, so that gets one too.
func (p *Plan) Rewrite(names map[Image]string, stamp func(path string) string) ([]byte, error) {
	lines := strings.SplitAfter(string(p.file.content), "\n")
	bases := map[*parser.Node]string{}
	for _, u := range p.uses {
		switch name, renamed := names[u.Image]; {
		case !renamed:
		case !u.IsFrontend && is(u.node, "from"):
			bases[u.node] = name
		case !u.rename(lines, name):
			return nil, p.unpinnable(u)
		}
	}
	p.rewriteFroms(lines, bases)
	renamed := strings.Join(lines, "")
	if err := p.checkRenamed(renamed, names); err != nil {
		return nil, err
	}
	if stamp == nil {
		return []byte(renamed), nil
	}
	precede := func(node *parser.Node, arg string) {
		lines[node.StartLine-1] = "ARG " + arg + "\n" + lines[node.StartLine-1]
	}
	for n, m := range p.mounts {
		precede(m.node, fmt.Sprintf("OUTFIT_MOUNT_%d=%s", n, p.stampOf(m, renamed, stamp)))
	}
	for _, node := range p.file.parsed.AST.Children {
		if is(node, "run") && len(node.Heredocs) > 0 {
			precede(node, "OUTFIT_HEREDOC="+digest.FromString(fmt.Sprint(node.Heredocs)).Encoded())
		}
	}
	return []byte(strings.Join(lines, "")), nil
}

// stampOf covers, for a stage, all that it could be made from. text is the file with its images' pins.
func (p *Plan) stampOf(m mount, text string, stamp func(path string) string) string {
	if !m.isStage {
		return stamp(m.paths[0])
	}
	covered := fmt.Appendf(nil, "%q %q %s", text, p.options.Args, p.options.Platform)
	for _, path := range m.paths {
		covered = fmt.Appendf(covered, " %s", stamp(path))
	}
	return digest.FromBytes(covered).Encoded()
}

// rewriteFroms gives every FROM its platform if any has one, since Buildah would carry that over to the later stages.
func (p *Plan) rewriteFroms(lines []string, bases map[*parser.Node]string) {
	statesPlatforms := false
	for node := range p.platforms {
		statesPlatforms = statesPlatforms || len(flagsOf(node, "platform")) > 0
	}
	for node, platform := range p.platforms {
		words := wordsOf(node)
		words[0] = cmp.Or(bases[node], words[0])
		if statesPlatforms {
			words = slices.Insert(words, 0, "--platform="+platform.String())
		}
		lines[node.StartLine-1] = "FROM " + strings.Join(words, " ") + "\n"
		for n := node.StartLine; n < node.EndLine; n++ {
			lines[n] = "\n"
		}
	}
}

func (p *Plan) unpinnable(u use) error {
	return fmt.Errorf("%s:%d: %s can't be pinned as it is written; put it on one line, without quotes", p.file.name, u.line, u.written)
}

// checkRenamed reads the new text as the builder will, since a name that was missed would be pulled at its tag.
func (p *Plan) checkRenamed(text string, names map[Image]string) error {
	file, err := Parse(p.file.name, []byte(text))
	if err != nil {
		return err
	}
	again, err := file.Plan(p.options)
	if err != nil {
		return err
	}
	for n, u := range p.uses {
		if name, renamed := names[u.Image]; renamed && (n >= len(again.uses) || again.uses[n].written != name) {
			return p.unpinnable(u)
		}
	}
	return nil
}

// rename is for a name in `# syntax` or in a flag. It reports whether it found it.
func (u use) rename(lines []string, name string) bool {
	if u.IsFrontend {
		return replaceFirst(lines[u.line-1:u.line], `(syntax"?\s*[=:]\s*"?)`, u.written, name)
	}
	return replaceFirst(lines[u.line-1:u.node.EndLine], `^([^#]*?[-=,"'](?i:from)=["']?)`, u.written, name)
}

// replaceFirst replaces the first whole name that follows the one group of before.
func replaceFirst(lines []string, before, old, name string) bool {
	pattern := regexp.MustCompile(before + regexp.QuoteMeta(old) + `(?:[\s,"']|$)`)
	for n, line := range lines {
		if found := pattern.FindStringSubmatchIndex(line); found != nil {
			start := found[3]
			lines[n] = line[:start] + name + line[start+len(old):]
			return true
		}
	}
	return false
}
