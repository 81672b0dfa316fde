package scan

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const (
	redisProgram  = "=\x7fELF\x007.0.15\x007.0.15host-170480981200000000\x00"
	pythonLibrary = "=\x7fELF\x003.12.7\x00"
	nginxProgram  = "=\x7fELF\x00nginx version: nginx/1.27.5\n"
	cProgram      = "=\x7fELF in C"
)

func deb(name, version string) string {
	return fmt.Sprintf("%sPackage: %s\nStatus: install ok installed\nVersion: %s\n", status, name, version)
}

func TestAProgramIsHeldToUpstreamUnlessTheDistributionBuiltIt(t *testing.T) {
	const backported, upstream = "Debian:12 redis-tools 5:7.0.15-1~deb12u5", "Bitnami redis 7.0.15"
	redis, listed := deb("redis-tools", "5:7.0.15-1~deb12u5"), "var/lib/dpkg/info/a.md5sums=0  "
	inventoryCases{
		"in /usr/local":              {[][]string{{debian, status + one, "usr/local/bin/redis-server" + redisProgram}}, "Debian:12 a 1, " + upstream, ""},
		"alone":                      {[][]string{{"redis-server" + redisProgram}}, upstream, ""},
		"deleted":                    {[][]string{{"redis-server" + redisProgram}, {".wh.redis-server="}}, "", ""},
		"the distribution's":         {[][]string{{debian, status + one, listed + "usr/bin/redis-server\n", "usr/bin/redis-server" + redisProgram}}, "Debian:12 a 1", ""},
		"with no list of files":      {[][]string{{debian, redis, "usr/bin/redis-check-rdb" + redisProgram}}, backported, ""},
		"beside the distribution's":  {[][]string{{debian, redis, "usr/local/bin/redis-server" + redisProgram}}, backported + ", " + upstream, ""},
		"written over it":            {[][]string{{debian, status + one, listed + "usr/bin/redis-server\n"}, {"usr/bin/redis-server" + redisProgram}}, "Debian:12 a 1, " + upstream, ""},
		"a package's, in /opt":       {[][]string{{debian, status + one, listed + "opt/redis-server\n", "opt/redis-server" + redisProgram}}, "Debian:12 a 1, " + upstream, ""},
		"the distribution's library": {[][]string{{debian, status + one, listed + "usr/lib/libpython3.12.so.1.0\n", "usr/lib/libpython3.12.so.1.0" + pythonLibrary}}, "Debian:12 a 1", ""},
		"a program and its library":  {[][]string{{"bin/python3.12" + pythonLibrary, "lib/libpython3.12.so.1.0" + pythonLibrary}}, "Bitnami python 3.12.7", ""},
		"a vendor's deb":             {[][]string{{debian, deb("nginx", "1.27.5-1~bookworm"), "usr/sbin/nginx" + nginxProgram}}, "Bitnami nginx 1.27.5-1~bookworm", ""},
		"Debian's deb":               {[][]string{{debian, deb("nginx", "1.27.5-1+deb12u1"), "usr/sbin/nginx" + nginxProgram}}, "Debian:12 nginx 1.27.5-1+deb12u1", ""},
		"a vendor's apk":             {[][]string{{alpine, "lib/apk/db/installed=P:nginx\nV:1.27.5-r1\nm:NGINX Packaging <nginx-packaging@f5.com>\n"}}, "Bitnami nginx 1.27.5-r1", ""},
		"Alpine's apk":               {[][]string{{alpine, "lib/apk/db/installed=P:nginx\nV:1.27.5-r1\nm:A <a@example.com>\n"}}, "Alpine:v3.18 nginx 1.27.5-r1", ""},
		"a vendor's own name":        {[][]string{{debian, deb("mongodb-org-server", "7.0.14")}}, "Bitnami mongodb-org-server 7.0.14", ""},
		"conda's":                    {[][]string{{"c/bin/redis-server" + redisProgram, `c/conda-meta/r.json={"name": "redis-server", "version": "7.0.15"}`}}, "Bitnami redis-server 7.0.15", ""},
	}.check(t)
}

func TestACopiedDistributionsProgramIsNotHeldToUpstream(t *testing.T) {
	copied := copiedPackageOf(newPackage(KindDeb, "redis-tools", "5:7.0.15-1~deb12u5"), Release{ID: "debian", Version: "12"})
	var recorded CopiedPackages
	recorded.add(copied, []string{"/bin/redis-server"})
	inv := inventoryOf(t, []string{"bin/redis-server" + redisProgram})
	inv = inv.With(inv.CopiedIn([]v1.Descriptor{{Annotations: map[string]string{PackagesAnnotation: recorded.String()}}}))
	if got := fmt.Sprint(inv.Ecosystems()); got != "[Debian:12]" {
		t.Errorf("got %s", got)
	}
}

func TestAFixInAnotherLineCountsOnlyOnceTheLineHasEnded(t *testing.T) {
	inv := inventoryOf(t, []string{"usr/local/lib/libpython3.12.so.1.0" + pythonLibrary})
	for _, c := range []struct {
		fixed string
		year  int
		want  string
	}{{"3.12.8", 2027, "3.12.8"}, {"3.13.1", 2027, ""}, {"3.13.1", 2029, "3.13.1"}} {
		db := databaseOf(imagetest.Advisory("CVE-2099-1", "Bitnami", "python", c.fixed, "high"))
		got := inv.Assess(Target{Now: time.Date(c.year, 1, 1, 0, 0, 0, 0, time.UTC)}, db).Findings[0]
		if got.Fixed != c.want || strings.Contains(got.FixNote, c.fixed) != (c.want == "") {
			t.Errorf("fixed in %s, in %d: got %+v", c.fixed, c.year, got)
		}
	}
}

func TestAProgramThatTheFeedLacksIsNoted(t *testing.T) {
	got := assess(t, "Bitnami|python|1", "redis-server"+redisProgram).NotCovered
	if want := "[redis 7.0.15, as the advisories have no record of any version of it]"; fmt.Sprint(got) != want {
		t.Errorf("got %q", got)
	}
}

func TestTheProgramThatAnImageStartsIsIdentifiedOrNamed(t *testing.T) {
	inv := inventoryOf(t, []string{
		debian, status + one, "var/lib/dpkg/info/a.md5sums=0  usr/bin/owned\n", "usr/bin/owned" + cProgram,
		"usr/local/bin/redis-server" + redisProgram, "usr/local/bin/python3.12" + cProgram, "usr/local/lib/libpython3.12.so.1.0" + pythonLibrary,
		"usr/local/bin/python->python3.12", "opt/x/server" + cProgram, "usr/local/bin/x->/opt/x/server", "tini" + cProgram, "entrypoint.sh=#!/bin/sh",
	})
	for command, want := range map[string]string{
		"":                               "",
		"/entrypoint.sh redis-server":    "",
		"/tini -- python app.py":         "",
		"/entrypoint.sh owned":           "",
		"/opt/x/server --port 80":        "/opt/x/server",
		"/entrypoint.sh x":               "/opt/x/server",
		"sh -c 'owned && exec ./server'": "/opt/x/server",
		"/entrypoint.sh":                 "/entrypoint.sh",
	} {
		if got := inv.Assess(Target{Config: v1.ImageConfig{Cmd: []string{command}}}, databaseOf()).Unidentified; got != want {
			t.Errorf("%s: got %q, want %q", command, got, want)
		}
	}
}

func TestAReleasesLifetime(t *testing.T) {
	for release, want := range map[Release]string{
		{ID: "debian", Version: "11"}:     "Debian 11 2026-09-01",
		{ID: "alpine", Version: "3.10.4"}: "Alpine 3.10 2021-05-02",
		{ID: "almalinux", Version: "8.5"}: "AlmaLinux 8 2029-06-01",
		{ID: "debian", Version: "99"}:     " 0001-01-01",
	} {
		if got, _ := release.lifetime(); got.Name+" "+got.Ends.Format(time.DateOnly) != want {
			t.Errorf("%v: got %v", release, got)
		}
	}
	for id, known := range lifetimes {
		for entry := range strings.FieldsSeq(known.releases) {
			version, _, _ := strings.Cut(entry, ":")
			if got, _ := (Release{ID: id, Version: version}).lifetime(); got.Name != known.name+" "+version {
				t.Errorf("%s %s is taken for %q", id, entry, got.Name)
			}
		}
	}
}

func TestKernelHeadersDoNotApplyAndAFindingHasItsLayer(t *testing.T) {
	const headers = "\nPackage: linux-libc-dev\nStatus: install ok installed\nSource: linux\nVersion: 1\n"
	const kernel = "\nPackage: linux-image-amd64\nStatus: install ok installed\nSource: linux\nVersion: 1\n"
	inv := inventoryOf(t, []string{debian, status + one}, []string{status + one + headers}, []string{status + one + headers + kernel})
	got := inv.Assess(Target{}, databaseOf(imagetest.Advisory("CVE-2099-1", "Debian:12", "linux", "2", "high"))).Findings
	if len(got) != 2 || got[0].NotAffected == "" || got[0].Layer.Number != 2 || got[1].NotAffected != "" || got[1].Layer.Number != 3 {
		t.Errorf("got %+v", got)
	}
}

func TestAMissingUpstreamFeedIsExplained(t *testing.T) {
	got := assess(t, "npm|x|1", "redis-server"+redisProgram).Gaps
	if want := "[the advisories have no record at all for Bitnami, the feed that judges redis 7.0.15]"; fmt.Sprint(got) != want {
		t.Errorf("got %q", got)
	}
}
