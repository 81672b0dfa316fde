package text

import (
	"slices"
	"strings"
	"testing"
)

func TestALongListShowsItsStart(t *testing.T) {
	numbers := []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}
	for length, want := range map[int]string{
		0:  "",
		1:  "1",
		3:  "1, 2 and 3",
		8:  "1, 2, 3, 4, 5, 6, 7 and 8",
		10: "1, 2, 3, 4, 5, 6, 7, 8 and 2 more",
	} {
		if got := Some(numbers[:length]); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestOnlyALikelyTypoGetsASuggestion(t *testing.T) {
	known := []string{"volumes", "id", "ports"}
	const all = "; expected one of: id, ports, volumes"
	for word, want := range map[string]string{
		"volmues":                `; did you mean "volumes"?`,
		"PORTS":                  `; did you mean "ports"?`,
		"xy":                     all,
		"network":                all,
		strings.Repeat("x", 999): all,
	} {
		if got := Suggest(word, known); got != want {
			t.Errorf("%.20s: got %q, want %q", word, got, want)
		}
	}
	if got := Suggest("network", slices.Repeat(known, 11)); got != "" {
		t.Errorf("many names were listed: %s", got)
	}
}
