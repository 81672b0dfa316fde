package mirror

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/opencontainers/go-digest"
	"k8s.io/apimachinery/pkg/types"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/kube/operator/lifecycle"
	"github.com/outfit/outfit/internal/kube/operator/stage"
	"github.com/outfit/outfit/internal/oci/store"
)

const parallelQuestions = 8

// scanQueue puts the life cycle's questions to the gate, outside any reconcile, and keeps their answers current.
type scanQueue struct {
	Options
	wake func(types.NamespacedName)
	// Repeats have slots of their own, so that a rescan of everything holds up no new digest.
	first, repeats chan struct{}

	mu      sync.Mutex
	renewed chan struct{}
}

func newScanQueue(options Options, wake func(types.NamespacedName)) *scanQueue {
	return &scanQueue{
		Options: options,
		wake:    wake,
		renewed: make(chan struct{}),
		first:   make(chan struct{}, parallelQuestions),
		repeats: make(chan struct{}, parallelQuestions),
	}
}

// renew has every question asked again.
func (q *scanQueue) renew() {
	q.mu.Lock()
	defer q.mu.Unlock()
	close(q.renewed)
	q.renewed = make(chan struct{})
}

func (q *scanQueue) nextRenewal() <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.renewed
}

// topic is a question with all that it takes to answer it.
type topic struct {
	lifecycle.Topic
	subject stage.Subject
	policy  policy.Policy
	// beforePromotion marks the scan that decides a promotion, which goes by the newest advisories.
	beforePromotion bool
	// served makes even the first answer a repeat, as after a restart.
	served bool
	others []digest.Digest
}

func topicOf(subject stage.Subject, q lifecycle.Question, object *api.MirroredImage, by policy.Policy) topic {
	active := lifecycle.Active(&object.Status)
	t := topic{Topic: q.Topic, subject: subject, policy: by, beforePromotion: active != nil && active.WorkflowName == q.After}
	for _, d := range object.Status.Digests {
		if d.Digest == q.Digest {
			t.served = d.Served && !t.beforePromotion
		} else if q.Topic == lifecycle.Remains {
			t.others = append(t.others, digest.Digest(d.Digest))
		}
	}
	return t
}

type watch struct {
	cancel context.CancelFunc
	answer atomic.Pointer[lifecycle.Answer]
}

type watches map[lifecycle.Question]*watch

func (all watches) answers() map[lifecycle.Question]lifecycle.Answer {
	answers := map[lifecycle.Question]lifecycle.Answer{}
	for question, w := range all {
		if answer := w.answer.Load(); answer != nil {
			answers[question] = *answer
		}
	}
	return answers
}

func (all watches) keepOnly(asked []lifecycle.Question) {
	for question, w := range all {
		if !slices.Contains(asked, question) {
			w.cancel()
			delete(all, question)
		}
	}
}

func (q *scanQueue) watch(ctx context.Context, t topic) *watch {
	w := &watch{}
	ctx, w.cancel = context.WithCancel(ctx)
	go q.poll(ctx, t, w)
	return w
}

// poll asks a question until ctx ends, and wakes its object whenever the answer changes.
func (q *scanQueue) poll(ctx context.Context, t topic, w *watch) {
	slots := q.first
	if t.served {
		slots = q.repeats
	}
	outages := 0
	for {
		select {
		case slots <- struct{}{}:
		case <-ctx.Done():
			return
		}
		renewal := q.nextRenewal()
		answer := q.ask(ctx, t)
		<-slots
		if ctx.Err() != nil {
			return
		}
		last := w.answer.Swap(&answer)
		if last == nil || *last != answer {
			q.wake(types.NamespacedName{Namespace: t.subject.Namespace, Name: t.subject.Name})
		}
		if answer.Unavailable == "" {
			outages = 0
		} else {
			outages++
		}
		select {
		case <-q.retryTimer(t, outages):
		case <-renewal:
		case <-ctx.Done():
			return
		}
		slots = q.repeats
	}
}

// retryTimer is nil for an answer that stands until the next renewal.
func (q *scanQueue) retryTimer(t topic, outages int) <-chan time.Time {
	switch {
	case outages > 0:
		return time.After(lifecycle.BackOff(outages, q.maxBackOff()))
	case t.Topic == lifecycle.Remains:
		return time.After(q.PollInterval)
	default:
		return nil
	}
}

func (q *scanQueue) ask(ctx context.Context, t topic) lifecycle.Answer {
	ctx, cancel := context.WithTimeout(ctx, q.Deadline)
	defer cancel()
	area := store.Candidates
	switch {
	case t.Topic == lifecycle.Remains:
		remains, partOf, err := q.Gate.Remains(ctx, t.subject, t.others)
		if err != nil {
			return lifecycle.Answer{Unavailable: stage.Brief(err.Error())}
		}
		return lifecycle.Answer{Absent: !remains, PartOf: partOf.String()}
	case t.Topic == lifecycle.Mirrored:
		area = store.Mirror
	case t.beforePromotion:
		q.Gate.RecheckAdvisories()
	}
	e := q.Gate.Examine(ctx, t.subject, area, t.policy, t.beforePromotion || area == store.Mirror)
	switch {
	case e.Absent:
		return lifecycle.Answer{Absent: true}
	case !e.Judged():
		return lifecycle.Answer{Unavailable: stage.Brief(e.Reason)}
	case e.Verdict == policy.Unassessed:
		e.Reason = "unassessed: " + e.Reason
	}
	e.Reason = strings.Join(slices.Concat([]string{e.Reason}, e.Warnings, notApplicable(e.Findings)), "; ")
	return lifecycle.Answer{Untagged: e.Untagged, Accepted: e.Accepted(), Verdict: stage.Brief(e.Reason), Findings: count(e.Findings)}
}

// notApplicable says why each such finding doesn't apply. It comes last in a message, which may be cut short.
func notApplicable(findings []policy.Finding) []string {
	var remarks []string
	for _, f := range findings {
		if f.NotAffected != "" {
			remarks = append(remarks, fmt.Sprintf("%s in %s doesn't apply: %s", f.ID, f.Package, f.NotAffected))
		}
	}
	return slices.Compact(remarks)
}

func count(findings []policy.Finding) (counts api.Findings) {
	bySeverity := map[policy.Severity]*int{
		policy.Critical: &counts.Critical,
		policy.High:     &counts.High,
		policy.Medium:   &counts.Medium,
		policy.Low:      &counts.Low,
		policy.Unrated:  &counts.Unrated,
	}
	for _, f := range findings {
		if f.NotAffected != "" {
			counts.NotAffected++
			continue
		}
		*bySeverity[f.Severity]++
		if f.Blocking {
			counts.Blocking++
		} else if f.Waived {
			counts.Waived++
		}
	}
	return counts
}
