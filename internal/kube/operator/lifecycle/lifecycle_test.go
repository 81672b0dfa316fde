package lifecycle

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/kube/operator/stage"
)

var (
	someDigests = []string{"sha256:a", "sha256:b", "sha256:c"}
	someTags    = []string{"", "one", "two"}
)

// model is an API server, an executor, a registry and a scanner, each of which acts when it pleases.
type model struct {
	t          *rapid.T
	object     api.MirroredImage
	released   bool
	now        time.Time
	repository string

	work    map[string]Work
	started map[string]Start
	answers map[Question]Answer
	asked   []Question

	candidates, mirror, flawed map[string]bool
	tags, users                map[string]string
	// lastWords are the promotions that a scan of their own has accepted.
	lastWords map[string]bool
}

func newModel(t *rapid.T) *model {
	m := &model{
		t: t, repository: "mirror", now: time.Unix(1e9, 0), work: map[string]Work{}, started: map[string]Start{}, answers: map[Question]Answer{}, lastWords: map[string]bool{},
		candidates: map[string]bool{}, mirror: map[string]bool{}, flawed: map[string]bool{}, tags: map[string]string{}, users: map[string]string{},
	}
	m.object.Name = "app"
	m.object.UID = "uid"
	m.object.Generation = 1
	m.object.Annotations = map[string]string{}
	m.edit(t)
	return m
}

func (m *model) edit(t *rapid.T) {
	m.object.Generation = m.object.Generation + 1
	m.object.Spec.Digests = nil
	tags := rapid.Permutation(someTags).Draw(t, "tags")
	for i, id := range someDigests {
		if rapid.Bool().Draw(t, id) {
			m.object.Spec.Digests = append(m.object.Spec.Digests, api.Digest{Digest: id, Tag: tags[i]})
		}
	}
}

// How far a reconcile gets before the operator dies.
const (
	beforeStoring = iota
	beforeActing
	whole
)

// reconcile reports whether anything was written.
func (m *model) reconcile(gets int) bool {
	if m.released {
		return false
	}
	before := m.object.DeepCopy()
	status, actions := Next(&m.object, Observations{Now: m.now, Work: m.work, Answers: m.answers, Users: m.users, Repository: m.repository, MaxBackOff: time.Minute})
	if !equality.Semantic.DeepEqual(before, &m.object) {
		m.t.Fatal("Next changed the object")
	}
	if gets > beforeStoring {
		m.checkStatus(status)
		stored, _ := json.Marshal(status)
		m.object.Status = (api.MirroredImageStatus{})
		if json.Unmarshal(stored, &m.object.Status) != nil {
			m.t.Fatalf("%s doesn't read back", stored)
		}
	}
	if gets < whole {
		m.asked = nil
		m.answers = map[Question]Answer{}
		return true
	}
	m.act(actions)
	return !equality.Semantic.DeepEqual(before.Status, status) || actions.Start != nil || len(actions.Clean)+len(actions.Events) > 0
}

func (m *model) entry(status api.MirroredImageStatus, id string) api.DigestStatus {
	if at := slices.IndexFunc(status.Digests, func(d api.DigestStatus) bool { return d.Digest == id }); at >= 0 {
		return status.Digests[at]
	}
	return api.DigestStatus{}
}

func (m *model) checkStatus(status api.MirroredImageStatus) {
	for _, id := range someDigests {
		before := m.entry(m.object.Status, id)
		after := m.entry(status, id)
		if after.Served && status.Repository != m.object.Status.Repository {
			m.t.Fatalf("%s is served from a registry that it has never been in", id)
		} else if after.Digest == "" && (m.candidates[id] || m.mirror[id]) {
			m.t.Fatalf("%s left the status while the registry has it", id)
		} else if after.Served && !before.Served && after.Scan != api.ScanAccepted {
			m.t.Fatalf("%s is served as %s", id, after.Scan)
		}
		if retry := m.object.Annotations[api.RetryAnnotation]; status.Repository == m.object.Status.Repository && hasPhase(before.Prepare, api.PhaseFailed) && before.Cleanup == nil && after.Digest != "" && retry != before.Prepare.WorkflowName && *after.Prepare != *before.Prepare {
			m.t.Fatalf("a failed attempt became %+v unasked", after.Prepare)
		}
	}
}

func (m *model) act(actions Actions) {
	for _, name := range actions.Clean {
		if active := Active(&m.object.Status); m.work[name].Outcome == nil || nameOf(active) == name {
			m.t.Fatalf("%s is cleaned away before its end is recorded", name)
		}
		delete(m.work, name)
	}
	m.asked = actions.Ask
	m.released = actions.Release
	maps.DeleteFunc(m.answers, func(q Question, _ Answer) bool { return !slices.Contains(m.asked, q) })
	start := actions.Start
	if start == nil {
		return
	}
	switch _, again := m.started[start.Name]; {
	case again:
		m.t.Fatalf("%s runs twice", start.Name)
	case nameOf(Active(&m.object.Status)) != start.Name:
		m.t.Fatalf("%s isn't recorded", start.Name)
	case m.running() != "":
		m.t.Fatalf("%s overlaps %s", start.Name, m.running())
	case start.Stage == stage.Promotion && !m.lastWords[start.Name]:
		m.t.Fatalf("%s is promoted without a scan of its own", start.Digest)
	case start.Stage == stage.Cleanup && (m.users[start.Digest] != "" || m.entry(m.object.Status, start.Digest).Served):
		m.t.Fatalf("%s is cleaned up while it is in use", start.Digest)
	}
	m.started[start.Name] = *start
	m.work[start.Name] = Work{}
}

func (m *model) running() string {
	for name, work := range m.work {
		if work.Outcome == nil {
			return name
		}
	}
	return ""
}

// finish ends the running work. One that fails may have done its job all the same.
func (m *model) finish(result stage.Result, effective bool) {
	start, running := m.started[m.running()]
	if !running {
		return
	}
	switch id := start.Digest; {
	case !effective:
	case start.Stage == stage.Prepare:
		m.candidates[id] = true
	case start.Stage == stage.Promotion && !m.candidates[id]:
		result = stage.Failed
	case start.Stage == stage.Promotion:
		m.mirror[id] = true
		m.tags[start.Tag] = id
	default:
		m.candidates[id] = false
		m.mirror[id] = false
	}
	m.work[start.Name] = Work{Outcome: &stage.Outcome{Result: result, Message: "as it went"}}
}

func (m *model) answer(q Question) {
	a := Answer{Accepted: !m.flawed[q.Digest], Untagged: q.Tag != "" && m.tags[q.Tag] != q.Digest}
	a.Absent = map[Topic]bool{Candidate: !m.candidates[q.Digest], Mirrored: !m.mirror[q.Digest], Remains: !m.candidates[q.Digest] && !m.mirror[q.Digest]}[q.Topic]
	m.answers[q] = a
	m.lastWords[q.After] = q.Topic == Candidate && a.Accepted && !a.Absent
}

func (m *model) attempts(phases ...api.Phase) (names []string) {
	for i := range m.object.Status.Digests {
		d := &m.object.Status.Digests[i]
		for kind, a := range attemptsOf(d) {
			if len(phases) == 0 || slices.Contains(phases, a.Phase) && (!d.Retiring || kind == stage.Cleanup) {
				names = append(names, a.WorkflowName)
			}
		}
	}
	return names
}

func (m *model) troubles() map[string]func(*rapid.T) {
	some := func(t *rapid.T) string { return rapid.SampledFrom(someDigests).Draw(t, "digest") }
	return map[string]func(*rapid.T){
		"edit":  m.edit,
		"crash": func(t *rapid.T) { m.reconcile(rapid.IntRange(beforeStoring, beforeActing).Draw(t, "gets")) },
		"fail": func(t *rapid.T) {
			m.finish(rapid.SampledFrom([]stage.Result{stage.Failed, stage.Unavailable}).Draw(t, "result"), rapid.Bool().Draw(t, "effective"))
		},
		"retry": func(t *rapid.T) {
			m.object.Annotations[api.RetryAnnotation] = rapid.SampledFrom(append(m.attempts(), "nonsense")).Draw(t, "attempt")
		},
		"advise": func(t *rapid.T) { m.flawed[some(t)] = rapid.Bool().Draw(t, "flawed") },
		"lose": func(t *rapid.T) {
			rapid.SampledFrom([]map[string]bool{m.candidates, m.mirror}).Draw(t, "area")[some(t)] = false
		},
		"outage": func(t *rapid.T) {
			if len(m.asked) > 0 {
				m.answers[rapid.SampledFrom(m.asked).Draw(t, "question")] = Answer{Unavailable: "down"}
			}
		},
		"lose work": func(*rapid.T) {
			if hasPhase(Active(&m.object.Status), api.PhaseRunning) {
				delete(m.work, m.running())
			}
		},
		"move": func(t *rapid.T) {
			if rapid.IntRange(0, 9).Draw(t, "rarely") == 0 {
				m.repository = m.repository + "+"
				m.asked = nil
				m.finish(stage.Succeeded, true)
				for _, known := range []map[string]bool{m.candidates, m.mirror} {
					clear(known)
				}
				clear(m.answers)
			}
		},
		"pod": func(t *rapid.T) {
			id := some(t)
			delete(m.users, id)
			if m.entry(m.object.Status, id).Served {
				m.users[id] = "pod"
			}
		},
		"progress": func(t *rapid.T) {
			for range rapid.IntRange(1, 12).Draw(t, "steps") {
				m.progress(rapid.IntRange(0, 3).Draw(t, "who"))
			}
		},
	}
}

func (m *model) progress(who int) (wrote bool) {
	switch who {
	case 0:
		m.finish(stage.Succeeded, true)
	case 1:
		for _, q := range m.asked {
			m.answer(q)
		}
	case 2:
		m.now = m.now.Add(time.Minute)
	}
	return m.reconcile(whole)
}

// settle lets all go well, and retries what has failed, until a few rounds write nothing.
func (m *model) settle() {
	clear(m.users)
	for round, quiet := 0, 0; quiet < 8; round++ {
		quiet++
		if m.progress(round % 3) {
			quiet = 0
		}
		if failed := m.attempts(api.PhaseFailed); len(failed) > 0 && quiet > 4 {
			m.object.Annotations[api.RetryAnnotation] = failed[0]
			quiet = 0
		}
		if round > 600 {
			m.t.Fatalf("it never settles: %s", m)
		}
	}
}

func (m *model) String() string {
	text, _ := json.MarshalIndent(m.object, "", " ")
	return string(text)
}

func TestWhateverHappensNothingIsPromotedUnscannedNoAttemptRunsTwiceAndItSettles(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newModel(t)
		t.Repeat(m.troubles())
		m.settle()
		for _, wanted := range m.object.Spec.Digests {
			if d := m.entry(m.object.Status, wanted.Digest); m.flawed[d.Digest] != (d.Scan == api.ScanRejected) || !m.flawed[d.Digest] && !d.Served {
				t.Fatalf("%s hasn't got its verdict: %s", d.Digest, m)
			}
		}
		clear(m.flawed)
		m.settle()
		for _, wanted := range m.object.Spec.Digests {
			if d := m.entry(m.object.Status, wanted.Digest); !d.Served || d.Tag != wanted.Tag || !m.mirror[d.Digest] || d.Tag != "" && m.tags[d.Tag] != d.Digest {
				t.Fatalf("%s isn't served as it should be: %s", d.Digest, m)
			}
		}
		if status := m.object.Status; len(status.Digests) != len(m.object.Spec.Digests) || len(m.work) > 0 || !meta.IsStatusConditionTrue(status.Conditions, api.ConditionReady) || len(status.Conditions) != 2 {
			t.Fatalf("something is left: %s", m)
		}
		m.object.DeletionTimestamp = &metav1.Time{Time: m.now}
		m.object.Generation = m.object.Generation + 1
		m.settle()
		if !m.released {
			t.Fatalf("it keeps its finalizer: %s", m)
		}
	})
}

func TestABackOffDoublesUpToItsLimit(t *testing.T) {
	var waits []time.Duration
	for _, outages := range []int{1, 2, 3, 7, 1000} {
		waits = append(waits, BackOff(outages, time.Minute))
	}
	if got := fmt.Sprint(waits); got != "[1s 2s 4s 1m0s 1m0s]" {
		t.Error(got)
	}
}
