package gate

import (
	"net/http"
	"os"
	"sync"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/scannertest"
)

// withZot puts the stand-in for Zot's search in front of the gate's registry.
func withZot(t *testing.T) (*world, *scannertest.Zot) {
	w := newWorld(t, olareg)
	var registry http.Handler
	var found sync.Once
	zot := scannertest.NewZot(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) { registry.ServeHTTP(rw, r) }))
	w.registry.Inject(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		found.Do(func() { registry = next })
		zot.ServeHTTP(rw, r)
	})
	w.gate[0] = "scanner: zot"
	return w, zot
}

var zotFlaw = scannertest.ZotAnswer{Flaws: []scannertest.Flaw{{ID: "CVE-2099-1", Package: "a", Fixed: "2.0", Severity: "high"}}}

func TestZotsAnswerForEachPlatformGoesThroughThePolicy(t *testing.T) {
	w, zot := withZot(t)
	other := w.layout.Image("s390x", v1.ImageConfig{}, debian("a 1.0"))
	app := w.publish("app", w.layout.Index(w.image(debian("b 1")), other))
	w.publish("empty", w.image(filler("tool", 100)))
	zot.Set("*", scannertest.ZotAnswer{PendingFor: 1})
	zot.Set("shop/candidates/app@"+other.Digest.String(), zotFlaw)
	w.outfit("mirror", "--json").Exits(3).Verdicts("rejected", "unassessed").Says(`"scanner": "zot"`, "CVE-2099-1", "linux/s390x")
	w.notAdmitted("app", app)

	w.gate = append(w.gate, "waivers: [{image: app, id: CVE-2099-1, until: 2999-01-01, reason: unused}]")
	w.outfit("mirror", "app").Exits(0).Says("not covered: ")
	w.admitted("app", app)

	w.t.Log("the project's own advisories count beside Zot's, and a failure is no answer")
	w.gate = append(w.gate, "advisories: [advisories]")
	w.advise("SAMPLE-2", "b")
	w.outfit("scan", "app").Exits(3).Says("SAMPLE-2")
	zot.Set("*", scannertest.ZotAnswer{Error: "the database is being downloaded"})
	w.outfit("mirror", "app").Exits(1).Says("failed", "the database is being downloaded")
	w.outfit("scan", w.images["app"]).Exits(1).Says("Zot scans only its own images")
}

func TestAnEmptyAnswerIsPendingUntilItsDeadline(t *testing.T) {
	w, zot := withZot(t)
	app := w.publish("app", w.image(debian("a 1")))
	w.outfit("mirror", "--json").Exits(1).Verdicts("pending").Says("ask again before")
	w.gate = append(w.gate, "scan_timeout: 3s") // the first run waited longer than that
	w.registry.Take()
	w.outfit("mirror", "--json").Exits(1).Verdicts("failed").Says("gate.scan_timeout has passed")
	w.count(w.registry.Take(), "_zot", 1)
	w.notAdmitted("app", app)
	zot.Set("*", scannertest.ZotAnswer{})
	w.outfit("mirror").Exits(0)
}

func TestAScannerProgramThatGivesNoReportAdmitsNothing(t *testing.T) {
	w := newWorld(t, embedded)
	app := w.publish("app", w.image(debian("a 1")))
	w.env = []string{"PATH=" + w.path("bin")}
	for _, program := range []string{"trivy", "grype"} {
		w.gate = []string{"scanner: " + program}
		w.outfit("mirror", "--json").Exits(1).Verdicts("failed").Says(program)
		for _, script := range []string{"echo crashed >&2; exit 2", "", "echo {}", "while :; do /bin/sleep 1; done"} {
			w.write("bin/"+program, "#!/bin/sh\n"+script+"\n")
			imagetest.Check(os.Chmod(w.path("bin/"+program), 0o700)) //nolint:gosec // it is a program
			w.gate = []string{"scanner: " + program, "scan_timeout: 1s"}
			if r := w.outfit("mirror", "--json").Exits(1).Verdicts("failed"); len(script) > 25 {
				r.Says(program + " gave no answer within gate.scan_timeout (1s)")
			}
		}
	}
	w.notAdmitted("app", app)
}
