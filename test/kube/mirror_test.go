//go:build e2e

package kube

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/kubetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

var absent = "sha256:" + strings.Repeat("a", 64)

func TestTheSchemaRefusesWhatCouldNeverBeMirrored(t *testing.T) {
	t.Parallel()
	s, other := sharedServer(), strings.Repeat("b", 64)
	object := func(spec string) string {
		spec = strings.NewReplacer("$A", absent, "$B", "sha256:"+other, "$a", absent[7:], "$b", other).Replace(spec)
		return "{apiVersion: outfit.dev/v1alpha1, kind: MirroredImage, metadata: {generateName: schema-, namespace: default}, spec: {" + spec + "}}"
	}
	for spec, want := range map[string]string{
		`upstream: ""`:                                                                                           "at least 1 chars",
		`upstream: "nginx:1.27"`:                                                                                 "no scheme, tag or digest",
		`upstream: "https://example.com/a"`:                                                                      "no scheme, tag or digest",
		`upstream: a, policy: {rejectAtOrAbove: severe}`:                                                         "the severity is one of",
		`upstream: a, digests: [{digest: "sha256:abc"}]`:                                                         "digests[0].digest",
		`upstream: a, digests: [{digest: "$A"}, {digest: "$A"}]`:                                                 "Duplicate value",
		`upstream: a, digests: [{digest: "$A", tag: "-x"}]`:                                                      "digests[0].tag",
		`upstream: a, digests: [{digest: "$A", tag: v}, {digest: "$B", tag: v}]`:                                 "a tag can name only one digest",
		`upstream: a, digests: [{digest: "$A", tag: keep-$b}]`:                                                   "can name only the digest with that hex",
		`upstream: a, digests: [{digest: "$A", tag: sha256-$b}]`:                                                 "can name only the digest with that hex",
		`upstream: a, digests: [{digest: "$A", tag: sha256-$b.sig}]`:                                             "cosign",
		`upstream: a, policy: {waivers: [{until: "2030-01-01", reason: x}]}`:                                     "needs an id or a package",
		`upstream: a, policy: {waivers: [{id: a, until: "2030-13-01", reason: x}]}`:                              "must be of type date",
		`upstream: "[::1]:5000/a/b_c", policy: {rejectAtOrAbove: HIGH}, digests: [{digest: "$A", tag: keep-$a}]`: "",
		`upstream: a, policy: {rejectAtOrAbove: low}, digests: [{digest: "$A"}, {digest: "$B"}]`:                 "",
	} {
		if err := s.Put(t.Context(), object(spec)); (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", spec, err, want)
		}
	}
	w := &world{T: t, Server: s, namespace: "default", upstream: registrytest.Olareg(t)}
	w.create()
	if err := w.patch(w.app(), "spec: {upstream: other}"); !strings.Contains(fmt.Sprint(err), "upstream can't be changed") {
		t.Errorf("a changed upstream gave %v", err)
	}
	if v := w.look(); v.kstatus != kstatus.InProgressStatus {
		t.Errorf("an object that no operator has seen is %s", v.kstatus)
	}
}

func TestOneDigestsFailureWaitOrRejectionHoldsUpNoOther(t *testing.T) {
	w := newWorld(t, nil)
	flawed, slow, clean := w.image("flawed"), w.image("slow"), w.image("clean")
	w.upstream.Inject(registrytest.On(slow, registrytest.Always, registrytest.Refuse(http.StatusTooManyRequests, "TOOMANYREQUESTS")))
	w.create(absent, slow, flawed+"=bad", clean+"=good")
	v := w.until(func(v view) bool { return v.of(clean).Served && v.of(flawed).Scan == api.ScanRejected })
	if v.kstatus != kstatus.InProgressStatus || v.of(absent).Prepare.Phase != api.PhaseFailed || !strings.Contains(v.of(slow).Message, "429") || *v.of(flawed).Findings != (api.Findings{High: 1, Blocking: 1}) {
		t.Errorf("it is %s: %+v", v.kstatus, v.Status)
	}
	w.upstream.Inject(nil)
	w.settles(kstatus.FailedStatus, "CVE-2030-0001 (high) in flawed 1, fixed in 2", "annotate the object with outfit.dev/retry=app-prepare-")
	w.expect("mirror", "good", clean)
	w.expect("mirror", slow, slow)
	w.expect("mirror", flawed, "")
	w.expect("candidates", flawed, flawed)
	w.event("Rejected", "CVE-2030-0001")
}

func TestAnAdvisoryThatArrivesBeforeThePromotionRejects(t *testing.T) {
	w := newWorld(t, values{"extraArgs": []string{"--poll-interval=1h"}})
	late := w.image("late")
	// The write that records the promotion follows the first scan, and precedes the second.
	w.operator.Inject(registrytest.On("^PUT .*/status", registrytest.Always, func(out http.ResponseWriter, r *http.Request, next http.Handler) {
		if bytes.Contains(bodyOf(r), []byte(`"promotion"`)) {
			w.advise("CVE-2030-0002", "late", "CRITICAL")
		}
		next.ServeHTTP(out, r)
	}))
	w.create(late)
	if d := w.settles(kstatus.FailedStatus, "CVE-2030-0002").of(late); d.Scan != api.ScanRejected || d.Promotion != nil {
		t.Errorf("got %+v", d)
	}
	if asked := w.mirror.Take().Matching("^(PUT|POST) /v2/mirror/"); len(asked) > 0 {
		t.Errorf("the mirror was written to: %v", asked)
	}
}

func TestAServedDigestIsRescannedAndStaysServed(t *testing.T) {
	w := newWorld(t, values{"allowLoosening": true})
	app := w.image("later")
	w.create(app + "=1")
	w.holds(1)
	w.advise("CVE-2030-0002", "later", "MEDIUM")
	w.until(func(v view) bool { return v.of(app).Findings.Medium == 1 && v.of(app).Scan == api.ScanAccepted })
	imagetest.Check(w.patch(w.app(), "spec: {policy: {rejectAtOrAbove: MEDIUM}}"))
	v := w.until(func(v view) bool { return strings.HasPrefix(v.condition("Vulnerable"), "True Rejected") })
	if v.kstatus != kstatus.CurrentStatus || !v.of(app).Served {
		t.Errorf("it is %s: %+v", v.kstatus, v.Status)
	}
	w.event("Vulnerable", "CVE-2030-0002")
	w.expect("mirror", "1", app)
	imagetest.Check(w.patch(w.app(), `spec: {policy: {waivers: [{id: CVE-2030-0002, until: "2999-01-01", reason: unused}]}}`))
	w.until(func(v view) bool {
		return strings.HasPrefix(v.condition("Vulnerable"), "False") && v.of(app).Findings.Waived == 1
	})
}

func TestAnObjectCannotLoosenThePolicyUnasked(t *testing.T) {
	w := newWorld(t, nil)
	flawed := w.image("flawed")
	w.create()
	imagetest.Check(w.patch(w.app(), `spec: {policy: {rejectAtOrAbove: critical, waivers: [{package: flawed, until: "2999-01-01", reason: mine}]}}`))
	w.want(flawed)
	if overruled := w.settles(kstatus.FailedStatus, "is rejected").condition("PolicyOverruled"); !strings.Contains(overruled, "rejectAtOrAbove and waivers") {
		t.Errorf("got %q", overruled)
	}
	w.expect("mirror", flawed, "")
}

func TestAFailedAttemptStaysFailedUntilItIsNamed(t *testing.T) {
	w := newWorld(t, nil)
	missing, other := w.build("amd64", "missing"), w.image("other")
	w.create(missing.Digest.String())
	failed := w.settles(kstatus.FailedStatus, "not found").Status.Digests[0].Prepare.WorkflowName
	id := w.push(missing)
	w.retry("nonsense")
	w.event("UnknownRetry", "nonsense")
	reached, release := w.hold(w.upstream, other)
	w.want(id, other)
	reached()
	w.retry(failed)
	if polls(); w.look().Status.LastHandledRetry != "nonsense" || w.look().of(id).Prepare.Phase != api.PhaseFailed {
		t.Errorf("the retry didn't wait for the running attempt: %+v", w.look().Status)
	}
	release()
	before := w.holds(2).of(id)
	if before.Prepare.RetryOf != failed {
		t.Errorf("the successor is %+v", before.Prepare)
	}

	reached, release = w.hold(w.upstream, id)
	w.retry(before.Prepare.WorkflowName)
	reached()
	if d := w.look().of(id); d.Scan != api.ScanPending || d.Promotion != nil || !d.Served {
		t.Errorf("retrying its prepare left %+v", d)
	}
	release()
	again := w.holds(2).of(id)
	if polls(); again.Promotion.WorkflowName == before.Promotion.WorkflowName || w.look().of(id).Prepare.WorkflowName != again.Prepare.WorkflowName {
		t.Errorf("the retry wasn't handled exactly once: %+v", w.look().Status)
	}
}

func TestAReplacedDigestGoesAfterItsSuccessorItsPodsAndTheCollector(t *testing.T) {
	w := newWorld(t, nil)
	old, next := w.image("old"), w.build("amd64", "next")
	w.create(old + "=1")
	w.holds(1)
	imagetest.Check(w.Put(t.Context(), pod(w.namespace, "user", "containers: [{name: a, image: '"+w.mirrored()+"@"+old+"'}]")))
	w.want(next.Digest.String() + "=1")
	failed := w.settles(kstatus.FailedStatus, "stays until its replacement is served").of(next.Digest.String()).Prepare
	w.expect("mirror", "1", old)

	id := w.push(next)
	w.retry(failed.WorkflowName)
	w.settles(kstatus.CurrentStatus, "is still used by the pod "+w.namespace+"/user")
	polls()
	w.expect("mirror", "1", id)
	w.expect("mirror", old, old)

	w.mirror.Inject(registrytest.On("^DELETE ", registrytest.Always, func(out http.ResponseWriter, _ *http.Request, _ http.Handler) { out.WriteHeader(http.StatusAccepted) }))
	imagetest.Check(w.Delete(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "user", Namespace: w.namespace}}))
	w.settles(kstatus.CurrentStatus, "awaits the registry's garbage collection")
	for _, area := range []string{"mirror", "candidates"} {
		if polls(); len(w.look().Status.Digests) != 2 {
			t.Fatalf("it left the status while %s had it", area)
		}
		repository := w.mirror.Repository(area + "/" + w.namespace + "/app")
		imagetest.Check(repository.Delete(t.Context(), imagetest.Must(repository.Resolve(t.Context(), old))))
	}
	w.holds(1)
}

func TestADigestWaitsForItsCopyAndOnePutBackStartsAfresh(t *testing.T) {
	w := newWorld(t, nil)
	app := w.image("app")
	reached, release := w.hold(w.upstream, "/blobs/")
	w.create(app)
	reached()
	w.want()
	w.settles(kstatus.InProgressStatus, "waits for its running copy")
	first := w.look().of(app).Prepare.WorkflowName
	deleting, finish := w.hold(w.mirror, "^DELETE ")
	release()
	deleting()
	w.want(app)
	w.settles(kstatus.InProgressStatus, "starts afresh once its cleanup has ended")
	finish()
	if d := w.holds(1).of(app); d.Prepare.WorkflowName == first || d.Cleanup != nil {
		t.Errorf("got %+v", d)
	}
	w.expect("mirror", app, app)
}

func TestRetryingACopyOfARetiringDigestCleansItUpAfresh(t *testing.T) {
	w := newWorld(t, nil)
	app := w.image("app")
	w.create(app)
	promotion := w.holds(1).of(app).Promotion.WorkflowName
	w.mirror.Inject(registrytest.On("^DELETE ", registrytest.Always, registrytest.Refuse(http.StatusMethodNotAllowed, "UNSUPPORTED")))
	w.want()
	w.settles(kstatus.FailedStatus, "the registry refuses deletion")
	deleting, finish := w.hold(w.mirror, "^DELETE ")
	w.retry(promotion)
	if deleting(); w.look().of(app).Cleanup.RetryOf != promotion {
		t.Errorf("got %+v", w.look().of(app).Cleanup)
	}
	finish()
	w.holds(0)
}

func TestWhatDigestsShareSurvivesACleanup(t *testing.T) {
	w := newWorld(t, nil)
	shared := w.build("amd64", "shared")
	first, second, part := w.push(w.layout.Index(shared, w.build("arm64", "one"))), w.push(w.layout.Index(shared, w.build("arm64", "two"))), shared.Digest.String()
	w.create(first, second, part)
	w.holds(3)
	w.want(second)
	w.until(func(v view) bool {
		return len(v.Status.Digests) == 2 && strings.Contains(v.Status.Message, "stays while it is part of "+second[:19])
	})
	w.expect("mirror", first, "")
	w.expect("mirror", part, part)
	imagetest.Check(w.Delete(t.Context(), w.app()))
	w.settles(kstatus.NotFoundStatus)
	for _, id := range []string{second, part} {
		w.expect("mirror", id, "")
		w.expect("candidates", id, "")
	}
}

func TestTagsAreSwappedLostContentReturnsAndThenAllIsQuiet(t *testing.T) {
	w := newWorld(t, values{"extraArgs": []string{"--poll-interval=200ms", "--rescan-interval=400ms", "--metrics-address=127.0.0.1:18080", "--probe-address=127.0.0.1:18081"}})
	a, b := w.image("a"), w.image("b")
	w.create(a+"=one", b+"=two")
	w.holds(2)
	w.want(a+"=two", b+"=one")
	w.holds(2)
	w.expect("mirror", "two", a)
	w.expect("mirror", "one", b)

	repository := w.mirror.Repository("mirror/" + w.namespace + "/app")
	w.upstream.Inject(registrytest.Refuse(http.StatusNotFound, "MANIFEST_UNKNOWN"))
	imagetest.Check(repository.Delete(t.Context(), imagetest.Must(repository.Resolve(t.Context(), a))))
	w.event("Lost", a[:19])
	w.holds(2)
	w.expect("mirror", "two", a)

	polls()
	w.operator.Take()
	w.mirror.Take()
	w.upstream.Take()
	imagetest.Check(w.operator.Process().Kill())
	clitest.Eventually(t, func() string { return unless(len(w.mirror.Take()) > 0, "nothing was rescanned") })
	polls()
	if writes := slices.Concat(w.operator.Take().Matching(kubetest.Writes), w.mirror.Take().Matching(kubetest.Writes), w.upstream.Take()); len(writes) > 0 {
		t.Errorf("a quiet object caused %v", writes)
	}
	clitest.Execute(t, "curl", "-sf", "http://127.0.0.1:18080/metrics", "http://127.0.0.1:18081/readyz", "http://127.0.0.1:18081/healthz").Exits(0).
		Says(`outfit_digests{namespace="`+w.namespace+`",scan="Accepted",served="true"} 2`, "okok")
	for line := range strings.Lines(w.operator.Log()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("this line of the log isn't JSON: %s", line)
		}
	}
}

func TestARegistryOrScannerThatIsDownShowsBacksOffAndRecovers(t *testing.T) {
	w := newWorld(t, values{"extraArgs": []string{"--poll-interval=1s"}})
	app, broken := w.image("app"), filepath.Join(w.operator.Folder, "advisories/broken.json")
	imagetest.WriteFile(broken, []byte("{"))
	w.mirror.Inject(registrytest.Refuse(http.StatusServiceUnavailable, "UNAVAILABLE", "Retry-After", "600"))
	w.create(app)
	v := w.until(func(v view) bool { return v.of(app).Prepare != nil && v.of(app).Prepare.Deferrals == 2 })
	if reconciling := v.condition("Reconciling"); !strings.HasPrefix(reconciling, "True Unavailable") || v.condition("Stalled") != "" {
		t.Errorf("got %+v", v.Status)
	}
	w.mirror.Inject(nil)
	w.settles(kstatus.InProgressStatus, "has no verdict yet", "broken.json")
	w.expect("mirror", app, "")
	imagetest.Check(os.Remove(broken))
	w.holds(1)

	imagetest.WriteFile(broken, []byte("{"))
	w.until(func(v view) bool {
		return strings.HasPrefix(v.condition("Vulnerable"), "Unknown Unavailable") && v.of(app).Served
	})
	imagetest.Check(os.Remove(broken))
	w.until(func(v view) bool { return strings.HasPrefix(v.condition("Vulnerable"), "False") })
}

func TestKnowingItsDigestGetsNobodyALayerThatTheirUpstreamLacks(t *testing.T) {
	w := newWorld(t, nil)
	app := w.image("app")
	layer := imagetest.Gzip(imagetest.Tar(imagetest.Debian("app 1")...)).Content
	ofLayer := "/blobs/" + digest.FromBytes(layer).String()
	// This stands for a registry that links a blob in when it is asked for one.
	repository := w.mirror.Repository("candidates/" + w.namespace + "/app")
	imagetest.Check(repository.Push(t.Context(), w.layout.Blob("layer", layer), bytes.NewReader(layer)))
	w.upstream.Inject(registrytest.On(ofLayer, registrytest.Always, registrytest.Refuse(http.StatusNotFound, "BLOB_UNKNOWN")))
	w.create(app)
	w.settles(kstatus.FailedStatus, "its prepare failed")
}

func TestAnUpstreamsRequiredSignatureHoldsWhateverTheObjectsName(t *testing.T) {
	key := imagetest.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	public := pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: imagetest.Must(x509.MarshalPKIXPublicKey(&key.PublicKey))})
	w := newWorld(t, values{"files": values{"key": string(public)}, "gate": values{
		"advisories": []string{"advisories"}, "signatures": []values{{"image": "*/library/app", "key": "key"}},
		"waivers": []values{{"image": "*team*", "package": "flawed", "until": "2999-01-01", "reason": "another upstream's"}},
	}})
	w.create(w.image("flawed"))
	w.settles(kstatus.FailedStatus, "gate.signatures requires key", "also, CVE-2030-0001")
}

func TestTheOperatorSaysWhatIsWrongWithItsFlags(t *testing.T) {
	t.Parallel()
	operator := func(args ...string) clitest.Result {
		return clitest.Execute(t, "env", append([]string{"-i", "HOME=" + t.TempDir(), filepath.Join(repository, "bin/outfit-operator")}, args...)...)
	}
	operator().Exits(2).Says("--registry is required")
	operator("--registry", "r.example", "--executor", "job").Exits(2).Says("Jobs need --image")
	operator("--registry", "r.example", "--prepare-template", "x").Exits(2).Says("has no effect without --executor argo")
	operator("--registry", "r.example", "--scanner", "clair").Exits(2).Says("--scanner")
	operator("--registry", "r.example").Exits(2).Says("no kubeconfig names a cluster")
	project := t.TempDir()
	imagetest.WriteFile(filepath.Join(project, "outfit.yaml"), []byte("{outfit: 1, name: p, gate: {waivers: [{image: postgres/server, id: a, until: 2999-01-01, reason: a}]}}"))
	operator("--registry", "r.example", "--project", project).Exits(2).Says(`go by the upstream repository`, `"postgres/server" matches none`)
	operator("--help").Exits(0).Says("--poll-interval")
}
