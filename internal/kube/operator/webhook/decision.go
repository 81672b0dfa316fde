package webhook

import (
	"cmp"
	"fmt"
	"slices"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/kube"
	"github.com/outfit/outfit/internal/kube/operator/stage"
	"github.com/outfit/outfit/internal/oci"
)

// decision is the webhook's verdict on one of a pod's images.
type decision struct {
	kube.ImageUse
	// admitted is the image's reference in the mirror. If it is "", reason says why. Otherwise a reason is a
	// warning.
	admitted, reason string
}

type candidate struct {
	object *api.MirroredImage
	digest api.DigestStatus
	mirror string
}

// rank is lowest for the best.
func (c candidate) rank() int {
	switch {
	case c.digest.Served && !c.digest.Retiring:
		return 0
	case c.digest.Served:
		return 1
	default:
		return 2
	}
}

// decideImage goes by the statuses of the namespace's MirroredImages. That the mirror has an image doesn't
// mean that it is admitted.
func decideImage(use kube.ImageUse, objects []api.MirroredImage, registry string) decision {
	source, err := oci.ParseReference(use.Image)
	if err != nil {
		return decision{use, "", "it is not an image reference"}
	}
	var candidates []candidate
	for i := range objects {
		object := &objects[i]
		mirror := stage.Subject{Registry: registry, Namespace: object.Namespace, Name: object.Name}.Mirror()
		upstream, _ := stage.Repository(object.Spec.Upstream) // a malformed one matches nothing
		if source.Location != upstream && source.Location != mirror {
			continue
		}
		for _, d := range object.Status.Digests {
			// After the operator is pointed at another registry, what was served isn't there yet.
			d.Served = d.Served && object.Status.Repository == mirror
			if kube.Names(source, d) {
				candidates = append(candidates, candidate{object, d, mirror})
			}
		}
	}
	if len(candidates) == 0 {
		return decision{use, "", "no MirroredImage in this namespace lists it"}
	}
	// A reference to the mirror has one object's candidates, and so rewrites to itself.
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.object.Name, b.object.Name))
	})
	best := candidates[0]
	conflict := slices.IndexFunc(candidates, func(c candidate) bool {
		return c.rank() == best.rank() && c.digest.Digest != best.digest.Digest
	})
	switch {
	case !best.digest.Served:
		return decision{use, "", fmt.Sprintf("in the MirroredImage %s, it %s",
			best.object.Name, cmp.Or(best.digest.Message, "isn't served"))}
	case conflict >= 0:
		return decision{use, "", fmt.Sprintf("the MirroredImages %s and %s give its tag to different digests",
			best.object.Name, candidates[conflict].object.Name)}
	case best.digest.Scan == api.ScanRejected:
		return decision{
			use,
			best.mirror + "@" + best.digest.Digest,
			"stays served, but would now be refused: " + best.digest.Verdict,
		}
	default:
		return decision{use, best.mirror + "@" + best.digest.Digest, ""}
	}
}
