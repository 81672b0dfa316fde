package vex

import (
	"fmt"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/oci"
)

var (
	index    = digest.FromString("index")
	manifest = digest.FromString("manifest")
	other    = digest.FromString("other")

	redis = Image{
		Digests:  []digest.Digest{index, manifest},
		Names:    []string{"cache/server", "docker.io/library/redis"},
		Tag:      "7",
		Platform: oci.Linux("amd64"),
	}
	inOpenSSL = policy.Finding{ID: "CVE-1", Aliases: []string{"DSA-1"}, PURL: "pkg:deb/debian/libssl3@1:3.0.2?arch=amd64&distro=debian-12"}
	inGosu    = policy.Finding{ID: "CVE-1", PURL: "pkg:golang/stdlib@1.22.1", ProgramPURL: "pkg:golang/github.com/tianon/gosu"}
)

func documentWith(statements ...string) string {
	return `{"@context": "https://openvex.dev/ns/v0.2.0", "timestamp": "2027-01-02T00:00:00Z", "statements": [` + strings.Join(statements, ",") + `]}`
}

// stating takes a product's keys, and any more of the statement's.
func stating(status, product string, more ...string) string {
	keys := fmt.Sprintf(`"vulnerability": {"name": "CVE-1"}, "status": %q, "products": [{%s}]`, status, product)
	return "{" + strings.Join(append([]string{keys}, more...), ",") + "}"
}

func id(text string) string { return fmt.Sprintf(`"@id": %q`, text) }

func within(product, subcomponent string) string {
	return id(product) + `, "subcomponents": [{` + id(subcomponent) + `}]`
}

// reasonFor returns why the documents rule a finding out, or "".
func reasonFor(t *testing.T, image Image, f policy.Finding, texts ...string) string {
	t.Helper()
	var documents []Document
	for i, text := range texts {
		document, err := Parse(fmt.Sprintf("%d.json", i+1), []byte(text))
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		documents = append(documents, document)
	}
	given := []policy.Finding{f}
	reason := Apply(documents, image, given)[0].NotAffected
	if given[0].NotAffected != f.NotAffected {
		t.Error("Apply changed its argument")
	}
	return reason
}

func TestAProductNamesAnImageOrAPackage(t *testing.T) {
	hash := func(d digest.Digest) string { return fmt.Sprintf(`"hashes": {"sha-256": %q}`, d.Encoded()) }
	for product, want := range map[string]bool{
		id("pkg:oci/renamed@sha256%3A" + index.Encoded() + "?repository_url=example.com/renamed"): true,
		id("pkg:oci/redis@" + manifest.String()):                                                  true,
		id("pkg:oci/redis@" + other.String()):                                                     false,
		id("pkg:oci/redis@" + index.String() + "?arch=amd64&os=linux"):                            true,
		id("pkg:oci/redis@" + index.String() + "?arch=arm64"):                                     false,
		id("example.com/redis@" + index.String()):                                                 true,
		hash(index):                              true,
		hash(other):                              false,
		id("pkg:oci/redis") + ", " + hash(other): false,
		id("pkg:oci/redis") + `, "hashes": {"md5": "00"}`: false,
		id("pkg:npm/x@1") + ", " + hash(index):            false,

		id("pkg:oci/redis"):           true,
		id("pkg:oci/cache/server"):    true,
		id("pkg:docker/cache/server"): false,
		id("pkg:oci/redis") + `, "identifiers": {"cpe23": "cpe:2.3:a:redis:redis:9"}`:              false,
		id("pkg:deb/debian/libssl3") + `, "identifiers": {"cpe23": "cpe:2.3:a:openssl:openssl:9"}`: false,
		id("pkg:oci/server"): false,
		id("pkg:oci/redis?repository_url=index.docker.io/library/redis"):         true,
		id("pkg:oci/redis?repository_url=docker.io/library"):                     true,
		id("pkg:oci/redis?repository_url=ghcr.io/library/redis"):                 false,
		id("pkg:oci/nginx?repository_url=docker.io/library/redis"):               false,
		id("pkg:oci/redis?tag=7"):                                                true,
		id("pkg:oci/redis?tag=8"):                                                false,
		id("pkg:oci/redis?flavour=fips"):                                         false,
		id("pkg:docker/library/redis@7"):                                         true,
		id("pkg:docker/redis@8"):                                                 false,
		id("pkg:docker/bitnami/redis"):                                           false,
		id("pkg:docker/library/redis?repository_url=ghcr.io"):                    false,
		id("https://example.com/redis"):                                          false,
		`"identifiers": {"purl": "pkg:oci/redis"}`:                               true,
		`"identifiers": {"cpe23": "cpe:2.3:a:redis:redis"}`:                      false,
		id("pkg:oci/redis") + `, "identifiers": {"purl": "pkg:oci/redis?tag=8"}`: false,

		id("pkg:deb/debian/libssl3"):                      true,
		id("pkg:deb/debian/libssl3@1:3.0.2?arch=amd64"):   true,
		id("pkg:deb/debian/libssl3@3.0.2?epoch=1"):        true,
		id("pkg:deb/debian/libssl3@2:3.0.2"):              false,
		id("pkg:deb/debian/libssl3@1:3.0.3"):              false,
		id("pkg:deb/debian/libssl3?arch=arm64"):           false,
		id("pkg:deb/debian/libssl3?distro=debian-11"):     false,
		id("pkg:deb/debian/libssl3#docs"):                 false,
		id("pkg:deb/ubuntu/libssl3"):                      false,
		id("pkg:deb/debian/zlib"):                         false,
		id("pkg:deb/debian/libssl3") + ", " + hash(other): false,

		within("pkg:oci/redis", "pkg:deb/debian/libssl3"):       true,
		within("pkg:oci/redis", "pkg:deb/debian/zlib"):          false,
		within("pkg:oci/redis", "https://example.com/libssl3"):  false,
		within("pkg:oci/nginx", "pkg:deb/debian/libssl3"):       false,
		within("pkg:deb/debian/curl", "pkg:deb/debian/libssl3"): false,
	} {
		if got := reasonFor(t, redis, inOpenSSL, documentWith(stating("fixed", product))); (got != "") != want {
			t.Errorf("%s: got %q", product, got)
		}
	}
}

func TestAGoProgramSpeaksOnlyForItsOwnDependencies(t *testing.T) {
	for product, want := range map[string]bool{
		id("pkg:golang/github.com/tianon/gosu"):                                  true,
		within("pkg:golang/github.com/tianon/gosu", "pkg:golang/stdlib@v1.22.1"): true,
		within("pkg:golang/github.com/tianon/gosu", "pkg:golang/stdlib@v1.22.2"): false,
		within("pkg:golang/github.com/tianon/gosu@v1.17.0", "pkg:golang/stdlib"): false,
		within("pkg:golang/example.com/other", "pkg:golang/stdlib"):              false,
	} {
		if got := reasonFor(t, redis, inGosu, documentWith(stating("fixed", product))); (got != "") != want {
			t.Errorf("%s: got %q", product, got)
		}
	}
}

func TestWhatIsNotKnownOfAFindingExcusesNothing(t *testing.T) {
	untagged := redis
	untagged.Tag = ""
	for _, product := range []string{id("pkg:oci/redis?tag=7"), within("pkg:oci/redis", "pkg:deb/debian/libssl3")} {
		if got := reasonFor(t, untagged, policy.Finding{ID: "CVE-1"}, documentWith(stating("fixed", product))); got != "" {
			t.Errorf("%s: got %q", product, got)
		}
	}
}

func TestAStatementNamesAVulnerabilityOrAnAliasOfIt(t *testing.T) {
	for vulnerability, want := range map[string]bool{
		`{"name": "cve-1"}`:                        true,
		`{"name": "DSA-1"}`:                        true,
		`{"name": "GHSA-1", "aliases": ["CVE-1"]}`: true,
		`{"name": "CVE-2"}`:                        false,
		`{"name": "CVE-2", "aliases": ["DSA-1"]}`:  false,
	} {
		statement := strings.Replace(stating("fixed", id("pkg:oci/redis")), `{"name": "CVE-1"}`, vulnerability, 1)
		if got := reasonFor(t, redis, inOpenSSL, documentWith(statement)); (got != "") != want {
			t.Errorf("%s: got %q", vulnerability, got)
		}
	}
}

func TestTheLatestStatementCounts(t *testing.T) {
	const earlier, later = `"timestamp": "2027-01-02T01:00:00+02:00"`, `"timestamp": "2027-01-03T00:00:00Z"`
	image := id("pkg:oci/redis")
	fixed := stating("fixed", image)
	for name, c := range map[string]struct {
		documents []string
		want      string
	}{
		"only affected":        {[]string{documentWith(stating("affected", image))}, ""},
		"withdrawn":            {[]string{documentWith(stating("affected", image, later), fixed)}, ""},
		"investigated again":   {[]string{documentWith(stating("under_investigation", image, later)), documentWith(fixed)}, ""},
		"fixed since":          {[]string{documentWith(), documentWith(fixed, stating("affected", image, earlier))}, "2.json states fixed"},
		"withdrawn by an edit": {[]string{documentWith(fixed, stating("affected", image, earlier, `"last_updated": "2027-01-03T00:00:00Z"`))}, ""},
		"at the same time":     {[]string{documentWith(fixed, stating("affected", image))}, ""},
		"another is affected":  {[]string{documentWith(fixed, stating("affected", id("pkg:oci/nginx"), later))}, "1.json states fixed"},
		"this may be":          {[]string{documentWith(fixed, stating("affected", id("pkg:deb/debian/libssl3?distro=bookworm"), later))}, ""},
		"with its reasons": {
			[]string{documentWith(stating("not_affected", image, `"justification": "component_not_present"`, `"impact_statement": "no\n\u001b TLS"`))},
			"1.json states not_affected (component_not_present): no TLS",
		},
	} {
		if got := reasonFor(t, redis, inOpenSSL, c.documents...); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

var invalid = map[string]string{
	"":                           "it is not JSON: line 1",
	"{\n\n,}":                    "it is not JSON: line 3",
	`[]`:                         "not an OpenVEX document",
	`{"bomFormat": "CycloneDX"}`: "not an OpenVEX document",
	`{"@context": "https://openvex.dev/ns/v0.2.0"}`:                                             "no list of statements",
	`{"@context": "https://openvex.dev/ns", "statements": [` + stating("fixed", id("x")) + `]}`: "has a timestamp",

	documentWith(`1`):                                    "statement 1: it is not an object",
	documentWith(`{"vulnerability": "CVE-1"}`):           "in OpenVEX 0.2.0, vulnerability can't be or hold a JSON string",
	documentWith(`{"status": "fixed"}`):                  "has no name",
	documentWith(`{"vulnerability": {"name": "CVE-1"}}`): "names no product",

	documentWith(stating("fixed", id("x")), stating("Fixed", id("x"))):          `statement 2: its status is "Fixed"`,
	documentWith(stating("not_affected", id("x"))):                              "needs a justification",
	documentWith(stating("not_affected", id("x"), `"justification": "unused"`)): `unknown justification "unused"`,
	documentWith(stating("fixed", id("x"), `"timestamp": "2027-01-01"`)):        "is not written as",
	documentWith(stating("fixed", id("x"), `"subcomponents": []`)):              `no place there for the key "subcomponents"`,
	documentWith(stating("fixed", id("x")+`, "subcomponent": []`)):              `no place there for the key "subcomponent"`,
	documentWith(stating("fixed", id("x")+`, "subcomponents": [{}]`)):           "needs an @id",
	documentWith(stating("fixed", id("pkg:oci"))):                               "is not a package URL",
	documentWith(stating("fixed", id("pkg:oci/redis@sha256:abc"))):              "is not a whole digest",
}

func TestAnInvalidDocumentIsRefusedWithTheReason(t *testing.T) {
	for text, want := range invalid {
		if _, err := Parse("f", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(documentWith(stating("fixed", within("pkg:oci/redis?tag=7", "pkg:deb/debian/libssl3@1:3.0.2"))))
	for text := range invalid {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		document, err := Parse("f", []byte(text))
		if err != nil {
			return
		}
		if got := Apply([]Document{document}, Image{}, []policy.Finding{{ID: "CVE-1"}}); got[0].NotAffected != "" {
			t.Errorf("it excuses an image that has no name: %s", got[0].NotAffected)
		}
	})
}
