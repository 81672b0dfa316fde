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

// ruling is on one of a pod's images.
type ruling struct {
	kube.ImageUse
	// admitted is its digest in the mirror, or "". remark then says why, and is otherwise a warning.
	admitted, remark string
}

type candidate struct {
	object *api.MirroredImage
	digest api.DigestStatus
	mirror string
}

// rank is lowest for the best.
func (c candidate) rank() int {
	return slices.Index([]bool{c.digest.Served && !c.digest.Retiring, c.digest.Served, true}, true)
}

// ruleOn goes by the statuses of a namespace's objects, since being in the mirror is no evidence.
func ruleOn(use kube.ImageUse, objects []api.MirroredImage, registry string) ruling {
	source, err := oci.ParseReference(use.Image)
	if err != nil {
		return ruling{use, "", "it is not an image reference"}
	}
	var candidates []candidate
	for i := range objects {
		object := &objects[i]
		mirror := stage.Subject{Registry: registry, Namespace: object.Namespace, Name: object.Name}.Mirror()
		if upstream, _ := stage.Repository(object.Spec.Upstream); source.Location != upstream && source.Location != mirror { // a malformed one matches nothing
			continue
		}
		for _, d := range object.Status.Digests {
			// After the operator is pointed at another registry, what was served isn't there yet.
			if d.Served = d.Served && object.Status.Repository == mirror; kube.Names(source, d) {
				candidates = append(candidates, candidate{object, d, mirror})
			}
		}
	}
	if len(candidates) == 0 {
		return ruling{use, "", "no MirroredImage in this namespace lists it"}
	}
	// A reference to the mirror has one object's candidates, and so rewrites to itself.
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.object.Name, b.object.Name))
	})
	best := candidates[0]
	rival := slices.IndexFunc(candidates, func(c candidate) bool { return c.rank() == best.rank() && c.digest.Digest != best.digest.Digest })
	switch {
	case !best.digest.Served:
		return ruling{use, "", fmt.Sprintf("in the MirroredImage %s, it %s", best.object.Name, cmp.Or(best.digest.Message, "isn't served"))}
	case rival >= 0:
		return ruling{use, "", fmt.Sprintf("the MirroredImages %s and %s give its tag to different digests", best.object.Name, candidates[rival].object.Name)}
	case best.digest.Scan == api.ScanRejected:
		return ruling{use, best.mirror + "@" + best.digest.Digest, "stays served, but would now be refused: " + best.digest.Verdict}
	default:
		return ruling{use, best.mirror + "@" + best.digest.Digest, ""}
	}
}
