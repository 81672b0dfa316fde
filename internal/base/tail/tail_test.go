package tail

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestAnErrorShowsTheLastLines(t *testing.T) {
	var b Buffer
	for i := range 5000 {
		_, _ = fmt.Fprintf(&b, "line %d\r\n", i)
	}
	cause := errors.New("it failed")
	err := b.Explain(cause)
	lines := strings.Split(err.Error(), "\n  | ")
	if !errors.Is(err, cause) || len(lines) != 21 || lines[1] != "line 4980" || lines[20] != "line 4999" {
		t.Errorf("got %q", lines)
	}
	if len(b.data) > keptBytes || b.Explain(nil) != nil {
		t.Error("it kept too much, or made an error of a success")
	}
}

func TestALineWhoseStartWasCutIsNotShown(t *testing.T) {
	var b Buffer
	rest := strings.Repeat("x", keptBytes-5)
	_, _ = fmt.Fprint(&b, "password=hunter2\n"+rest)
	if got := b.String(); got != rest {
		t.Errorf("it starts with %.20q", got)
	}
}
