package scannertest

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// ZotAnswer is what the stand-in says of one image. The zero value is a clean scan.
type ZotAnswer struct {
	// Flaws are reported in version 1.0 of their packages.
	Flaws []Flaw
	// PendingFor is how many requests get an empty answer first.
	PendingFor int
	// PageSize, if set, makes pages shorter than was asked for.
	PageSize int
	// Error, if set, is sent as a GraphQL error.
	Error string
	// Status, if set, is sent with no body.
	Status int
}

// Zot stands in for Zot's search extension, in front of a registry. It follows Zot's source,
// and has never been compared with a running Zot.
type Zot struct {
	registry http.Handler
	mu       sync.Mutex
	answers  map[string]ZotAnswer
}

// NewZot returns a Zot that has scanned nothing, and passes all but searches to registry.
func NewZot(registry http.Handler) *Zot {
	return &Zot{registry: registry, answers: map[string]ZotAnswer{}}
}

// Set gives the answer for "repository@digest", or with "*" for every image that has none.
func (z *Zot) Set(image string, answer ZotAnswer) {
	z.mu.Lock()
	defer z.mu.Unlock()
	z.answers[image] = answer
}

func (z *Zot) answer(image string) (answer ZotAnswer, scanned bool) {
	z.mu.Lock()
	defer z.mu.Unlock()
	for _, key := range []string{image, "*"} {
		answer, found := z.answers[key]
		if !found {
			continue
		}
		if answer.PendingFor == 0 {
			return answer, true
		}
		answer.PendingFor--
		z.answers[key] = answer
		break
	}
	return ZotAnswer{}, false
}

type zotVariables struct {
	Image         string
	Limit, Offset int
}

func (z *Zot) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/v2/_zot/ext/search" {
		z.registry.ServeHTTP(w, r)
		return
	}
	var asked zotVariables
	if json.Unmarshal([]byte(r.FormValue("variables")), &asked) != nil || !strings.Contains(r.FormValue("query"), "CVEListForImage(image: $image") {
		http.Error(w, `{"errors": [{"message": "the stand-in knows only CVEListForImage, with variables"}]}`, http.StatusUnprocessableEntity)
		return
	}
	answer, scanned := z.answer(asked.Image)
	if answer.Status != 0 {
		w.WriteHeader(answer.Status)
		return
	}
	var reply zotReply
	if answer.Error != "" {
		reply.Errors = []zotError{{answer.Error}}
	} else {
		reply.Data = &struct{ CVEListForImage zotPage }{answer.page(asked, scanned)}
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(imagetest.Must(json.Marshal(reply))) // the client may have gone
}

type zotReply struct {
	Errors []zotError                         `json:"errors,omitempty"`
	Data   *struct{ CVEListForImage zotPage } `json:"data"`
}

type zotError struct {
	Message string `json:"message"`
}

type zotPage struct {
	Tag     string
	CVEList []zotCVE
	Summary struct {
		MaxSeverity string
		Count       int
	}
}

type zotCVE struct {
	ID          string `json:"Id"`
	Severity    string
	PackageList []zotPackage
}

type zotPackage struct{ Name, PackagePath, InstalledVersion, FixedVersion string }

func (a ZotAnswer) page(asked zotVariables, scanned bool) zotPage {
	page := zotPage{CVEList: []zotCVE{}}
	_, page.Tag, _ = strings.Cut(asked.Image, "@")
	if !scanned {
		return page
	}
	order := []string{"NONE", "UNKNOWN", "LOW", "MEDIUM", "HIGH", "CRITICAL"}
	worst := 0
	for _, flaw := range slices.SortedStableFunc(slices.Values(a.Flaws), func(a, b Flaw) int { return cmp.Compare(a.ID, b.ID) }) {
		if n := len(page.CVEList); n == 0 || page.CVEList[n-1].ID != flaw.ID {
			page.CVEList = append(page.CVEList, zotCVE{ID: flaw.ID, Severity: flaw.upperSeverity()})
			worst = max(worst, slices.Index(order, flaw.upperSeverity()))
		}
		last := &page.CVEList[len(page.CVEList)-1]
		last.PackageList = append(last.PackageList, zotPackage{flaw.Package, "Not Specified", "1.0", cmp.Or(flaw.Fixed, "Not Specified")})
	}
	count := len(page.CVEList)
	page.Summary.MaxSeverity = order[worst]
	page.Summary.Count = count
	page.CVEList = page.CVEList[min(asked.Offset, count):min(asked.Offset+cmp.Or(a.PageSize, asked.Limit, count), count)]
	return page
}
