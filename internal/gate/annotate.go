package gate

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/gate/vex"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/mirror"
)

const mostOfStepShown = 48

// stepPrefix matches what builders put before a command in an image's history. Build arguments are part of it, and may be secret.
var stepPrefix = regexp.MustCompile(`(?s)^(RUN )?(\|\d+ .*?)?/bin/(ba)?sh (-\w+ (pipefail )?)*?-\w*c (#\(nop\) +)?`)

// annotate adds to one platform's findings what no scanner knows: which build step brought each package, and what gate.vex states.
func (g *Gate) annotate(image mirror.Image, p platform, findings []policy.Finding) []policy.Finding {
	layers := readableLayers(p.Runnable)
	for i, f := range findings {
		if n := f.Layer.Number; n >= 1 && n <= len(layers) {
			findings[i].Layer = layers[n-1]
		}
	}
	return vex.Apply(g.config.VEX, vexImage(image.Pinned, p.Runnable), findings)
}

// readableLayers describes the layers that a scanner counts, which are all but the foreign ones.
func readableLayers(r oci.Runnable) []policy.Layer {
	steps := slices.DeleteFunc(slices.Clone(r.Config.History), func(step v1.History) bool { return step.EmptyLayer })
	var layers []policy.Layer
	for i, descriptor := range r.Manifest.Layers {
		layer := policy.Layer{Number: i + 1, Digest: descriptor.Digest}
		if len(steps) == len(r.Manifest.Layers) {
			layer.CreatedBy = stepText(steps[i].CreatedBy)
		}
		if !oci.IsForeign(descriptor) {
			layers = append(layers, layer)
		}
	}
	return layers
}

// stepText returns the start of a build step, as a Dockerfile has it.
func stepText(createdBy string) string {
	step := strings.TrimSuffix(createdBy, " # buildkit")
	prefix := stepPrefix.FindString(step)
	switch {
	case strings.Contains(prefix, "#(nop)"):
		step = step[len(prefix):]
	case prefix != "":
		step = "RUN " + step[len(prefix):]
	case strings.HasPrefix(strings.TrimPrefix(step, "RUN "), "|"): // there is no telling where the arguments end
		step = "RUN"
	}
	return text.Line(step, mostOfStepShown)
}

func vexImage(image mirror.Pinned, r oci.Runnable) vex.Image {
	named := vex.Image{
		Digests:  []digest.Digest{image.Digest, r.Descriptor.Digest},
		Names:    image.Names(),
		Platform: r.Platform,
	}
	if image.Source == nil || image.Source.Transport != oci.Registry {
		return named
	}
	named.Names = append(named.Names, image.Source.Location)
	// An image that only a node still holds has today's source, whose tag may not be the one that it came from.
	if image.Reference != "" || image.Unlisted {
		named.Tag = image.Source.Tag
	}
	return named
}

// unusedVEX reports the files that ruled nothing out, unless some image couldn't be judged.
func (g *Gate) unusedVEX(results []Result) []string {
	used := map[string]bool{}
	for _, r := range results {
		if r.err != nil {
			return nil
		}
		for _, f := range r.Findings {
			used[f.VEXFile] = true
		}
	}
	var unused []string
	for _, document := range g.config.VEX {
		if !used[document.File] {
			unused = append(unused, fmt.Sprintf("gate.vex: %s rules out no finding", document.File))
		}
	}
	return unused
}
