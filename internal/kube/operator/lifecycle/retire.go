package lifecycle

import (
	"slices"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/kube/operator/stage"
)

func (s *step) retireAll() {
	gone := map[string]bool{}
	for d := range s.digests {
		gone[d.Digest] = d.Retiring && s.retire(d)
	}
	s.status.Digests = slices.DeleteFunc(s.status.Digests, func(d api.DigestStatus) bool { return gone[d.Digest] })
}

// retire takes a digest out of service and then out of the registry, and reports whether it is gone.
func (s *step) retire(d *api.DigestStatus) bool {
	// A copy that was never started has nothing to finish.
	for _, copying := range []**api.Attempt{&d.Prepare, &d.Promotion} {
		if _, exists := s.Work[nameOf(*copying)]; hasPhase(*copying, api.PhasePending) && !exists {
			*copying = nil
		}
	}
	if hasWork(d) {
		return false
	}
	// Pods are counted only once the webhook has stopped handing it out.
	if d.Served && !s.awaitsReplacement(d) {
		d.Served = false
		d.Unavailable = ""
		s.Poll = true
		return false
	}
	if !d.Served && d.Cleanup == nil && s.Users[d.Digest] == "" {
		s.record(d, stage.Cleanup, "")
	}
	question, asks := s.questionFor(d)
	answer, answered := s.Answers[question]
	s.Poll = s.Poll || !d.Served
	switch {
	case !asks || !answered:
	case d.Served:
		s.applyScanResult(d, question, answer)
	case answer.Unavailable != "":
		d.Unavailable = answer.Unavailable
	case hasPhase(d.Cleanup, api.PhaseSucceeded) && answer.Absent:
		s.note("Removed", short(d)+" is gone from the registry")
		return true
	default:
		d.Unavailable = ""
	}
	return false
}

// awaitsReplacement reports whether the object would be left without what should take d's place.
func (s *step) awaitsReplacement(d *api.DigestStatus) bool {
	var anyServed, newcomers, newcomerServed bool
	for other := range s.digests {
		if other.Retiring {
			continue
		}
		if d.Tag != "" && s.wanted[other.Digest] == d.Tag {
			return true // until the other is confirmed, which takes the tag from d
		}
		anyServed = anyServed || other.Served
		if other.Since >= d.Since {
			newcomers = true
			newcomerServed = newcomerServed || other.Served
		}
	}
	return len(s.wanted) > 0 && (!anyServed || newcomers && !newcomerServed)
}

// cleanupBlocker says why a retiring digest's cleanup can't start, or is "".
func (s *step) cleanupBlocker(d *api.DigestStatus) string {
	question, _ := s.questionFor(d)
	answer, answered := s.Answers[question]
	switch {
	case isActive(d.Prepare) || isActive(d.Promotion):
		return "waits for its running copy"
	case d.Served:
		return "stays until its replacement is served"
	case s.Users[d.Digest] != "":
		return "is still used by the pod " + s.Users[d.Digest]
	case answer.PartOf != "":
		return "stays while it is part of " + abbreviate(answer.PartOf)
	case !answered || answer.Unavailable != "":
		return "is being looked for in the registry"
	default:
		return ""
	}
}
