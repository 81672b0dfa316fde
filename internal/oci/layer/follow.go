package layer

import (
	"fmt"
	"path"
	"strings"
)

// Follow returns where a path leads once all its links are followed. It calls readLink with each
// step, as a path with no link on the way, and with the rest of the path after that.
func Follow(p string, readLink func(step, rest string) (target string, isLink bool, err error)) (string, error) {
	here := "/"
	for hops, rest := 0, p; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		step := path.Join(here, name)
		target, isLink, err := readLink(step, rest)
		switch {
		case err != nil:
			return "", err
		case !isLink:
			here = step
		case hops == MaxLinkHops:
			return "", fmt.Errorf("%s: %w", p, ErrLinkLoop)
		default:
			hops++
			rest = target + "/" + rest
			if path.IsAbs(target) {
				here = "/"
			}
		}
	}
	return here, nil
}
