package program

import (
	"slices"
	"strings"
	"testing"
	"time"
)

// samples have the text that stands around the version in real builds.
var samples = []struct{ file, content, want string }{
	{"redis-server", "\x007.2.0\x007.2.4\x00\x007.2.41c3f87c5a315-170480981212988246da\x00", "redis 7.2.4"},
	{"redis-server", "\x007.0.1\x007.0.15\x00\xdfA7.0.151790282056000000000\x00", "redis 7.0.15"},
	{"redis-server", "\x007.4.1\x008.0.0\x007.4.1buildkitsandbox-1727998000000000000\x00", "redis 7.4.1"},
	{"redis-server", "\x007.2.4\x009.1.0\x00valkey9.1.01779220030030d80890\x00", "valkey 9.1.0"},
	{"valkey-server", "\x007.2.4\x008.0.1\x00valkey8.0.1buildkitsandbox-1727998000000000000\x00", "valkey 8.0.1"},
	{"memcached", "listen\x00memcached 1.6.18\x00", "memcached 1.6.18"},
	{"postgres", "\x00postgres (PostgreSQL) 17.2 (Debian 17.2-1.pgdg120+1)\n\x00", "postgresql 17.2"},
	{"postgres", "\x00postgres (PostgreSQL) 9.6.24\n\x00", "postgresql 9.6.24"},
	{"mysqld", "\x00MySQL 5.7.9\x00MySQL 8.4.3\x00", "mysql 8.4.3"},
	{"mysqld", "\x00MySQL 5.7.9\x0010.3.39-MariaDB\x00", "mariadb 10.3.39"},
	{"mariadbd", "\x0011.4.2-MariaDB-ubu2404\x00", "mariadb 11.4.2"},
	{"mongod", "\x001.2.13\x00zlib\x008.3.7\x00\x00nogitversion\x00", "mongodb 8.3.7"},
	{"nginx", "\x00nginx version: nginx/1.25.3\n\x00", "nginx 1.25.3"},
	{"nginx", "\x00nginx version: openresty/1.21.4.1\n\x00", "nginx 1.21.4"},
	{"httpd", "\x00Apache/2.4\x00Apache/2.4.62 (Unix)\x00", "apache 2.4.62"},
	{"haproxy", "since HAProxy version 2.5.\n\x00 version 3.0.5-8e879a5, released 2024/09/19\x00", "haproxy 3.0.5"},
	{"libnode.so.108", "Browser\x00node.js/v18.12.1\x00", "node 18.12.1"},
	{"libpython2.7.so.1.0", "\x003.2.0\x002.7.18\x00", "python 2.7.18"},
	{"python3", "\x003.2.0\x003.45.1\x003.13.0rc1\x00", "python 3.13.0"},
	{"php-fpm", "\x00X-Powered-By: PHP/8.1.13\x00", "php 8.1.13"},
	{"libruby.so.2.7.7", "\x00ruby 2.7.7p221 (2022-11-24 revision 168ec2b1e5)\x00", "ruby 2.7.7"},
	{"libjvm.so", "for linux-amd64 JRE (21.0.4.1+7-LTS), built on", "java 21.0.4"},
	{"libjvm.so", "for linux-amd64 JRE (Zulu 8.76.0.17-CA-linux64) (1.8.0_402-b06), built on", "java 8.0.402"},
	{"beam.smp", "[async-threads:%d] [jit:ns%s]\n\x0026.2.5.11\x00", "erlang 26.2.5.11"},
	{"python3.12", "\x00libpython3.12.so.1.0\x00GLIBC_2.34\x00", ""},
	{"httpd", "\x00BusyBox v1.36.1\x00", ""},
}

func identify(file, content string, chunkBytes int) string {
	id := NewIdentifier("/usr/local/bin/" + file)
	for chunk := range slices.Chunk([]byte(content), chunkBytes) {
		_, _ = id.Write(chunk) // it never fails
	}
	release, _ := id.Result()
	return strings.TrimSpace(release.Name + " " + release.Version)
}

func TestAProgramIsIdentifiedWhereverItsVersionLies(t *testing.T) {
	for _, sample := range samples {
		for before := 0; before < 3*reach; before += 13 {
			content := "1.0" + strings.Repeat("x", before) + sample.content + strings.Repeat("x", 2*before)
			for _, chunkBytes := range []int{7, 500, len(content)} {
				if got := identify(sample.file, content, chunkBytes); got != sample.want {
					t.Fatalf("%s after %d bytes, in chunks of %d: got %q, want %q", sample.file, before, chunkBytes, got, sample.want)
				}
			}
		}
	}
}

func TestEveryRowHasASampleAndSoundDates(t *testing.T) {
	for _, p := range known {
		if !slices.ContainsFunc(samples, func(s struct{ file, content, want string }) bool { return strings.HasPrefix(s.want, p.Name+" ") }) {
			t.Errorf("%s has no sample", p.Name)
		}
		for entry := range strings.FieldsSeq(p.lines) {
			_, day, _ := strings.Cut(entry, ":")
			if _, err := time.Parse(time.DateOnly, day); err != nil {
				t.Errorf("%s: %v", p.Name, err)
			}
		}
	}
}

func TestAVendorsPackageGivesUpstreamsVersion(t *testing.T) {
	for pkg, want := range map[string]Release{
		"nginx 1.27.5-1~bookworm":                        {"nginx", "1.27.5"},
		"postgresql-17 17.2-1.pgdg120+1":                 {"postgresql", "17.2"},
		"postgresql17-server 17.2-1PGDG.rhel9":           {"postgresql", "17.2"},
		"mariadb-server 1:11.4.2+maria~ubu2404":          {"mariadb", "11.4.2"},
		"temurin-21-jre 21.0.4.0.0+7":                    {"java", "21.0.4"},
		"java-1.8.0-amazon-corretto 1:1.8.0_422.b05-1":   {"java", "8.0.422"},
		"postgresql 17+267.pgdg120+1":                    {},
		"php 2:8.3+95+0~20240927.54+debian12~1.gbpe0084": {},
		"postgresql-client-17 17.2-1.pgdg120+1":          {},
	} {
		name, version, _ := strings.Cut(pkg, " ")
		if got, _ := InPackage(name, version); got != want {
			t.Errorf("%s: got %v, want %v", pkg, got, want)
		}
	}
}

func TestALineIsSupportedThroughItsLastDay(t *testing.T) {
	lastMoment := time.Date(2028, 10, 31, 23, 59, 0, 0, time.UTC)
	for _, c := range []struct {
		version string
		now     time.Time
		want    bool
	}{{"3.12.7", lastMoment, true}, {"3.12.7", lastMoment.Add(time.Minute), false}, {"3.1.2", lastMoment, false}} {
		if _, got := (Release{"python", c.version}).SupportedLine(c.now); got != c.want {
			t.Errorf("%s at %s: got %t", c.version, c.now, got)
		}
	}
}

func FuzzIdentifier(f *testing.F) {
	for _, sample := range samples {
		f.Add(sample.content)
	}
	f.Fuzz(func(t *testing.T, content string) {
		for _, sample := range samples {
			if got := identify(sample.file, content, 64); strings.ContainsAny(got, "\x00\n") {
				t.Errorf("%s is %q", sample.file, got)
			}
		}
	})
}
