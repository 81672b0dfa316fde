package text

import (
	"fmt"
	"strings"
)

const mostShown = 8

// Some returns "a, b and c", or of a long list its start: "a, b and 30 more".
func Some[T any](items []T) string { return list(items, " and ") }

// Either returns "a, b or c".
func Either[T any](items []T) string { return list(items, " or ") }

func list[T any](items []T, beforeLast string) string {
	var shown []string
	for _, item := range items[:min(len(items), mostShown)] {
		shown = append(shown, fmt.Sprint(item))
	}
	if len(items) > mostShown {
		shown = append(shown, fmt.Sprintf("%d more", len(items)-mostShown))
	}
	if last := len(shown) - 1; last > 0 {
		return strings.Join(shown[:last], ", ") + beforeLast + shown[last]
	}
	return strings.Join(shown, "")
}
