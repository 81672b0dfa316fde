package fault

import (
	"errors"
	"fmt"
	"io"
	"testing"
)

func TestTheOutermostKindDecidesThroughAnyWrapping(t *testing.T) {
	refused := Refused.Errorf("no: %w", io.EOF)
	for want, err := range map[Kind]error{
		Failed:  WithHint(io.EOF, "try again"),
		Refused: fmt.Errorf("image: %w", WithHint(refused, "waive it")),
		Differs: Differs.Errorf("lock: %w", refused),
		Invalid: errors.Join(io.EOF, Invalid.Errorf("bad"), refused),
	} {
		if got := KindOf(err); got != want || !errors.Is(err, io.EOF) {
			t.Errorf("%v is of kind %d, want %d and its cause", err, got, want)
		}
	}
}
