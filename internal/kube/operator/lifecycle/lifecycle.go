// Package lifecycle decides what becomes of a MirroredImage's digests: prepare, scan, promotion,
// confirmation and cleanup. It is a pure function of the object and of what was observed.
package lifecycle

import (
	"slices"
	"time"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/kube/operator/stage"
)

// Observations are what is true outside the object.
type Observations struct {
	Now time.Time
	// Work is the object's own by name, and any other under the name of one of its attempts.
	Work map[string]Work
	// Answers may lack a question that was only just asked.
	Answers map[Question]Answer
	// Users has, for a retiring digest, a pod that still runs it.
	Users map[string]string
	// Refusal says why the executor last wouldn't take an attempt, by the attempt's name.
	Refusal map[string]string
	// Overruled says what of spec.policy doesn't apply.
	Overruled  string
	Repository string
	MaxBackOff time.Duration
}

// Work is an attempt's Job, Workflow or goroutine.
type Work struct {
	// Foreign means that it has another owner.
	Foreign bool
	// Outcome is nil until it has ended.
	Outcome *stage.Outcome
	// Hindrance says why the work exists but can't begin.
	Hindrance string
}

// Topic is what a question asks.
type Topic int

// The topics.
const (
	// Candidate asks for a verdict on the digest in candidates.
	Candidate Topic = iota
	// Mirrored asks for a verdict on the digest in the mirror, and whether it has its tag there.
	Mirrored
	// Remains asks whether either repository still has the digest.
	Remains
)

// Question is for the gate. An answer holds for as long as all its fields are the same.
type Question struct {
	Topic       Topic
	Digest, Tag string
	// Generation stands for the policy, and After for the attempts that could have changed the registry.
	Generation int64
	After      string
}

// Answer is the gate's reply to a Question.
type Answer struct {
	// Unavailable says why there is no answer.
	Unavailable string
	// Absent means that the digest isn't there, and Untagged that its tag names something else.
	Absent, Untagged bool
	// PartOf is, for Remains, another image of the object that includes the digest.
	PartOf   string
	Accepted bool
	Verdict  string
	Findings api.Findings
}

// Start is an attempt whose work is to be created.
type Start struct {
	Name        string
	Stage       stage.Kind
	Digest, Tag string
}

// Event is for the object's readers.
type Event struct {
	Warning         bool
	Reason, Message string
}

// Actions are taken once the status that goes with them has been stored, and not otherwise.
type Actions struct {
	Start *Start
	// Clean is work that has ended, and that the status no longer awaits.
	Clean []string
	// Ask replaces the object's earlier questions.
	Ask    []Question
	Events []Event
	// Release means that a deleted object has nothing left, and may lose its finalizer.
	Release bool
	// Wake is when a back-off ends. Poll means that something awaited gives no notice.
	Wake time.Time
	Poll bool
}

// step is one call of Next.
type step struct {
	Observations
	Actions
	object *api.MirroredImage
	status *api.MirroredImageStatus
	// wanted has the tag of each digest of the spec. A deleted object wants none.
	wanted map[string]string
	// scanned are the promotions that have just been accepted by a scan made for them.
	scanned map[string]bool
}

// Next returns the object's status as it should now be, and what is then to be done.
func Next(object *api.MirroredImage, observed Observations) (api.MirroredImageStatus, Actions) {
	s := &step{
		Observations: observed,
		object:       object,
		status:       object.Status.DeepCopy(),
		wanted:       map[string]string{},
		scanned:      map[string]bool{},
	}
	s.adoptSpec()
	for d := range s.digests {
		s.observeWork(d)
	}
	if s.adoptRepository() {
		s.retry()
		for d := range s.digests {
			if !d.Retiring {
				s.advance(d)
			}
		}
		s.retireAll()
		s.schedule()
	}
	s.act()
	s.summarise()
	return *s.status, s.Actions
}

func (s *step) digests(yield func(*api.DigestStatus) bool) {
	for i := range s.status.Digests {
		if !yield(&s.status.Digests[i]) {
			return
		}
	}
}

// adoptSpec gives each wanted digest an entry, and marks the others as retiring.
func (s *step) adoptSpec() {
	for _, wanted := range s.object.Spec.Digests {
		if s.object.DeletionTimestamp != nil {
			break
		}
		s.wanted[wanted.Digest] = wanted.Tag
		if !slices.ContainsFunc(s.status.Digests, func(d api.DigestStatus) bool { return d.Digest == wanted.Digest }) {
			s.status.Digests = append(s.status.Digests, api.DigestStatus{
				Digest: wanted.Digest,
				Scan:   api.ScanPending,
				Since:  s.object.Generation,
			})
		}
	}
	for d := range s.digests {
		tag, wanted := s.wanted[d.Digest]
		if d.Retiring == wanted {
			d.Retiring = !wanted
			d.Since = s.object.Generation
		}
		if wanted && !d.Served {
			d.Tag = tag
		}
	}
}

// adoptRepository starts everything afresh if the operator has been given another registry. It reports
// false while work for the old one still runs.
func (s *step) adoptRepository() bool {
	if s.status.Repository != "" && s.status.Repository != s.Repository {
		for d := range s.digests {
			d.Served = false
			if !s.running() {
				reset(d)
			}
		}
		if s.running() {
			return false
		}
	}
	s.status.Repository = s.Repository
	return true
}

// act lists what follows from the status as it now stands.
func (s *step) act() {
	awaited := map[string]bool{}
	for d := range s.digests {
		for kind, a := range attemptsOf(d) {
			awaited[a.WorkflowName] = isActive(a)
			if _, exists := s.Work[a.WorkflowName]; a.Phase == api.PhasePending && !exists &&
				(kind != stage.Promotion || s.scanned[a.WorkflowName]) {
				s.Start = &Start{a.WorkflowName, kind, d.Digest, a.Tag}
			}
		}
		if question, asks := s.questionFor(d); asks {
			s.Ask = append(s.Ask, question)
		}
	}
	for name, work := range s.Work {
		if work.Outcome != nil && !work.Foreign && !awaited[name] {
			s.Clean = append(s.Clean, name)
		}
	}
	slices.Sort(s.Clean)
	s.Poll = s.Poll || s.busy() // a deadline may pass with no event
	s.Release = s.object.DeletionTimestamp != nil && len(s.status.Digests) == 0 && !s.busy()
}

func (s *step) note(reason, message string) {
	s.Events = append(s.Events, Event{false, reason, message})
}
func (s *step) warn(reason, message string) {
	s.Events = append(s.Events, Event{true, reason, message})
}
