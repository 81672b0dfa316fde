package dockerfile

import (
	"fmt"
	"regexp"
	"strings"
)

// Rewrite returns the file with the images under other names. One that names lacks stays as it is.
// Each line keeps its number, so that the builder's messages fit the user's file.
//
// If stamp isn't nil, each RUN that binds a path of the context gets an ARG before it, with that path's stamp.
// That is for a builder whose cache takes no notice of what is bound.
func (p *Plan) Rewrite(names map[Image]string, stamp func(path string) string) ([]byte, error) {
	lines := strings.SplitAfter(string(p.file.content), "\n")
	for _, u := range p.uses {
		name, renamed := names[u.Image]
		if renamed && !u.rename(lines, name) {
			return nil, p.unpinnable(u)
		}
	}
	if err := p.checkRenamed(strings.Join(lines, ""), names); err != nil {
		return nil, err
	}
	for n, m := range p.mounts {
		if stamp != nil {
			first := &lines[m.node.StartLine-1]
			*first = fmt.Sprintf("ARG OUTFIT_MOUNT_%d=%s\n%s", n, stamp(m.path), *first)
		}
	}
	return []byte(strings.Join(lines, "")), nil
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

// rename reports whether it found the name.
func (u use) rename(lines []string, name string) bool {
	switch {
	case u.IsFrontend:
		return replaceFirst(lines[u.line-1:u.line], `(syntax"?\s*[=:]\s*"?)`, u.written, name)
	case is(u.node, "from"):
		words := append([]string{"FROM", "--platform=" + u.Platform.String(), name}, wordsOf(u.node)[1:]...)
		if len(flagsOf(u.node, "platform")) == 0 {
			words = append(words[:1], words[2:]...)
		}
		lines[u.line-1] = strings.Join(words, " ") + "\n"
		for n := u.line; n < u.node.EndLine; n++ {
			lines[n] = "\n"
		}
		return true
	default:
		return replaceFirst(lines[u.line-1:u.node.EndLine], `^([^#]*?[-=,"'](?i:from)=["']?)`, u.written, name)
	}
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
