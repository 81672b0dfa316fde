package progress

import (
	"strings"
	"testing"
)

func TestTextFromElsewhereCannotDriveTheTerminal(t *testing.T) {
	var out strings.Builder
	NewLines(&out).Note("a\x1b[2K\rb\u202e\u009b\tç\nd")
	if want := `a\x1b[2K\rb\u202e\u009b` + "\tç\nd\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}
