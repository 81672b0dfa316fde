package host

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/outfit/outfit/internal/base/tail"
)

// Nft runs nft with a script as its input, and returns what it prints.
func (h Host) Nft(ctx context.Context, script string, args ...string) ([]byte, error) {
	var output bytes.Buffer
	command := Command{Args: append([]string{"nft"}, args...), Input: strings.NewReader(script)}
	if err := h.Run(ctx, command, &output); err != nil {
		var last tail.Buffer
		_, _ = last.Write(output.Bytes()) // it can't fail
		return nil, last.Explain(fmt.Errorf("nft: %w", err))
	}
	return output.Bytes(), nil
}

// filterInclude is a pattern, since nft refuses a whole file that includes a missing one by name.
const filterInclude = `include "/etc/outfit/filter*.nft" # Added by Outfit, so that the flush above doesn't open its ports.`

var flushesRuleset = regexp.MustCompile(`(?m)^[^#\n]*\bflush\s+ruleset\b`)

// FlushesFilter reports whether loading a script would leave the machine without Outfit's table.
func FlushesFilter(script string) bool {
	flushes := flushesRuleset.FindAllStringIndex(script, -1)
	return len(flushes) > 0 && !strings.Contains(script[flushes[len(flushes)-1][1]:], filterInclude)
}

// WithFilterInclude has a script that deletes every table load Outfit's in the same transaction.
func WithFilterInclude(script string) string {
	if !FlushesFilter(script) {
		return script
	}
	script = WithoutFilterInclude(script)
	if strings.HasSuffix(script, "\n") {
		return script + filterInclude + "\n"
	}
	return script + "\n" + filterInclude
}

// WithoutFilterInclude gives back the very script that WithFilterInclude was given.
func WithoutFilterInclude(script string) string {
	return strings.TrimSuffix(strings.ReplaceAll(script, filterInclude+"\n", ""), "\n"+filterInclude)
}
