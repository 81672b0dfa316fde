package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/kube/operator/stage"
)

// mostQuoted is how many digests an object's message speaks of.
const mostQuoted = 3

// The waits that only the registry can tell of.
const (
	awaitsCollection = "awaits the registry's garbage collection"
	isPartOf         = "stays while it is part of "
)

// gravity is how much a digest's standing matters to its object. Greater matters more.
type gravity int

const (
	settled gravity = iota
	// lingering has left the spec, and waits for others. An update mustn't wait for it in turn.
	lingering
	moving
	delayed
	stuck
)

type standing struct {
	gravity         gravity
	reason, message string
}

func abbreviate(digest string) string { return fmt.Sprintf("%.19s", digest) }

func short(d *api.DigestStatus) string { return abbreviate(d.Digest) }

func failure(kind stage.Kind, a *api.Attempt) string {
	return fmt.Sprintf("its %s failed: %s; to try again, annotate the object with %s=%s", kind, a.Message, api.RetryAnnotation, a.WorkflowName)
}

func (s *step) standingOf(d *api.DigestStatus) standing {
	for kind, a := range attemptsOf(d) {
		switch {
		case d.Retiring && kind != stage.Cleanup && !isActive(a):
		case a.Phase == api.PhaseFailed:
			return standing{stuck, "AttemptFailed", failure(kind, a)}
		case a.Phase == api.PhasePending && s.Refusal[a.WorkflowName] != "":
			return standing{delayed, "Unavailable", fmt.Sprintf("its %s can't be started: %s", kind, s.Refusal[a.WorkflowName])}
		case s.Work[a.WorkflowName].Hindrance != "":
			return standing{delayed, "Unavailable", fmt.Sprintf("its %s waits: %s", kind, s.Work[a.WorkflowName].Hindrance)}
		case a.Deferrals > 0 && a.Phase != api.PhaseSucceeded && d.Scan != api.ScanRejected:
			return standing{delayed, "Unavailable", fmt.Sprintf("its %s will be tried again: %s", kind, a.Message)}
		}
	}
	switch done := d.Served && d.Tag == s.wanted[d.Digest] && is(d.Promotion, api.PhaseSucceeded); {
	case d.Retiring:
		return s.standingOfRetiring(d)
	case d.Cleanup != nil:
		return standing{moving, "Progressing", "starts afresh once its cleanup has ended"}
	case done:
		return standing{}
	case d.Unavailable != "":
		return standing{delayed, "Unavailable", "has no verdict yet: " + d.Unavailable}
	case d.Scan == api.ScanRejected:
		return standing{stuck, "Rejected", "is rejected: " + d.Verdict}
	case !is(d.Prepare, api.PhaseSucceeded):
		return standing{moving, "Progressing", "is being copied"}
	case d.Scan == api.ScanPending:
		return standing{moving, "Progressing", "is being scanned"}
	default:
		return standing{moving, "Progressing", "is being promoted"}
	}
}

func (s *step) standingOfRetiring(d *api.DigestStatus) standing {
	question, _ := s.questionFor(d)
	answer, answered := s.Answers[question]
	switch {
	case isActive(d.Cleanup):
		return standing{moving, "Progressing", "is being cleaned up"}
	case d.Served || s.Users[d.Digest] != "" || answer.PartOf != "":
		return standing{lingering, "Retiring", s.obstacle(d)}
	case hasWork(d):
		return standing{moving, "Progressing", s.obstacle(d)}
	case d.Unavailable != "":
		return standing{delayed, "Unavailable", "can't be looked for in the registry: " + d.Unavailable}
	// While a question is out again, as after a restart, what was last said stands.
	case !answered && (d.Message == awaitsCollection || strings.HasPrefix(d.Message, isPartOf)):
		return standing{lingering, "Retiring", d.Message}
	case answered && is(d.Cleanup, api.PhaseSucceeded):
		return standing{lingering, "Retiring", awaitsCollection}
	default:
		return standing{moving, "Progressing", "is being cleaned up"}
	}
}

// summarise writes the messages, and the conditions as kstatus reads them.
func (s *step) summarise() {
	var notable []standing
	served := 0
	for d := range s.digests {
		own := s.standingOf(d)
		if d.Message = own.message; own.gravity > settled {
			notable = append(notable, standing{own.gravity, own.reason, short(d) + ": " + own.message})
		}
		if d.Served && !d.Retiring {
			served++
		}
	}
	slices.SortStableFunc(notable, func(a, b standing) int { return cmp.Compare(b.gravity, a.gravity) })
	worst := standing{reason: "Served"}
	if len(notable) > 0 {
		worst = notable[0]
	}
	ready := worst.gravity <= lingering && s.object.DeletionTimestamp == nil
	if worst.message = quote(notable); ready {
		worst.reason, worst.message = "Served", strings.TrimSuffix(text.Count(served, "digest")+" served; "+worst.message, "; ")
	}
	s.status.ObservedGeneration = s.object.Generation
	s.status.Message, s.status.Served = worst.message, fmt.Sprintf("%d/%d", served, len(s.wanted))
	// A failure is final only once the other digests have come to rest.
	progressing := slices.ContainsFunc(notable, func(n standing) bool { return n.gravity == moving || n.gravity == delayed })
	s.set(api.ConditionReady, statusOf(ready), worst)
	s.setIf(progressing || !ready && worst.gravity != stuck, api.ConditionReconciling, worst)
	s.setIf(!progressing && worst.gravity == stuck, api.ConditionStalled, worst)
	s.summariseRescans()
	if s.Overruled != "" && meta.FindStatusCondition(s.status.Conditions, api.ConditionPolicyOverruled) == nil {
		s.warn(api.ConditionPolicyOverruled, s.Overruled)
	}
	s.setIf(s.Overruled != "", api.ConditionPolicyOverruled, standing{reason: "LooseningNotAllowed", message: s.Overruled})
}

func (s *step) summariseRescans() {
	var refused, unjudged []standing
	for d := range s.digests {
		if d.Served && d.Scan == api.ScanRejected {
			refused = append(refused, standing{message: short(d) + " stays served, but would now be refused: " + d.Verdict})
		} else if d.Served && (d.Unavailable != "" || d.Scan == api.ScanPending) {
			unjudged = append(unjudged, standing{message: short(d) + " has no current verdict: " + cmp.Or(d.Unavailable, "it is being copied again")})
		}
	}
	switch {
	case len(refused) > 0:
		s.set(api.ConditionVulnerable, metav1.ConditionTrue, standing{reason: "Rejected", message: quote(refused)})
	case len(unjudged) > 0:
		s.set(api.ConditionVulnerable, metav1.ConditionUnknown, standing{reason: "Unavailable", message: quote(unjudged)})
	default:
		s.set(api.ConditionVulnerable, metav1.ConditionFalse, standing{reason: "Accepted", message: "every digest that is served passes the policy"})
	}
}

func quote(standings []standing) string {
	var messages []string
	for _, one := range standings[:min(len(standings), mostQuoted)] {
		messages = append(messages, one.message)
	}
	if more := len(standings) - mostQuoted; more > 0 {
		messages = append(messages, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(messages, "; ")
}

func statusOf(holds bool) metav1.ConditionStatus {
	if holds {
		return metav1.ConditionTrue
	}
	return metav1.ConditionFalse
}

func (s *step) set(kind string, status metav1.ConditionStatus, about standing) {
	meta.SetStatusCondition(&s.status.Conditions, metav1.Condition{
		Type: kind, Status: status, Reason: about.reason, Message: about.message, ObservedGeneration: s.object.Generation, LastTransitionTime: metav1.NewTime(s.Now),
	})
}

// setIf keeps a condition only while it is true, as kstatus asks of those that are abnormal.
func (s *step) setIf(holds bool, kind string, about standing) {
	if holds {
		s.set(kind, metav1.ConditionTrue, about)
	} else {
		meta.RemoveStatusCondition(&s.status.Conditions, kind)
	}
}
