package lifecycle

import (
	"fmt"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/kube/operator/stage"
)

// advance takes a wanted digest towards the mirror.
func (s *step) advance(d *api.DigestStatus) {
	if isActive(d.Cleanup) {
		return
	}
	// Even a cleanup that only waits may follow one that removed a part.
	if d.Cleanup != nil {
		startAfresh(d)
		d.Tag = s.wanted[d.Digest]
	}
	if question, asks := s.questionFor(d); asks {
		if answer, answered := s.Answers[question]; answered {
			s.hear(d, question, answer)
		}
	}
	switch {
	case d.Prepare == nil:
		s.record(d, stage.Prepare, "")
	case !is(d.Prepare, api.PhaseSucceeded) || d.Scan != api.ScanAccepted:
	case d.Promotion == nil, is(d.Promotion, api.PhaseSucceeded) && d.Promotion.Tag != s.wanted[d.Digest]:
		s.record(d, stage.Promotion, "")
	}
}

func startAfresh(d *api.DigestStatus) {
	*d = api.DigestStatus{Digest: d.Digest, Tag: d.Tag, Scan: api.ScanPending, Since: d.Since, Retiring: d.Retiring}
}

// questionFor returns what the digest needs to know, or to keep knowing.
func (s *step) questionFor(d *api.DigestStatus) (Question, bool) {
	q := Question{Digest: d.Digest, Generation: s.object.Generation}
	_, promoting := s.Work[nameOf(d.Promotion)]
	switch {
	case is(d.Promotion, api.PhasePending) && !promoting && !d.Retiring:
		q.Topic, q.After = Candidate, d.Promotion.WorkflowName
	case hasWork(d):
		return q, false
	case d.Retiring && !d.Served:
		q.Topic, q.Generation, q.After = Remains, 0, fmt.Sprint(nameOf(d.Cleanup), is(d.Cleanup, api.PhaseSucceeded), len(s.status.Digests))
		return q, d.Cleanup != nil && s.Users[d.Digest] == ""
	case is(d.Promotion, api.PhaseSucceeded) && !d.Retiring:
		q.Topic, q.Tag, q.After = Mirrored, d.Promotion.Tag, d.Promotion.WorkflowName+s.rivals(d)
	case is(d.Prepare, api.PhaseSucceeded) && !d.Retiring:
		q.Topic, q.After = Candidate, d.Prepare.WorkflowName+nameOf(d.Promotion)
	case d.Served:
		q.Topic = Mirrored
	default:
		return q, false
	}
	return q, true
}

func nameOf(a *api.Attempt) string {
	if a == nil {
		return ""
	}
	return a.WorkflowName
}

// rivals changes whenever another digest's promotion may have taken d's tag.
func (s *step) rivals(d *api.DigestStatus) (attempts string) {
	for other := range s.digests {
		if a := other.Promotion; other != d && a != nil && a.Tag != "" && a.Tag == d.Promotion.Tag {
			attempts += fmt.Sprint(" ", a.WorkflowName, a.Phase)
		}
	}
	return attempts
}

func (s *step) hear(d *api.DigestStatus, q Question, answer Answer) {
	if d.Unavailable = answer.Unavailable; answer.Unavailable == "" && answer.Absent {
		s.hearAbsence(d, q)
		return
	} else if answer.Unavailable == "" {
		s.hearVerdict(d, answer)
	}
	accepted := answer.Unavailable == "" && answer.Accepted
	switch {
	case is(d.Promotion, api.PhasePending) && accepted:
		s.scanned[d.Promotion.WorkflowName] = true
	case is(d.Promotion, api.PhasePending) && answer.Unavailable == "":
		d.Promotion = nil
	case is(d.Promotion, api.PhasePending):
		// It gives up its turn, and its name, under which this answer would come back.
		s.record(d, stage.Promotion, d.Promotion.RetryOf)
	case q.Topic == Mirrored && is(d.Promotion, api.PhaseSucceeded) && !d.Retiring && answer.Unavailable == "":
		s.confirm(d, answer)
	}
}

func (s *step) hearVerdict(d *api.DigestStatus, answer Answer) {
	before := d.Scan
	if d.Scan, d.Verdict, d.Findings = api.ScanRejected, answer.Verdict, &answer.Findings; answer.Accepted {
		d.Scan = api.ScanAccepted
	}
	switch {
	case d.Scan == before:
	case d.Scan == api.ScanRejected && d.Served:
		s.warn("Vulnerable", fmt.Sprintf("%s stays served, but would now be refused: %s", short(d), d.Verdict))
	case d.Scan == api.ScanRejected:
		s.warn("Rejected", fmt.Sprintf("%s: %s", short(d), d.Verdict))
	case before == api.ScanRejected:
		s.note("Accepted", fmt.Sprintf("%s: %s", short(d), d.Verdict))
	}
}

// hearAbsence tells work that never did its job, which would fail again, from content that was lost later.
func (s *step) hearAbsence(d *api.DigestStatus, q Question) {
	switch {
	case q.Topic == Candidate && d.Scan == api.ScanPending && !isActive(d.Promotion):
		s.fail(d, stage.Prepare, "it ended well, but the candidates lack the digest or its keep- tag")
	case q.Topic == Mirrored && !d.Served:
		s.fail(d, stage.Promotion, "it ended well, but the mirror lacks the digest or its keep- tag")
	case q.Topic == Candidate:
		forgetScan(d)
		s.record(d, stage.Prepare, d.Prepare.WorkflowName)
	default:
		s.warn("Lost", short(d)+" is no longer whole in the mirror, and goes through the gate again")
		d.Served, d.Promotion = false, nil
	}
}

// confirm serves a digest that is whole in the mirror, and still accepted.
func (s *step) confirm(d *api.DigestStatus, answer Answer) {
	switch {
	case d.Promotion.Tag != s.wanted[d.Digest] || !answer.Accepted:
	case answer.Untagged:
		s.postpone(d, stage.Promotion, fmt.Sprintf("in the mirror, the tag %s doesn't name the digest", d.Promotion.Tag))
	case !d.Served || d.Tag != d.Promotion.Tag:
		d.Served, d.Tag = true, d.Promotion.Tag
		for other := range s.digests {
			if other != d && other.Served && other.Tag == d.Tag {
				other.Tag = ""
			}
		}
		s.note("Promoted", fmt.Sprintf("%s is served from %s", short(d), s.Repository))
	}
}
