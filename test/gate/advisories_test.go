package gate

import (
	"archive/zip"
	"bytes"
	"net/http"
	"testing"

	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

// publishFeed writes feeds/Debian/all.zip, with a record for each package.
func (w *world) publishFeed(packages ...string) {
	var feed bytes.Buffer
	archive := zip.NewWriter(&feed)
	for _, name := range packages {
		imagetest.Must(imagetest.Must(archive.Create(name + ".json")).Write(imagetest.Advisory("SAMPLE-"+name, "Debian:12", name, "2", "high")))
	}
	imagetest.Check(archive.Close())
	w.write("feeds/Debian/all.zip", feed.String())
}

// uncached stands for time having passed: a file's date counts only in whole seconds.
func uncached(w http.ResponseWriter, r *http.Request, next http.Handler) {
	r.Header.Del("If-Modified-Since")
	next.ServeHTTP(w, r)
}

func TestFeedsAreFetchedAsNeededAndABrokenOneChangesNothing(t *testing.T) {
	w := newWorld(t, embedded)
	feeds := registrytest.NewProxy(t, http.FileServer(http.Dir(w.path("feeds"))))
	w.gate = []string{"advisories: ['http://" + feeds.Host + "']"}
	w.publish("app", w.image(debian("a 1")))
	w.outfit("advisories", "status").Exits(0).Says("There are no advisories yet")
	w.outfit("mirror", "--json").Exits(1).Verdicts("failed").Says("404")

	w.publishFeed("other")
	feeds.Take()
	w.outfit("advisories", "update").Exits(0).Says("Debian  1 record  dated ", "/Debian/all.zip")
	w.outfit("mirror").Exits(0)
	first := feeds.Take()
	w.count(first, "", 2)
	w.count(first, "/modified_id.csv", 1)
	w.outfit("advisories", "update", "--json").Exits(0).Says(`"changed": false`, `"stale": false`)
	if asked := feeds.Take(); len(asked) != 2 || asked.Matching("all.zip").Sent() != 0 {
		t.Errorf("an unchanged feed was sent again: %v", asked)
	}

	w.publishFeed("other", "a")
	feeds.Inject(registrytest.Both(uncached, registrytest.Corrupt))
	w.outfit("advisories", "update").Exits(1).Says("1 record")
	w.outfit("mirror").Exits(0)
	feeds.Inject(uncached)
	w.outfit("advisories", "update", "--offline").Exits(1)
	w.outfit("advisories", "update").Exits(0).Says("2 records")
	w.outfit("mirror").Exits(3).Says("SAMPLE-a")
}

func TestWithNoSourceNamedThePublicFeedIsNeededOrImportsOffline(t *testing.T) {
	w := newWorld(t, embedded)
	proxy := registrytest.NewProxy(t, nil)
	proxy.Inject(func(rw http.ResponseWriter, r *http.Request, _ http.Handler) {
		if rw.WriteHeader(http.StatusForbidden); r.Host != "osv-vulnerabilities.storage.googleapis.com:443" {
			t.Errorf("it asked for %s", r.Host)
		}
	})
	w.gate, w.env = []string{"only_fixable: true"}, []string{"HTTPS_PROXY=http://" + proxy.Host}
	w.local("app", w.image(debian("a 1")))
	w.outfit("mirror").Exits(1).Says("https://osv-vulnerabilities.storage.googleapis.com/Debian/all.zip", "outfit advisories import")

	w.write("broken.json", "{")
	w.outfit("advisories", "import", "advisories", "broken.json").Exits(1).Says("broken.json")
	w.outfit("mirror", "--offline").Exits(1)
	w.outfit("advisories", "import", "advisories").Exits(0).Says("Debian  1 record", "imports")
	proxy.Take()
	w.outfit("mirror", "--offline").Exits(0)
	w.gate = []string{"advisories: []", "max_advisory_age: 1m"}
	w.outfit("advisories", "status").Exits(0).Says("too old")
	w.outfit("mirror").Exits(1).Says("past gate.max_advisory_age")
	w.count(proxy.Take(), "", 0)
	w.outfit("advisories").Exits(2)
}
