package gate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/gate/pin"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/oci/mirror"
	"github.com/outfit/outfit/internal/project"
)

// RequireSignatures refuses if one of the images lacks a required signature. It is for images that
// another gate will scan, and fetches none of their layers.
func (g *Gate) RequireSignatures(ctx context.Context, pins pin.Pins, images []project.Image) error {
	builder := g.Builder(pins.Pins)
	defer builder.Close()
	return errors.Join(parallel.Map(images, parallelImages, func(declared project.Image) error {
		if len(g.config.signersOf(namedAs(declared))) == 0 {
			return nil
		}
		built, err := builder.Build(ctx, declared)
		if err != nil {
			return fmt.Errorf("image %s: %w", declared.Name, err)
		}
		missing, err := builder.MissingSignature(ctx, built)
		if err != nil {
			return fmt.Errorf("image %s: its required signature can't be checked: %w", declared.Name, err)
		}
		if missing != "" {
			return fault.Refused.Errorf("image %s: %s", declared.Name, missing)
		}
		return nil
	})...)
}

// UnusedSignatures returns the required signatures that match none of the images, which must be all of the project's.
func (g *Gate) UnusedSignatures(images []project.Image) []string {
	return g.unusedSignatures(func(pattern string) bool {
		return slices.ContainsFunc(images, func(i project.Image) bool { return policy.Matches(pattern, namedAs(i).Names()...) })
	})
}

func (g *Gate) unusedSignatures(matches func(pattern string) bool) (unused []string) {
	for _, s := range g.config.Signers {
		if !matches(s.Image) {
			unused = append(unused, fmt.Sprintf("gate.signatures names %s, which matches no image, so nothing is checked against %s", s.Image, s.Key))
		}
	}
	return unused
}

// namedAs has only what a pattern goes by.
func namedAs(declared project.Image) mirror.Pinned {
	named := mirror.NewPinned(declared.Name, "")
	named.Origin = declared.Origin
	return named
}
