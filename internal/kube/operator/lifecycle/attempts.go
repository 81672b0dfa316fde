package lifecycle

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"iter"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/kube/operator/stage"
)

// BackOff returns the wait after some outages in a row.
func BackOff(outages int, most time.Duration) time.Duration {
	return min(time.Second<<min(max(outages-1, 0), 20), most)
}

func slot(d *api.DigestStatus, kind stage.Kind) **api.Attempt {
	return map[stage.Kind]**api.Attempt{stage.Prepare: &d.Prepare, stage.Promotion: &d.Promotion, stage.Cleanup: &d.Cleanup}[kind]
}

func attemptsOf(d *api.DigestStatus) iter.Seq2[stage.Kind, *api.Attempt] {
	return func(yield func(stage.Kind, *api.Attempt) bool) {
		for _, kind := range stage.Kinds() {
			if a := *slot(d, kind); a != nil && !yield(kind, a) {
				return
			}
		}
	}
}

// Active returns the attempt whose work may exist and hasn't been seen to end, or nil.
func Active(status *api.MirroredImageStatus) *api.Attempt {
	for i := range status.Digests {
		for _, a := range attemptsOf(&status.Digests[i]) {
			if isActive(a) {
				return a
			}
		}
	}
	return nil
}

func hasPhase(a *api.Attempt, phase api.Phase) bool { return a != nil && a.Phase == phase }

func isActive(a *api.Attempt) bool {
	return hasPhase(a, api.PhasePending) || hasPhase(a, api.PhaseRunning)
}

func hasWork(d *api.DigestStatus) bool {
	return isActive(d.Prepare) || isActive(d.Promotion) || isActive(d.Cleanup)
}

// running counts work that the status doesn't know of too, as after a restore from a backup.
func (s *step) running() bool {
	for _, work := range s.Work {
		if work.Outcome == nil && !work.Foreign {
			return true
		}
	}
	return false
}

func (s *step) busy() bool { return s.running() || Active(s.status) != nil }

// record creates a new attempt, which replaces the stage's last one.
func (s *step) record(d *api.DigestStatus, kind stage.Kind, retryOf string) *api.Attempt {
	s.status.Attempts++
	sum := sha256.Sum256(fmt.Appendln(nil, s.object.UID, d.Digest, kind, retryOf, s.status.Attempts))
	a := &api.Attempt{
		WorkflowName: fmt.Sprintf("%s-%s-%x", stage.NamePart(s.object.Name), kind, sum[:6]),
		Phase:        api.PhaseWaiting,
		RetryOf:      retryOf,
		Generation:   s.object.Generation,
	}
	*slot(d, kind) = a
	return a
}

func (s *step) observeWork(d *api.DigestStatus) {
	for kind, a := range attemptsOf(d) {
		work, exists := s.Work[a.WorkflowName]
		switch {
		case !isActive(a):
		case !exists && a.Phase == api.PhaseRunning:
			s.postpone(d, kind, "its work went missing")
		case !exists:
		case work.Foreign:
			s.fail(d, kind, "work of that name has another owner")
		case work.Outcome == nil:
			a.Phase = api.PhaseRunning
		case work.Outcome.Result == stage.Succeeded:
			a.Phase = api.PhaseSucceeded
			a.Message = ""
		case work.Outcome.Result == stage.Unavailable:
			s.postpone(d, kind, work.Outcome.Message)
		default:
			s.fail(d, kind, work.Outcome.Message)
		}
	}
}

func (s *step) fail(d *api.DigestStatus, kind stage.Kind, cause string) {
	a := *slot(d, kind)
	a.Phase = api.PhaseFailed
	a.Message = cause
	s.warn("AttemptFailed", short(d)+": "+failure(kind, a))
}

// postpone replaces an attempt that met an outage with a new one, so that no attempt runs twice.
func (s *step) postpone(d *api.DigestStatus, kind stage.Kind, cause string) {
	last := *slot(d, kind)
	a := s.record(d, kind, last.WorkflowName)
	a.Message = cause
	a.Deferrals = last.Deferrals + 1
	// The API keeps whole seconds.
	a.NotBefore = &metav1.Time{Time: s.Now.Add(BackOff(a.Deferrals, s.MaxBackOff) + time.Second - 1).Truncate(time.Second)}
	if last.Deferrals == 0 {
		s.warn("Unavailable", fmt.Sprintf("%s: its %s will be tried again: %s", short(d), kind, cause))
	}
}

// retry acts on the annotation once, when no attempt is under way.
func (s *step) retry() {
	name := s.object.Annotations[api.RetryAnnotation]
	if name == "" || name == s.status.LastHandledRetry {
		return
	}
	for d := range s.digests {
		for kind, a := range attemptsOf(d) {
			if a.WorkflowName != name {
				continue
			}
			if !s.busy() {
				s.status.LastHandledRetry = name
				s.note("Retrying", fmt.Sprintf("%s: %s succeeds %s", short(d), s.recordRetry(d, kind, name).WorkflowName, name))
			}
			return
		}
	}
	s.status.LastHandledRetry = name
	s.warn("UnknownRetry", fmt.Sprintf("%s names %.100q, which is none of the attempts in the status", api.RetryAnnotation, name))
}

func (s *step) recordRetry(d *api.DigestStatus, kind stage.Kind, name string) *api.Attempt {
	if d.Retiring {
		kind = stage.Cleanup
	} else if kind == stage.Prepare {
		forgetScan(d)
	}
	return s.record(d, kind, name)
}

func forgetScan(d *api.DigestStatus) {
	d.Scan = api.ScanPending
	d.Findings = nil
	d.Verdict = ""
	d.Unavailable = ""
	d.Promotion = nil
}

// schedule starts at most one attempt, so that an object's work never overlaps. Attempts that met an
// outage go last, since they may well meet it again.
func (s *step) schedule() {
	var next *api.Attempt
	var tag string
	for d := range s.digests {
		for kind, a := range attemptsOf(d) {
			switch {
			case a.Phase != api.PhaseWaiting || !s.mayStart(d, kind):
			case a.NotBefore != nil && a.NotBefore.After(s.Now):
				if s.Wake.IsZero() || a.NotBefore.Time.Before(s.Wake) {
					s.Wake = a.NotBefore.Time
				}
			case next == nil || cmp.Or(cmp.Compare(a.Deferrals, next.Deferrals), rank(kind)) < 0:
				next = a
				tag = s.wanted[d.Digest]
			}
		}
	}
	if next != nil && !s.busy() {
		next.Phase = api.PhasePending
		next.NotBefore = nil
		next.Tag = tag
	}
}

// rank puts a promotion first: it is quick, and serves a digest.
func rank(kind stage.Kind) int {
	if kind == stage.Promotion {
		return -1
	}
	return 0
}

func (s *step) mayStart(d *api.DigestStatus, kind stage.Kind) bool {
	switch kind {
	case stage.Cleanup:
		return d.Retiring && s.cleanupBlocker(d) == ""
	case stage.Promotion:
		return !d.Retiring && d.Scan == api.ScanAccepted && d.Unavailable == "" && hasPhase(d.Prepare, api.PhaseSucceeded)
	default:
		return !d.Retiring
	}
}
