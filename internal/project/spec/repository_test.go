package spec

import (
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/base/yamldoc"
)

func TestFaultsInRepositoriesAndResolution(t *testing.T) {
	source := func(kind, keys string) string {
		return "repositories: [{name: a, source: {type: " + kind + ", " + kind + ": {" + keys + "}}}]"
	}
	for text, want := range map[string]string{
		"repositories: [{name: a}]":                                        `"source" is required`,
		"repositories: [{name: a, type: tools}]":                           `unknown repository type "tools"`,
		"repositories: [{name: a, priority: high}]":                        "expected a whole number",
		"repositories: [{name: a, cache_ttl: soon}]":                       "is not a duration",
		"repositories: [{name: a, source: {type: svn}}]":                   `unknown source type "svn"`,
		"repositories: [{name: a, source: {type: oci}}]":                   `needs the block "oci"`,
		"repositories: [{name: a, source: {type: oci, local: {path: x}}}]": `takes no "local" block`,
		"repositories: [{name: a, version: v3, source: {type: oci}}]":      "needs a gitea source",
		"repositories: [{name: a, version: --upload-pack=x}]":              "is not the name of a git branch",
		"repositories: [{name: a}, {name: a}]":                             `already a repository named "a"`,
		source("local", ""):                                                `"path" is required`,
		source("oci", "registry: 'https://r.example', namespace: m"):       "is not a registry's HOST",
		source("oci", "registry: r.example, namespace: Modules"):           "is not a path in a registry",
		source("oci", "registry: r.example"):                               `"namespace" is required`,
		source("oci", "platform: amd64"):                                   "is not a platform",
		source("oci", "media_type: tar"):                                   "is not a media type",
		source("oci", "tls_enabled: false, insecure_skip_verify: true"):    "has no effect",
		source("gitea", "url: git.example"):                                "is not a whole URL",
		source("gitea", "url: 'ssh://-oProxyCommand=x'"):                   "is not a whole URL",
		source("gitea", "organization: ../x"):                              "is not the name of an organization",
		source("gitea", "branch: a..b"):                                    "is not the name of a git branch",
		source("gitea", "url: 'ssh://git.example', auth_token_path: t"):    "a token has no use",
		source("gitea", "url: 'http://git.example', auth_token_path: t"):   "in the clear",
		source("http", "url: 'http://m.example', auth_header: SECRET"):     "in the clear",
		source("http", "url: 'https://me:SECRET@m.example'"):               "takes no login or query",
		source("http", "url: 'https://m.example/?token=SECRET'"):           "takes no login or query",
		source("http", "url: 'https://${env:HOST}/'"):                      "is not a whole URL",
		source("http", "url: 'ssh://m.example'"):                           "needs an https or http URL",
		source("http", "url: 'https://m.example', tls_enabled: false"):     "goes only with an http URL",
		source("http", "basic_auth: true, username: me"):                   "basic_auth needs a password",
		source("http", "password: SECRET"):                                 "add basic_auth: true",
		source("http", "auth_header: 'SECRET ${setting:x}'"):               "the only placeholder",
		"resolution: {strategy: newest}":                                   `unknown strategy "newest"`,
		"resolution: {conflict_strategy: priority}":                        "unknown conflict strategy",
		"resolution: {max_depth: 0}":                                       "from 1 to 100",
		"resolution: {max_depth: 101}":                                     "from 1 to 100",
		"modules: {a: latest}":                                             "is not a version constraint",
		"nodes: {a: {ssh: a, providers: {database: a/b/c}}}":               "is not a provider",
	} {
		var faults yamldoc.Faults
		ParseProject("outfit.yaml", []byte("outfit: 1\nname: p\n"+text), &faults)
		if err := faults.Err(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s: %v, want %s", text, err, want)
		}
	}
}

func TestFaultsInAModulesManifest(t *testing.T) {
	for text, want := range map[string]string{
		"min_provisioning_version: soon":        "is not a semantic version",
		"dependencies: {base: newest}":          "is not a version constraint",
		"dependencies: {Base: ^1}":              "must be a DNS label",
		"dependencies: {a: ^1}":                 "can't depend on itself",
		"dependencies: {b: ^1}, conflicts: [b]": "can't both depend on b",
		"requires: [mail], optional: [mail]":    `"mail" is listed twice`,
		"provides: [Data Base]":                 "must be a DNS label",
		"homepage: example":                     "is not an http or https URL",
		"repository: example":                   "is not a URL",
		"type: service":                         "unknown module type",
	} {
		var faults yamldoc.Faults
		ParseModule("module.yaml", []byte("{name: a, version: 1.0.0, "+text+"}"), &faults)
		if err := faults.Err(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %s", text, err, want)
		}
	}
}
