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

// maxMessages is how many digests an object's message mentions.
const maxMessages = 3

// priority is how much a digest's condition matters to its object. Greater matters more.
type priority int

const (
	settled priority = iota
	// retiring is for a digest that has left the spec and waits for something else. It doesn't keep the
	// object from being ready.
	retiring
	inProgress
	delayed
	stalled
)

type condition struct {
	priority        priority
	reason, message string
}

func abbreviate(digest string) string { return fmt.Sprintf("%.19s", digest) }

func short(d *api.DigestStatus) string { return abbreviate(d.Digest) }

func failure(kind stage.Kind, a *api.Attempt) string {
	return fmt.Sprintf("its %s failed: %s; to try again, annotate the object with %s=%s",
		kind, a.Message, api.RetryAnnotation, a.WorkflowName)
}

func (s *step) conditionOf(d *api.DigestStatus) condition {
	for kind, a := range attemptsOf(d) {
		switch {
		case d.Retiring && kind != stage.Cleanup && !isActive(a):
		case a.Phase == api.PhaseFailed:
			return condition{stalled, "AttemptFailed", failure(kind, a)}
		case a.Phase == api.PhasePending && s.Refusal[a.WorkflowName] != "":
			return condition{delayed, "Unavailable", fmt.Sprintf("its %s can't be started: %s", kind, s.Refusal[a.WorkflowName])}
		case s.Work[a.WorkflowName].Hindrance != "":
			return condition{delayed, "Unavailable", fmt.Sprintf("its %s waits: %s", kind, s.Work[a.WorkflowName].Hindrance)}
		case a.Deferrals > 0 && a.Phase != api.PhaseSucceeded && d.Scan != api.ScanRejected:
			return condition{delayed, "Unavailable", fmt.Sprintf("its %s will be tried again: %s", kind, a.Message)}
		}
	}
	switch done := d.Served && d.Tag == s.wanted[d.Digest] && hasPhase(d.Promotion, api.PhaseSucceeded); {
	case d.Retiring:
		return s.conditionOfRetiring(d)
	case d.Cleanup != nil:
		return condition{inProgress, "Progressing", "starts afresh once its cleanup has ended"}
	case done:
		return condition{}
	case d.Unavailable != "":
		return condition{delayed, "Unavailable", "has no verdict yet: " + d.Unavailable}
	case d.Scan == api.ScanRejected:
		return condition{stalled, "Rejected", "is rejected: " + d.Verdict}
	case !hasPhase(d.Prepare, api.PhaseSucceeded):
		return condition{inProgress, "Progressing", "is being copied"}
	case d.Scan == api.ScanPending:
		return condition{inProgress, "Progressing", "is being scanned"}
	default:
		return condition{inProgress, "Progressing", "is being promoted"}
	}
}

func (s *step) conditionOfRetiring(d *api.DigestStatus) condition {
	question, _ := s.questionFor(d)
	answer, answered := s.Answers[question]
	switch {
	case isActive(d.Cleanup):
		return condition{inProgress, "Progressing", "is being cleaned up"}
	case d.Served || s.Users[d.Digest] != "" || answer.PartOf != "":
		return condition{retiring, "Retiring", s.cleanupBlocker(d)}
	case hasWork(d):
		return condition{inProgress, "Progressing", s.cleanupBlocker(d)}
	case d.Unavailable != "":
		return condition{delayed, "Unavailable", "can't be looked for in the registry: " + d.Unavailable}
	// While a question is being asked again, as after a restart, the last message stays.
	case !answered && d.WaitsForRegistry:
		return condition{retiring, "Retiring", d.Message}
	case answered && hasPhase(d.Cleanup, api.PhaseSucceeded):
		return condition{retiring, "Retiring", "awaits the registry's garbage collection"}
	default:
		return condition{inProgress, "Progressing", "is being cleaned up"}
	}
}

// summarise writes the messages, and the conditions as kstatus reads them.
func (s *step) summarise() {
	var notable []condition
	served := 0
	for d := range s.digests {
		own := s.conditionOf(d)
		d.Message = own.message
		d.WaitsForRegistry = own.priority == retiring && !d.Served && s.Users[d.Digest] == ""
		if own.priority > settled {
			notable = append(notable, condition{own.priority, own.reason, short(d) + ": " + own.message})
		}
		if d.Served && !d.Retiring {
			served++
		}
	}
	slices.SortStableFunc(notable, func(a, b condition) int { return cmp.Compare(b.priority, a.priority) })
	worst := condition{reason: "Served"}
	if len(notable) > 0 {
		worst = notable[0]
	}
	ready := worst.priority <= retiring && s.object.DeletionTimestamp == nil
	worst.message = joinMessages(notable)
	if ready {
		worst.reason = "Served"
		worst.message = strings.TrimSuffix(text.Count(served, "digest")+" served; "+worst.message, "; ")
	}
	s.status.ObservedGeneration = s.object.Generation
	s.status.Message = worst.message
	s.status.Served = fmt.Sprintf("%d/%d", served, len(s.wanted))
	// A failure is final only once the other digests have come to rest.
	progressing := slices.ContainsFunc(notable, func(n condition) bool { return n.priority == inProgress || n.priority == delayed })
	s.set(api.ConditionReady, statusOf(ready), worst)
	s.setIf(progressing || !ready && worst.priority != stalled, api.ConditionReconciling, worst)
	s.setIf(!progressing && worst.priority == stalled, api.ConditionStalled, worst)
	s.summariseRescans()
	if s.Overruled != "" && meta.FindStatusCondition(s.status.Conditions, api.ConditionPolicyOverruled) == nil {
		s.warn(api.ConditionPolicyOverruled, s.Overruled)
	}
	s.setIf(s.Overruled != "", api.ConditionPolicyOverruled, condition{reason: "LooseningNotAllowed", message: s.Overruled})
}

func (s *step) summariseRescans() {
	var refused, unjudged []condition
	for d := range s.digests {
		if d.Served && d.Scan == api.ScanRejected {
			refused = append(refused, condition{message: short(d) + " stays served, but would now be refused: " + d.Verdict})
		} else if d.Served && (d.Unavailable != "" || d.Scan == api.ScanPending) {
			unjudged = append(unjudged, condition{message: short(d) + " has no current verdict: " + cmp.Or(d.Unavailable,
				"it is being copied again")})
		}
	}
	switch {
	case len(refused) > 0:
		s.set(api.ConditionVulnerable, metav1.ConditionTrue, condition{reason: "Rejected", message: joinMessages(refused)})
	case len(unjudged) > 0:
		s.set(api.ConditionVulnerable, metav1.ConditionUnknown, condition{reason: "Unavailable", message: joinMessages(unjudged)})
	default:
		s.set(api.ConditionVulnerable, metav1.ConditionFalse, condition{
			reason:  "Accepted",
			message: "every digest that is served passes the policy",
		})
	}
}

func joinMessages(conditions []condition) string {
	var messages []string
	for _, one := range conditions[:min(len(conditions), maxMessages)] {
		messages = append(messages, one.message)
	}
	if more := len(conditions) - maxMessages; more > 0 {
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

func (s *step) set(kind string, status metav1.ConditionStatus, about condition) {
	meta.SetStatusCondition(&s.status.Conditions, metav1.Condition{
		Type:               kind,
		Status:             status,
		Reason:             about.reason,
		Message:            about.message,
		ObservedGeneration: s.object.Generation,
		LastTransitionTime: metav1.NewTime(s.Now),
	})
}

// setIf keeps a condition only while it is true, as kstatus asks of those that are abnormal.
func (s *step) setIf(holds bool, kind string, about condition) {
	if holds {
		s.set(kind, metav1.ConditionTrue, about)
	} else {
		meta.RemoveStatusCondition(&s.status.Conditions, kind)
	}
}
