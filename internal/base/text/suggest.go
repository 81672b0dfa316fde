package text

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

const (
	longestSuggested = 64
	// mostCompared keeps many mistakes among many names from taking minutes.
	mostCompared = 500
	mostListed   = 30
)

// Suggest returns the end of a message about an unknown word: the nearest known
// word, or else all of them if they are few.
func Suggest(word string, known []string) string {
	if len(known) > mostCompared {
		return ""
	}
	known = slices.Sorted(slices.Values(known))
	if nearest := Nearest(word, known); nearest != "" {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	if len(known) == 0 || len(known) > mostListed {
		return ""
	}
	return "; expected one of: " + strings.Join(known, ", ")
}

// Nearest returns the known word that word is most likely a typo of, or "".
func Nearest(word string, known []string) string {
	if len(word) > longestSuggested {
		return ""
	}
	nearest := ""
	least := max(2, len(word)/3) + 1
	for _, candidate := range known {
		distance := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(candidate))
		if distance < least && distance < len(candidate) {
			nearest = candidate
			least = distance
		}
	}
	return nearest
}
