package build

import (
	"bytes"
	"strings"

	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/base/tail"
)

// longestLine bounds what is kept of one line of a builder's output.
const longestLine = 64 << 10

// buildOutput shows a builder's latest line while it runs, and its last lines if it fails. Neither shows a secret.
type buildOutput struct {
	redactor *strings.Replacer
	steps    progress.Steps
	last     tail.Buffer
	// line is what has come of the present one.
	line []byte
}

func newBuildOutput(secrets buildSecrets, steps progress.Steps) *buildOutput {
	return &buildOutput{redactor: secrets.redactor(), steps: steps}
}

func (o *buildOutput) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		if len(o.line) <= longestLine {
			o.line = append(o.line, piece...)
		}
		if bytes.HasSuffix(piece, []byte("\n")) {
			o.endLine()
		}
	}
	return len(p), nil
}

func (o *buildOutput) endLine() {
	line := "(a very long line)" // its end, where it was cut, could be the start of a secret
	if len(o.line) <= longestLine {
		line = o.redactor.Replace(strings.TrimRight(string(o.line), " \r\n"))
	}
	o.line = o.line[:0]
	if line != "" {
		_, _ = o.last.Write([]byte(line + "\n")) // which never fails
		o.steps.Reach(0, line)
	}
}

// finish adds the last lines to the builder's error, if it has one.
func (o *buildOutput) finish(err error) error {
	o.endLine()
	o.steps.Done()
	return o.last.Explain(err)
}
