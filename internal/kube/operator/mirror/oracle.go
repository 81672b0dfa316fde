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

// oracle puts the life cycle's questions to the gate, outside any reconcile, and keeps their answers current.
type oracle struct {
	Options
	wake func(types.NamespacedName)
	// Repeats have slots of their own, so that a rescan of everything holds up no new digest.
	first, repeats chan struct{}

	mu      sync.Mutex
	renewed chan struct{}
}

func newOracle(options Options, wake func(types.NamespacedName)) *oracle {
	return &oracle{
		Options: options, wake: wake, renewed: make(chan struct{}),
		first: make(chan struct{}, parallelQuestions), repeats: make(chan struct{}, parallelQuestions),
	}
}

// renew has every question asked again.
func (o *oracle) renew() {
	o.mu.Lock()
	defer o.mu.Unlock()
	close(o.renewed)
	o.renewed = make(chan struct{})
}

func (o *oracle) nextRenewal() <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.renewed
}

// topic is a question with all that it takes to answer it.
type topic struct {
	lifecycle.Topic
	subject stage.Subject
	policy  policy.Policy
	// lastWord is the scan right before a promotion.
	lastWord bool
	// served makes even the first answer a repeat, as after a restart.
	served bool
	others []digest.Digest
}

func topicOf(subject stage.Subject, q lifecycle.Question, object *api.MirroredImage, by policy.Policy) topic {
	active := lifecycle.Active(&object.Status)
	t := topic{Topic: q.Topic, subject: subject, policy: by, lastWord: active != nil && active.WorkflowName == q.After}
	for _, d := range object.Status.Digests {
		if d.Digest == q.Digest {
			t.served = d.Served && !t.lastWord
		} else if q.Topic == lifecycle.Remains {
			t.others = append(t.others, digest.Digest(d.Digest))
		}
	}
	return t
}

type inquiry struct {
	cancel context.CancelFunc
	answer atomic.Pointer[lifecycle.Answer]
}

type inquiries map[lifecycle.Question]*inquiry

func (all inquiries) answers() map[lifecycle.Question]lifecycle.Answer {
	answers := map[lifecycle.Question]lifecycle.Answer{}
	for question, i := range all {
		if answer := i.answer.Load(); answer != nil {
			answers[question] = *answer
		}
	}
	return answers
}

func (all inquiries) keepOnly(asked []lifecycle.Question) {
	for question, i := range all {
		if !slices.Contains(asked, question) {
			i.cancel()
			delete(all, question)
		}
	}
}

func (o *oracle) inquire(ctx context.Context, t topic) *inquiry {
	i := &inquiry{}
	ctx, i.cancel = context.WithCancel(ctx)
	go o.pursue(ctx, t, i)
	return i
}

func (o *oracle) pursue(ctx context.Context, t topic, i *inquiry) {
	for slots, outages := map[bool]chan struct{}{false: o.first, true: o.repeats}[t.served], 0; ; slots = o.repeats {
		select {
		case slots <- struct{}{}:
		case <-ctx.Done():
			return
		}
		renewal := o.nextRenewal()
		answer := o.ask(ctx, t)
		if <-slots; ctx.Err() != nil {
			return
		}
		if last := i.answer.Swap(&answer); last == nil || *last != answer {
			o.wake(types.NamespacedName{Namespace: t.subject.Namespace, Name: t.subject.Name})
		}
		var again <-chan time.Time
		if outages++; answer.Unavailable != "" {
			again = time.After(lifecycle.BackOff(outages, o.maxBackOff()))
		} else if outages = 0; t.Topic == lifecycle.Remains {
			again = time.After(o.PollInterval)
		}
		select {
		case <-again:
		case <-renewal:
		case <-ctx.Done():
			return
		}
	}
}

func (o *oracle) ask(ctx context.Context, t topic) lifecycle.Answer {
	ctx, cancel := context.WithTimeout(ctx, o.Deadline)
	defer cancel()
	area := store.Candidates
	switch {
	case t.Topic == lifecycle.Remains:
		remains, partOf, err := o.Gate.Remains(ctx, t.subject, t.others)
		if err != nil {
			return lifecycle.Answer{Unavailable: stage.Brief(err.Error())}
		}
		return lifecycle.Answer{Absent: !remains, PartOf: partOf.String()}
	case t.Topic == lifecycle.Mirrored:
		area = store.Mirror
	case t.lastWord:
		o.Gate.RecheckAdvisories()
	}
	e := o.Gate.Examine(ctx, t.subject, area, t.policy, t.lastWord || area == store.Mirror)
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
