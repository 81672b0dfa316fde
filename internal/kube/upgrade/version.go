package upgrade

import (
	"fmt"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/version"
)

// Text returns a version as Kubernetes writes it.
func Text(v version.Version) string {
	if v.IsZero() {
		return ""
	}
	return "v" + v.String()
}

// Compare orders Kubernetes' versions. A vendor's suffix, as in v1.34.3-eks-1, doesn't make one a prerelease.
func Compare(a, b version.Version) int {
	upstream := func(v version.Version) version.Version {
		written, _, _ := strings.Cut(v.String(), "+")
		_, suffix, _ := strings.Cut(written, "-")
		if kind, _, _ := strings.Cut(suffix, "."); kind == "alpha" || kind == "beta" || kind == "rc" {
			return version.MustParse(written)
		}
		return v.Release()
	}
	return upstream(a).Compare(upstream(b))
}

// versionRule allows a newer version on the same major, at most one minor ahead.
func versionRule(from, to version.Version) (objections, steps []string) {
	switch {
	case to.Major() != from.Major():
		return []string{fmt.Sprintf("%s is on another major version than %s", Text(to), Text(from))}, nil
	case to.Compare(from) <= 0:
		return []string{fmt.Sprintf("%s isn't newer than %s", Text(to), Text(from))}, nil
	case to.Minor() <= from.Minor()+1:
		return nil, nil
	}
	const mostSteps = 30
	for minor := from.Minor() + 1; minor < to.Minor() && len(steps) < mostSteps; minor++ {
		steps = append(steps, fmt.Sprintf("v%d.%d.x", from.Major(), minor))
	}
	return []string{fmt.Sprintf("%s is more than one minor ahead of %s",
		Text(to), Text(from))}, slices.Concat(steps, []string{Text(to)})
}
