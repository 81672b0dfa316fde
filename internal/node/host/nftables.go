package host

import (
	"bytes"
	"context"
	"fmt"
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
