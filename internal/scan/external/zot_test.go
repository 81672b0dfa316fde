package external

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/testutil/scannertest"
)

// zotRig has a repository whose name would end a GraphQL string.
func zotRig(t *testing.T, handler http.Handler) (r *rig, zot *Zot, name string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	r = &rig{t: t, image: Image{Platform: "linux/arm64", Repository: `shop/") {x}`, Manifest: digest.FromString("arm64")}}
	return r, NewZot(server.Client(), server.URL+"/"), r.image.Repository + "@" + r.image.Manifest.String()
}

func TestZotIsPendingUntilItHasScannedThatPlatform(t *testing.T) {
	standIn := scannertest.NewZot(http.NotFoundHandler())
	r, zot, name := zotRig(t, standIn)
	isPending := func() {
		t.Helper()
		if _, err := zot.Assess(t.Context(), r.image); !errors.Is(err, ErrPending) {
			t.Errorf("got %v", err)
		}
	}
	standIn.Set(r.image.Repository+"@"+digest.FromString("amd64").String(), scannertest.ZotAnswer{})
	isPending()
	standIn.Set(name, scannertest.ZotAnswer{PendingFor: 1})
	isPending()
	expect(t, r.assess(zot), policy.Assessment{
		Platform: "linux/arm64", NotCovered: []string{"Zot tells neither which packages it checked nor how old its database is"},
	})
}

func TestEveryPageOfZotsIsRead(t *testing.T) {
	standIn := scannertest.NewZot(http.NotFoundHandler())
	var requests atomic.Int32
	r, zot, name := zotRig(t, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		requests.Add(1)
		standIn.ServeHTTP(w, request)
	}))
	standIn.Set(name, scannertest.ZotAnswer{PageSize: 1, Flaws: []scannertest.Flaw{
		{ID: "CVE-1", Package: "a"}, {ID: "CVE-2", Package: "a", Fixed: "2", Severity: "high"}, {ID: "CVE-2", Package: "b", Severity: "high"},
	}})
	expect(t, r.assess(zot).Findings, []policy.Finding{
		{ID: "CVE-1", Package: "a", Version: "1.0", Severity: policy.Unrated},
		{ID: "CVE-2", Package: "a", Version: "1.0", Fixed: "2", Severity: policy.High},
		{ID: "CVE-2", Package: "b", Version: "1.0", Severity: policy.High},
	})
	expect(t, requests.Swap(0), 2)

	var many []scannertest.Flaw
	for i := range 2*zotPageSize + 1 {
		many = append(many, scannertest.Flaw{ID: fmt.Sprint("CVE-", i), Package: "a", Severity: "low"})
	}
	standIn.Set(name, scannertest.ZotAnswer{Flaws: many})
	expect(t, len(r.assess(zot).Findings), len(many))
	expect(t, requests.Load(), 3)
}

func TestZotsRefusalsSayWhatToDo(t *testing.T) {
	standIn := scannertest.NewZot(http.NotFoundHandler())
	r, zot, name := zotRig(t, standIn)
	for want, answer := range map[string]scannertest.ZotAnswer{
		"404 Not Found; check that the registry is Zot":           {Status: http.StatusNotFound},
		"400 Bad Request; check that Zot holds":                   {Status: http.StatusBadRequest},
		"401 Unauthorized; log in":                                {Status: http.StatusUnauthorized},
		"500 Internal Server Error; see Zot's log":                {Status: http.StatusInternalServerError},
		"gave no report":                                          {Status: http.StatusOK},
		`"cve search is disabled"; check that Zot's CVE scanning`: {Error: "cve search is disabled"},
	} {
		standIn.Set("*", answer)
		r.fails(zot, name, want)
	}
	closed := httptest.NewServer(standIn)
	closed.Close()
	r.fails(NewZot(closed.Client(), closed.URL), "can't be reached")
}

func zotSample(maxSeverity string, count int, flaws ...string) string {
	for i, flaw := range flaws {
		id, severity, _ := strings.Cut(flaw, " ")
		flaws[i] = fmt.Sprintf(`{"Id": %q, "Severity": %q, "PackageList": [{"Name": "a", "PackagePath": "opt/app"}]}`, id, severity)
	}
	return fmt.Sprintf(`{"data": {"CVEListForImage": {"Tag": "MANIFEST", "Summary": {"MaxSeverity": %q, "Count": %d}, "CVEList": [%s]}}}`,
		maxSeverity, count, strings.Join(flaws, ","))
}

// collect reads pages, the last of which is repeated without end.
func collect(pages ...string) ([]policy.Finding, error) {
	read := 0
	return collectZotPages("MANIFEST", func(int) ([]byte, error) {
		read++
		return []byte(pages[min(read, len(pages))-1]), nil
	})
}

func TestAnAnswerOfZotsThatIsAtOddsWithItselfFails(t *testing.T) {
	one := zotSample("LOW", 1, "CVE-1 LOW")
	if findings, err := collect(one); err != nil || findings[0].Path != "/opt/app" {
		t.Fatalf("got %v, %v", findings, err)
	}
	for _, test := range []struct {
		want  string
		pages []string
	}{
		{"neither data nor errors", []string{"{}"}},
		{"can't be read", []string{one[:40]}},
		{`it answered "late"`, []string{`{"errors": [{"message": "late"}], ` + zotSample("NONE", 0)[1:]}},
		{`the unknown "SEVERE"`, []string{zotSample("SEVERE", 0)}},
		{`the unknown ""`, []string{zotSample("", 1, "CVE-1 LOW")}},
		{"its list has 0", []string{zotSample("HIGH", 0)}},
		{"its list has 0", []string{zotSample("NONE", 1)}},
		{"its list has 0", []string{zotSample("NONE", -1)}},
		{"its list has 1", []string{zotSample("NONE", 0, "CVE-1 LOW")}},
		{"at worst UNKNOWN", []string{zotSample("NONE", 1, "CVE-1 NONE")}},
		{"at worst LOW", []string{zotSample("HIGH", 1, "CVE-1 LOW")}},
		{"its list has 1", []string{zotSample("LOW", 2, "CVE-1 LOW"), zotSample("LOW", 2)}},
		{`repeat "CVE-1"`, []string{zotSample("LOW", 2, "CVE-1 LOW")}},
		{"changed between its pages", []string{zotSample("LOW", 2, "CVE-1 LOW"), zotSample("NONE", 0)}},
		{"the limit is", []string{zotSample("LOW", 1<<30, "CVE-1 LOW")}},
		{"its report is about", []string{strings.Replace(one, "MANIFEST", "latest", 1)}},
		{"names no package", []string{strings.Replace(one, "PackageList", "Other", 1)}},
	} {
		if _, err := collect(test.pages...); err == nil || errors.Is(err, ErrPending) || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", test.pages, err, test.want)
		}
	}
}

func FuzzZotPages(f *testing.F) {
	f.Add(zotSample("HIGH", 2, "CVE-1 LOW"), zotSample("HIGH", 2, "CVE-2 HIGH"))
	f.Add(zotSample("NONE", 0), "")
	f.Fuzz(func(t *testing.T, first, second string) {
		findings, err := collect(first, second)
		if page, _ := parseZotPage([]byte(first), "MANIFEST"); err == nil && len(findings) == 0 && page.Summary.MaxSeverity != "NONE" {
			t.Errorf("it is clean, though Zot said %+v", page.Summary)
		}
	})
}
