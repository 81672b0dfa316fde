package composeimport

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/schema"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// imported takes a Compose file, and then pairs of a further file's name and content.
func imported(t *testing.T, compose string, more ...string) (*Module, *spec.Module) {
	t.Helper()
	folder := filepath.Join(t.TempDir(), "shop")
	for pair := range slices.Chunk(append(more, "compose.yaml", compose), 2) {
		imagetest.WriteFile(filepath.Join(folder, pair[0]), []byte(pair[1]))
	}
	m, err := Read(t.Context(), []string{filepath.Join(folder, "compose.yaml")}, filepath.Join(folder, "modules"))
	if err != nil {
		t.Fatalf("%s: %v", compose, err)
	}
	var faults yamldoc.Faults
	parsed := spec.ParseModule("module.yaml", m.Manifest, &faults)
	for _, entry := range parsed.Install {
		if !strings.Contains(entry.Flat(), "${setting:") {
			spec.DecodeResource(entry, &faults)
		}
	}
	if len(faults) > 0 {
		t.Fatalf("%v\n%s", faults.Err(), m.Manifest)
	}
	return m, parsed
}

// Each case has a service's keys, and a part of the manifest, whose comment has the notes.
var services = [][2]string{
	{`entrypoint: "", command: a b`, "entrypoint: [a, b]\n"},
	{`entrypoint: [a], command: "b 'c d'"`, "entrypoint: [a]\n    command: [b, c d]\n"},
	{`command: []`, "command: an image's own can only be cleared"},
	{`environment: {A: "$${setting:a} $${HOME}", B: no, C: "", D: "null"}`, "A: $${setting:a} ${HOME}\n      B: 'no'\n      C: ''\n      D: 'null'\n"},
	{`environment: [OUTFIT_TEST_UNSET]`, "OUTFIT_TEST_UNSET: left out"},
	{`ports: ["8000-8001:80-81", "[::1]:53:53/udp", "30000:1", "2", "9000-9005:3"]`, "['8000:80', '8001:81', '[::1]:53:53/udp', '30000:1', '30001:2', '9000:3']"},
	{`ports: ["1:1/sctp"]`, "ports: left out"},
	{`ports: ["80:80", "127.0.0.1:80:81"]`, "published already"},
	{`network_mode: host, ports: ["80:80"]`, "nothing is published"},
	{`volumes: [/data, "/:/host:ro,rslave"]`, "- a-data:/data\n      - /:/host:ro\n"},
	{`volumes: ["/:/host:ro,rslave"]`, "bind.propagation: not translated"},
	{`volumes: ["~/.ssh:/keys:ro"]`, "it is in your home"},
	{`volumes: [".:/app:ro"]`, "it is a whole project"},
	{`volumes: ["./conf:/data"]`, "path: ${setting:data}/conf\n    mode: write"},
	{`volumes: ["./conf:/etc/conf.d"]`, "source: files/conf/a.conf"},
	{`volumes: ["./conf:/etc/app"]`, "is taken for configuration"},
	{`volumes: ["./conf:/etc/app"]`, "mode: '0644'\n    seed: true\n"},
	{`volumes: ["./conf:/a:ro", "./conf/a.conf:/etc/a.conf"]`, "mode: '0644'\n    seed: true\n"},
	{`volumes: ["./conf:/etc/app:ro"]`, "mode: '0644'\n  - id: a\n"},
	{`volumes: ["./conf:/usr/share/elasticsearch/data"]`, "a service may write to it"},
	{`volumes: ["./conf/a.conf:/app/db.json"]`, "a service may write to it"},
	{`volumes: ["~/data:/a", "./data:/b"]`, "- ${setting:data}/outside/data:/a\n      - ${setting:data}/data:/b\n"},
	{`volumes: ["./paperless-ngx/data:/data"], environment: {DBPASS: paperless-ngx}`, "paperless-ngx/data:/data"},
	{`command: server /data, environment: {PASSWORD: server, PUID: "1000", A_PASS: "1000"}`, "command: [server, /data]"},
	{`environment: {NEO4J_AUTH: "neo4j/${PW}"}`, "check the text around them"},
	{`command: --requirepass abc`, `exec $(command -v docker-entrypoint.sh) --requirepass "${OUTFIT_REQUIREPASS}"`},
	{`environment: {PASSWORD: abc$Def9, A: "${OUTFIT_TEST_UNSET}"}`, "#   $: one that isn't written $$ starts a variable that isn't set, and is cut out with it; `docker compose config` names it\n#   ${OUTFIT_TEST_UNSET}: isn't set"},
	{`volumes: ["./conf:/a:ro", "./conf/db:/b"]`, "path: ${setting:data}/conf\n    mode: read"},
	{`volumes: ["../outside.conf:/a:ro,z"]`, "/opt/outfit/shop/files/outside/outside.conf:/a:ro,z"},
	{`volumes: [{type: image, source: b, target: /b}]`, "type image is not translated"},
	{`extra_hosts: ["a:10.0.0.1", "b:host-gateway"]`, "hosts: ['a:10.0.0.1']"},
	{`devices: [/dev/a, "/dev/b:/dev/c:r"], cap_add: [NET_ADMIN], init: true, stop_grace_period: 90s, mem_limit: 1g, cpus: 0.25`,
		"devices: ['/dev/a:/dev/a:rwm', '/dev/b:/dev/c:r']\n    cap_add: [NET_ADMIN]\n    init: true\n    memory: 1024Mi\n    cpus: '0.25'\n    stop_timeout: 1m30s\n"},
	{`healthcheck: {test: "a || exit 1", start_period: 20m}`, "timeout: 30m0s"},
	{`healthcheck: {disable: true}`, "healthcheck: false"},
	{`healthcheck: {test: [NONE]}`, "healthcheck: false"},
	{`healthcheck: {interval: 1s}`, "it has no test"},
	{`init: true`, "didn't always restart a; here a container must stay up"},
	{`logging: {driver: json-file, options: {max-size: 1m, max-file: 2}}`, "logging: {driver: json-file, options: {max-file: '2', max-size: 1m}}\n"},
	{`logging: {driver: splunk, options: {splunk-token: abc123}}`, "splunk-token: left out"},
	{`ports: ["80:80"], healthcheck: {test: "a"}`, "update: stop-first\n"},
	{`deploy: {update_config: {order: stop-first}}`, "update: stop-first\n"},
	{`deploy: {update_config: {order: start-first}}`, "update: start-first\n"},
	{`deploy: {update_config: {order: start-first, delay: 5s}}`, "update_config.delay: not translated"},
	{`deploy: {update_config: {order: start-first}}, network_mode: host`, "it stops first, since it uses the machine's network"},
	{`deploy: {update_config: {order: start-first}}, ports: ["53:53/udp"]`, "it stops first, since it publishes a UDP port"},
	{`scale: 3, volumes: ["./conf:/a:ro"]`, "update: stop-first\n    replicas: 3\n"},
	{`deploy: {replicas: 2}, ports: ["8000-8001:80"]`, "replicas: 2\n"},
	{`deploy: {replicas: 2, update_config: {order: start-first}}, volumes: ["./uploads:/u"]`, "update: start-first\n    replicas: 2\n"},
	{`scale: 2, volumes: ["./uploads:/u"]`, "not 2 times, since replicas would write to one mount"},
	{`deploy: {replicas: 2, update_config: {order: start-first}}, volumes: [/scratch]`, "would share its anonymous volume"},
	{`scale: 2, network_mode: host`, "not 2 times, since it uses the machine's network"},
	{`scale: 65`, "not 65 times"},
	{`networks: {default: {aliases: [b]}}`, "networks.default.aliases: not translated"},
	{`security_opt: [no-new-privileges], ulimits: {nofile: 10}`, "security_opt: not translated\n#   services.a.ulimits: not translated"},
}

func TestWhatBecomesOfAServicesKeys(t *testing.T) {
	for _, c := range services {
		m, _ := imported(t, "services: {a: {image: a, "+c[0]+"}}", "conf/a.conf", "a", "../outside.conf", "b")
		if !strings.Contains(string(m.Manifest), c[1]) {
			t.Errorf("%s: want %q in:\n%s", c[0], c[1], m.Manifest)
		}
	}
}

func TestTheKeysThatCountAsHandledAreComposesOwn(t *testing.T) {
	for _, key := range slices.Concat(everyServiceKeys, containerKeys) {
		if !strings.Contains(schema.Schema, `"`+key+`": {`) {
			t.Errorf("Compose has no key %s", key)
		}
	}
}

func TestServicesKeepTheirOrderAndAnyNameIsMadeValid(t *testing.T) {
	m, parsed := imported(t, `name: x-outfit
services:
  a.b: {image: "oci:1", depends_on: {job: {condition: service_completed_successfully}, Z_z: {condition: service_healthy}}}
  job: {image: b, command: work, ports: ["1:1"], depends_on: [x-db]}
  x-db: {image: b, healthcheck: {test: [CMD, ok]}}
  Z_z: {image: c}
  tunnelled: {image: c, network_mode: "service:Z_z"}`)
	var order []string
	for _, entry := range parsed.Install {
		order = append(order, entry.Get("id").Text+" "+entry.Get("type").Text)
	}
	if got := strings.Join(order, ", "); got != "Z_z container, x-db container, job run, a-b container" || m.Name != "xoutfit" {
		t.Errorf("%s has %s", m.Name, got)
	}
	for _, want := range []string{"a-b: docker.io/library/oci:1", "is named a-b", "services.job.ports: not translated", "tunnelled: left out", "give Z_z a `ready`"} {
		if !strings.Contains(string(m.Manifest), want) {
			t.Errorf("want %q in:\n%s", want, m.Manifest)
		}
	}
}

func TestNoSecretReachesTheModule(t *testing.T) {
	t.Setenv("FROM_SHELL_TOKEN", "value-shell")
	m, _ := imported(t, `services:
  a:
    image: a
    env_file: a.env
    environment:
      - URL=db://u:${DB_PASSWORD}@db
      - OTHER=${PLAIN_NAME}
      - ADMIN=${ADMIN_PASS:-value-default}
      - FROM_SHELL_TOKEN
      - LATER=${LATER_KEY:?}
      - PRICE=$$${DB_PASSWORD}
    command: [serve, --api-key, value-flag, "--secret=value two words"]
    healthcheck: {test: [CMD, redis-cli, -a, value-check, ping]}
    labels: {a.token: value-label, b: "${DB_PASSWORD}"}
    user: ${DB_PASSWORD}
    volumes: ["./conf:/conf:ro", "./${DB_PASSWORD}:/x", "./a.env:/.env:ro"]
    secrets: [file, variable, outside]
    configs: [inline]
    logging: {options: {token: value-log}}
secrets: {file: {file: ./s}, variable: {environment: PLAIN_SECRET_SOURCE}, outside: {external: true}}
configs: {inline: {content: "login ${DB_PASSWORD}"}}`,
		".env", "DB_PASSWORD=value-db\nPLAIN_NAME=copy of ${DB_PASSWORD}\nPLAIN_SECRET_SOURCE=value-variable", "a.env", "SMTP_PASS=value-smtp\nDSN=host=db password=value-dsn",
		"s", "value-file\n", "conf/app.ini", "[db]\npassword = value-ini\nagain = value-db\n", "conf/tls.key", "value-key", "conf/blob", "\x00value-db")
	written := string(m.Manifest) + string(imagetest.Must(json.Marshal(m.Secrets)))
	for name, file := range m.Files {
		written += name + string(file.Content)
	}
	if strings.Contains(written, "value-") || strings.Contains(written, "two words") || strings.Contains(written, "outfit0secret") {
		t.Errorf("a secret is in:\n%s", written)
	}
	values := map[string]bool{}
	for _, secret := range m.Secrets {
		values[secret.Value] = true
	}
	const want = ",\x00value-db,$value-db,value two words,value-check,value-db,value-default,value-dsn,value-file,value-flag,value-ini,value-key,value-shell,value-smtp,value-variable"
	if got := strings.Join(slices.Sorted(maps.Keys(values)), ","); got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestAPasswordThatIsAlsoANameIsReplacedOnlyWhereItIsAPassword(t *testing.T) {
	m, _ := imported(t, `services:
  db: {image: postgres, environment: {POSTGRES_USER: postgres, POSTGRES_PASSWORD: postgres}, command: postgres -c a=1}
  app: {image: a, environment: {URL: "postgres://postgres:postgres@db/postgres"}}`)
	if last := m.Notes[len(m.Notes)-1].Text; !strings.Contains(last, "can guess it") || strings.Contains(string(m.Manifest), "guess") {
		t.Errorf("the last note is %q, and the manifest:\n%s", last, m.Manifest)
	}
	secret := "${secret:" + strings.TrimPrefix(m.Secrets[0].Name, "shop/") + "}"
	for _, want := range []string{"POSTGRES_USER: postgres", "[postgres, -c, a=1]", "postgres://postgres:" + secret + "@db/postgres", "POSTGRES_PASSWORD: " + secret} {
		if !strings.Contains(string(m.Manifest), want) {
			t.Errorf("want %q in:\n%s", want, m.Manifest)
		}
	}
}

func TestAnErrorDoesNotRepeatAPassword(t *testing.T) {
	for compose, env := range map[string]string{
		"env_file: .env": `A_PASSWORD="hunter2`, "env_file: [.env]": "A_PASSWORD hunter2!", `environment: {A_PASSWORD: "hunter2${a"}`: "", "env_file:  .env": "A_PASSWORD=hunter2${",
	} {
		folder := t.TempDir()
		imagetest.WriteFile(folder+"/.env", []byte(env))
		imagetest.WriteFile(folder+"/compose.yaml", []byte("services: {a: {image: a, "+compose+"}}"))
		if _, err := Read(t.Context(), []string{folder + "/compose.yaml"}, "/modules"); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", compose, err)
		}
	}
}

func TestAMountedFolderKeepsItsEmptyOnesAndAFileOfManySecretsIsOne(t *testing.T) {
	many := ""
	for n := range mostSecrets + 1 {
		many += fmt.Sprintf("password = value-%d\n", n)
	}
	empty := t.TempDir()
	imagetest.WriteFile(empty+"/site/logins.ini", []byte(many))
	imagetest.WriteFile(empty+"/compose.yaml", []byte("services: {a: {image: a, volumes: ['./site:/site:ro']}}"))
	imagetest.Check(os.Mkdir(empty+"/site/cache", 0o750))
	m := imagetest.Must(Read(t.Context(), []string{empty + "/compose.yaml"}, "/modules"))
	if len(m.Secrets) != 1 || m.Secrets[0].Value != many || len(m.Files) > 0 || !strings.Contains(string(m.Manifest), "id: site-cache\n    type: directory") {
		t.Errorf("%d secrets in:\n%s", len(m.Secrets), m.Manifest)
	}
}

func TestACommandGetsItsSecretAsOneWordOfData(t *testing.T) {
	for command, want := range map[string]string{ //nolint:gosec // no credential
		`[printf, "<%s>", "it's", "--to=a b${PW}"]`:                   "<it's><--to=a bHERE>",
		`[sh, -c, "printf '<%s>' ${PW} \"a${PW}\" 'b${PW}' $$EMPTY"]`: "<HERE><aHERE><bHERE>",
	} {
		const awkward = `"; $(exit 1) ' *`
		_, parsed := imported(t, "services: {a: {image: a, command: "+command+"}}")
		container := spec.DecodeResource(parsed.Install[0], new(yamldoc.Faults)).(*spec.Container)
		cmd := exec.CommandContext(t.Context(), container.Command[0], container.Command[1:]...)
		cmd.Env = []string{"OUTFIT_PW=" + awkward, "PATH=/usr/bin:/bin"}
		if got := string(imagetest.Must(cmd.Output())); got != strings.ReplaceAll(want, "HERE", awkward) || container.Env["OUTFIT_PW"] != "${secret:pw}" {
			t.Errorf("%q prints %s", container.Command, got)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, c := range services[:6] {
		f.Add("services: {a: {image: a, " + c[0] + "}}")
	}
	f.Add("services: {a: {image: a, volumes: [{type: bind}]}}")
	f.Fuzz(func(t *testing.T, compose string) {
		// These would read what lies outside the test's folder.
		if strings.Contains(compose, "..") || strings.Contains(compose, "file") || strings.Contains(compose, "include") || strings.Contains(compose, "~") {
			t.Skip()
		}
		file := filepath.Join(t.TempDir(), "compose.yaml")
		imagetest.WriteFile(file, []byte(compose))
		var faults yamldoc.Faults
		if m, err := Read(t.Context(), []string{file}, "/modules"); err == nil {
			spec.ParseModule("module.yaml", m.Manifest, &faults)
			if len(faults) > 0 {
				t.Errorf("%v\n%s", faults.Err(), m.Manifest)
			}
		}
	})
}
