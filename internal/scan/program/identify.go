package program

import (
	"bytes"
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/google/osv-scalibr/semantic"
)

const (
	// reach is how far from a version its pattern may look.
	reach = 192
	// maxCaptures bounds what is kept of a file that is full of versions.
	maxCaptures = 1000
)

// Identifier is written an executable's content, and keeps only what tells its version. Running the patterns
// over all of a large program would take seconds, so they are run only around what looks like a version.
type Identifier struct {
	name       string
	candidates []Program
	captured   map[*regexp.Regexp]map[string]bool
	// pending is the content that hasn't been searched, after the context that precedes it.
	pending []byte
	context int
}

// NewIdentifier starts on a file. It returns nil if no known program has a file of that name.
func NewIdentifier(name string) *Identifier {
	candidates := InFile(name)
	if len(candidates) == 0 {
		return nil
	}
	id := &Identifier{name: path.Base(name), candidates: candidates, captured: map[*regexp.Regexp]map[string]bool{}}
	for _, p := range candidates {
		for _, wanted := range []*regexp.Regexp{p.version, p.prefixOf} {
			if wanted != nil {
				id.captured[wanted] = map[string]bool{}
			}
		}
	}
	return id
}

// Write never fails.
func (id *Identifier) Write(content []byte) (int, error) {
	for part := range slices.Chunk(content, 64<<10) {
		id.pending = append(id.pending, part...)
		if end := len(id.pending) - 2*reach; end > id.context {
			id.search(end)
			id.context = min(end, reach)
			id.pending = append(id.pending[:0], id.pending[end-id.context:]...)
		}
	}
	return len(content), nil
}

// search looks around each dot before end that stands between digits.
func (id *Identifier) search(end int) {
	data := id.pending
	for at := max(id.context, 1); at < end; at++ {
		next := bytes.IndexByte(data[at:end], '.')
		if next < 0 {
			return
		}
		at += next
		if at+1 < len(data) && isDigit(data[at-1]) && isDigit(data[at+1]) {
			id.capture(data[max(at-reach, 0):min(at+2*reach, len(data))])
			at += reach // the window held the context of any version in between
		}
	}
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

func (id *Identifier) capture(window []byte) {
	for _, p := range id.candidates {
		if bytes.Contains(window, []byte(p.marker)) {
			id.captureAll(p.version, window)
			id.captureAll(p.prefixOf, window)
		}
	}
}

func (id *Identifier) captureAll(wanted *regexp.Regexp, window []byte) {
	for wanted != nil && len(id.captured[wanted]) < maxCaptures {
		match := wanted.FindSubmatchIndex(window)
		if match == nil {
			return
		}
		group := 2 + slices.IndexFunc(match[2:], func(offset int) bool { return offset >= 0 })
		id.captured[wanted][string(window[match[group]:match[group+1]])] = true
		window = window[match[group+1]:] // one NUL may end a version and start the next
	}
}

// Result returns what the file is, once all of it has been written.
func (id *Identifier) Result() (Release, bool) {
	id.search(len(id.pending))
	for _, p := range id.candidates {
		versions := slices.Collect(maps.Keys(id.captured[p.version]))
		versions = slices.DeleteFunc(versions, func(version string) bool { return !id.confirms(p, version) })
		if len(versions) > 0 {
			return p.release(slices.MaxFunc(versions, compareVersions)), true
		}
	}
	return Release{}, false
}

func (id *Identifier) confirms(p Program, version string) bool {
	for text := range id.captured[p.prefixOf] {
		if strings.HasPrefix(text, version) {
			return true
		}
	}
	if p.lineInName != nil {
		line := p.lineInName.FindStringSubmatch(id.name)
		return line == nil || InLine(version, line[1])
	}
	return p.prefixOf == nil
}

func compareVersions(a, b string) int {
	order, _ := semantic.ParseSemverVersion(a).CompareStr(b) // this order takes any text
	return cmp.Or(order, strings.Compare(a, b))
}
