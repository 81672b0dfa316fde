package yamldoc

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Limits on a file that users write.
const (
	MaxBytes = 8 << 20
	MaxDepth = 100
	MaxNodes = 1_000_000
)

var (
	errTooDeep = errors.New("the file nests deeper than the limit of 100 levels")
	errTooMany = errors.New("the file is past the limit of 1,000,000 values, counting what aliases repeat")

	conflictMarker = regexp.MustCompile(`(?m)^<<<<<<< `)
	needsQuotes    = regexp.MustCompile(`\$\{|[:,\[]\s*(>=?\s*v?\d|\*\s*($|[,\]}#]))`)
)

// Parse reads one YAML or JSON document. It returns nil if the file can't be
// read at all, and otherwise as much as it could.
func Parse(file string, data []byte, faults *Faults) *Node {
	if len(data) > MaxBytes {
		faults.Addf(Start(file), "the file is larger than the limit of 8 MiB")
		return nil
	}
	data = UTF8(data)
	if err := CheckEncoding(data); err != nil {
		faults.Addf(Start(file), "%v", err)
		return nil
	}
	if at, found := firstInvalid(file, data); found {
		faults.Addf(at, "this is not text; save the file as UTF-8")
		return nil
	}
	if marker := conflictMarker.FindIndex(data); marker != nil {
		faults.Addf(Position{file, 1 + bytes.Count(data[:marker[0]], []byte("\n")), 1}, "a merge left a conflict here; resolve it")
		return nil
	}
	documents, err := load(adaptForParser(data))
	if err != nil {
		*faults = append(*faults, syntaxFault(file, data, err))
		return nil
	}
	switch len(documents) {
	case 0:
		return &Node{At: Start(file)}
	case 1:
		return newResolver(file, faults).tree(documents[0])
	default:
		faults.Addf(Position{file, documents[1].Line, documents[1].Column},
			"a second YAML document starts here; the file must hold only one")
		return nil
	}
}

// load returns the first two documents that hold anything.
func load(data []byte) ([]*yaml.Node, error) {
	loader, err := yaml.NewLoader(bytes.NewReader(data), yaml.WithPlugin(depthLimit{}))
	if err != nil {
		return nil, err
	}
	var documents []*yaml.Node
	for len(documents) < 2 {
		var doc yaml.Node
		if err := loader.Load(&doc); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if len(doc.Content) == 1 && doc.Content[0].ShortTag() != nullTag {
			documents = append(documents, doc.Content[0])
		}
	}
	return documents, nil
}

// depthLimit stops the parser early. Aliases are never expanded by it.
type depthLimit struct{}

func (depthLimit) CheckAlias(_, _ int) error { return nil }

func (depthLimit) CheckDepth(depth int, _ *yaml.DepthContext) error {
	if depth > MaxDepth {
		return errTooDeep
	}
	return nil
}

func syntaxFault(file string, data []byte, err error) Fault {
	loadErr, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return Fault{Start(file), err.Error()}
	}
	f := Fault{Position{file, max(loadErr.Mark.Line, 1), max(loadErr.Mark.Column, 1)}, loadErr.Message}
	lines := strings.SplitN(string(data), "\n", f.Line+1)
	at := min(f.Line, len(lines)) - 1
	line := lines[at]
	previous := lines[max(at-1, 0)]
	indent := len(line) - len(strings.TrimLeft(line, " \t"))
	switch {
	case strings.HasPrefix(f.Message, "unknown anchor"): // its name may be a password
		f.Message = `this alias names no anchor; quote a value that starts with "*"`
	case strings.Contains(line[:indent], "\t") && f.Column <= indent+1:
		f.Message += "; indent with spaces, not tabs"
	case strings.HasPrefix(line, "```"):
		f.Message += "; remove the Markdown fence"
	case strings.Contains(previous+line, "\u00a0"):
		f.Message += "; there is a no-break space on this line or the one before, where YAML needs a plain one"
	case needsQuotes.MatchString(line):
		f.Message += `; a placeholder or a constraint needs quotes here, as in "${setting:x}" or ">=1.2"`
	}
	return f
}
