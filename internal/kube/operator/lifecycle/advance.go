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
	// A cleanup that hasn't started may follow an earlier one that removed part of the image.
	if d.Cleanup != nil {
		reset(d)
		d.Tag = s.wanted[d.Digest]
	}
	if question, asks := s.questionFor(d); asks {
		if answer, answered := s.Answers[question]; answered {
			s.applyScanResult(d, question, answer)
		}
	}
	switch {
	case d.Prepare == nil:
		s.record(d, stage.Prepare, "")
	case !hasPhase(d.Prepare, api.PhaseSucceeded) || d.Scan != api.ScanAccepted:
	case d.Promotion == nil, hasPhase(d.Promotion, api.PhaseSucceeded) && d.Promotion.Tag != s.wanted[d.Digest]:
		s.record(d, stage.Promotion, "")
	}
}

func reset(d *api.DigestStatus) {
	*d = api.DigestStatus{Digest: d.Digest, Tag: d.Tag, Scan: api.ScanPending, Since: d.Since, Retiring: d.Retiring}
}

// questionFor returns the question that the digest's next step depends on, and reports whether there is one.
func (s *step) questionFor(d *api.DigestStatus) (Question, bool) {
	q := Question{Digest: d.Digest, Generation: s.object.Generation}
	_, promoting := s.Work[nameOf(d.Promotion)]
	switch {
	case hasPhase(d.Promotion, api.PhasePending) && !promoting && !d.Retiring:
		q.Topic = Candidate
		q.After = d.Promotion.WorkflowName
	case hasWork(d):
		return q, false
	case d.Retiring && !d.Served:
		q.Topic = Remains
		q.Generation = 0
		q.After = fmt.Sprint(nameOf(d.Cleanup), hasPhase(d.Cleanup, api.PhaseSucceeded), len(s.status.Digests))
		return q, d.Cleanup != nil && s.Users[d.Digest] == ""
	case hasPhase(d.Promotion, api.PhaseSucceeded) && !d.Retiring:
		q.Topic = Mirrored
		q.Tag = d.Promotion.Tag
		q.After = d.Promotion.WorkflowName + s.competingPromotions(d)
	case hasPhase(d.Prepare, api.PhaseSucceeded) && !d.Retiring:
		q.Topic = Candidate
		q.After = d.Prepare.WorkflowName + nameOf(d.Promotion)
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

// competingPromotions changes whenever another digest's promotion may have taken d's tag.
func (s *step) competingPromotions(d *api.DigestStatus) (attempts string) {
	for other := range s.digests {
		if a := other.Promotion; other != d && a != nil && a.Tag != "" && a.Tag == d.Promotion.Tag {
			attempts += fmt.Sprint(" ", a.WorkflowName, a.Phase)
		}
	}
	return attempts
}

func (s *step) applyScanResult(d *api.DigestStatus, q Question, answer Answer) {
	d.Unavailable = answer.Unavailable
	if answer.Unavailable == "" && answer.Absent {
		s.applyAbsence(d, q)
		return
	} else if answer.Unavailable == "" {
		s.applyVerdict(d, answer)
	}
	accepted := answer.Unavailable == "" && answer.Accepted
	switch {
	case hasPhase(d.Promotion, api.PhasePending) && accepted:
		s.scanned[d.Promotion.WorkflowName] = true
	case hasPhase(d.Promotion, api.PhasePending) && answer.Unavailable == "":
		d.Promotion = nil
	case hasPhase(d.Promotion, api.PhasePending):
		// A new attempt lets others go first, and its new name makes the question a new one.
		s.record(d, stage.Promotion, d.Promotion.RetryOf)
	case q.Topic == Mirrored && hasPhase(d.Promotion, api.PhaseSucceeded) && !d.Retiring && answer.Unavailable == "":
		s.confirm(d, answer)
	}
}

func (s *step) applyVerdict(d *api.DigestStatus, answer Answer) {
	before := d.Scan
	d.Scan = api.ScanRejected
	d.Verdict = answer.Verdict
	d.Findings = &answer.Findings
	if answer.Accepted {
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

// applyAbsence handles a digest that isn't in the registry. If the work never put it there, a retry would
// fail too. If it was lost later, it is copied again.
func (s *step) applyAbsence(d *api.DigestStatus, q Question) {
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
		d.Served = false
		d.Promotion = nil
	}
}

// confirm serves a digest that is whole in the mirror, and still accepted.
func (s *step) confirm(d *api.DigestStatus, answer Answer) {
	switch {
	case d.Promotion.Tag != s.wanted[d.Digest] || !answer.Accepted:
	case answer.Untagged:
		s.postpone(d, stage.Promotion, fmt.Sprintf("in the mirror, the tag %s doesn't name the digest", d.Promotion.Tag))
	case !d.Served || d.Tag != d.Promotion.Tag:
		d.Served = true
		d.Tag = d.Promotion.Tag
		for other := range s.digests {
			if other != d && other.Served && other.Tag == d.Tag {
				other.Tag = ""
			}
		}
		s.note("Promoted", fmt.Sprintf("%s is served from %s", short(d), s.Repository))
	}
}
