//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

const containersScript = `for c in $($engine ps -q); do $engine inspect --format '{{.Name}} {{.Id}} {{.State.StartedAt}}' $c; done | sort`

// containers changes whenever one is restarted or replaced.
func (h *host) containers() string { return h.run(containersScript) }

func (h *host) addresses() []string { return []string{h.address, h.address6()} }

// answers dials from the controller, which is outside every mesh.
func answers(t *testing.T, address string, port int) bool {
	conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(t.Context(), "tcp", net.JoinHostPort(address, strconv.Itoa(port)))
	if err == nil {
		imagetest.Check(conn.Close())
	}
	return err == nil
}

func refused(t *testing.T, h *host, port int) {
	t.Helper()
	for _, address := range h.addresses() {
		if answers(t, address, port) {
			t.Errorf("port %d of %s, on %s, answers from outside", port, address, h.engine)
		}
	}
}

// shop is examples/shop, on three hosts.
type shop struct {
	*project
	edge, db, web *host
	upstream      *registrytest.Registry
	// said is all that Outfit has printed, and secrets are all that the nodes have held.
	said    strings.Builder
	secrets map[string]bool
}

var shopTags = []string{"postgres", "caddy"}

func newShop(t *testing.T, databaseEngine, otherEngine string) *shop {
	s := &shop{project: newProject(t), edge: boot(t, databaseEngine), db: boot(t, databaseEngine), web: boot(t, otherEngine), secrets: map[string]bool{}}
	s.upstream = registrytest.Docker(t)
	images := catalogueImages()
	for _, tag := range shopTags {
		s.upstream.Push(images.layout, images.byTag[tag].Index, "library", tag)
	}
	imagetest.Check(os.CopyFS(s.folder, os.DirFS("../../examples/shop")))
	s.edit("outfit.yaml", "every_node:", s.inLab(s.upstream.Host+"/library", "postgres/server=postgres", "shop/app=postgres", "proxy/server=caddy")+"every_node:")
	s.advise()
	s.edit("outfit.yaml", "ssh: edge.example.com", "ssh: "+s.edge.name)
	s.edit("outfit.yaml", "ssh: db1.example.com", "ssh: admin@"+s.db.name)
	s.edit("outfit.yaml", "ssh: web1.example.com", "ssh: "+s.web.name)
	return s
}

// absentSymbol is a critical flaw in each Go program's standard library, in a function that gosu and Caddy don't contain.
const absentSymbol = `{"id": "SAMPLE-0003", "modified": %q, "database_specific": {"severity": "critical"}, "affected": [{
	"package": {"ecosystem": "Go", "name": "stdlib"},
	"ranges": [{"type": "SEMVER", "events": [{"introduced": "0"}, {"fixed": "1.99.0"}]}],
	"ecosystem_specific": {"imports": [{"path": "debug/plan9obj", "symbols": ["NewFile"]}]}}]}`

// advise adds advisories that the default policy must not block. SHOP_ADVISORIES names further sources, of any age.
func (s *shop) advise() {
	s.write("advisories/symbol.json", fmt.Sprintf(absentSymbol, time.Now().Add(-time.Hour).UTC().Format(time.RFC3339)))
	s.write("advisories/platform.json", string(imagetest.Advisory("SAMPLE-0004", "Debian:12", "only-on-riscv64", "2", "critical")))
	s.write("advisories/server.json", string(imagetest.Advisory("SAMPLE-0005", "Bitnami", "postgresql", "15.99.0", "medium")))
	if sources := filepath.SplitList(os.Getenv("SHOP_ADVISORIES")); len(sources) > 0 {
		s.edit("outfit.yaml", "[advisories]", "[advisories, "+strings.Join(sources, ", ")+"], max_advisory_age: 'off'")
	}
}

func (s *shop) hosts() []*host { return []*host{s.edge, s.db, s.web} }

func (s *shop) run(args ...string) clitest.Result {
	s.t.Helper()
	r := s.outfit(args...)
	s.said.WriteString(r.String())
	for _, h := range s.hosts() {
		held := h.run(`cd /etc/outfit 2>/dev/null || exit 0; for f in */*.secret */grants/*; do [ ! -f $f ] || { cat $f; echo; }; done
			sed -n 's/^PrivateKey = //p' /etc/wireguard/outfit0.conf; grep -o 'AGE-SECRET[^"]*' /var/lib/outfit/keys.json; cat */tls.key 2>/dev/null | grep -v KEY- || true`)
		for secret := range strings.FieldsSeq(held) {
			s.secrets[secret] = true
		}
	}
	return r.Exits(0)
}

func (s *shop) visit(address, site string) clitest.Result {
	s.t.Helper()
	return clitest.Execute(s.t, "curl", "--silent", "--noproxy", "*", "--max-time", "20", "--write-out", " %{http_code}",
		"--header", "Host: "+site+".example.com", "http://"+net.JoinHostPort(address, "80"))
}

func inShop(script string) string {
	return fmt.Sprintf("$engine exec outfit_shop_app sh -c '%s' 2>&1", script)
}

func asPostgres(database, sql string) string {
	return fmt.Sprintf("$engine exec outfit_postgres_db psql -U postgres -d %s -Atc %q", database, sql)
}

func (s *shop) containers() string {
	return s.edge.containers() + "\n" + s.db.containers() + "\n" + s.web.containers() + "\n"
}

func (s *shop) restartedNothing(before string) {
	s.t.Helper()
	if now := s.containers(); now != before {
		s.t.Errorf("containers were:\n%s\nand are:\n%s", before, now)
	}
}

func TestTheShop(t *testing.T) {
	t.Parallel()
	for _, order := range [][2]string{{"docker", "podman"}, {"podman", "docker"}} {
		t.Run("database-on-"+order[0], func(t *testing.T) {
			t.Parallel()
			s := newShop(t, order[0], order[1])
			for _, h := range s.hosts() {
				h.run("nft add table inet theirs; nft add chain inet theirs kept")
			}
			s.run("plan").Says("new binding: web1/shop gets database from db1/postgres, as web1_shop", "mint the secret web1/shop/database")
			s.run("apply", "--yes").Says("Applied")
			s.onlyTheHostsPlatformWasFetched()
			s.run("report").Says("<td>web1/shop </td><td>database </td><td>db1/postgres </td>", "its consumers, on web1")
			s.eachAppHasItsOwnLogin()
			s.trafficTakesTheOverlay()
			s.onlyTheProxyIsOpen()
			s.settled()
			s.aBrokenOverlayIsRepaired()
			s.aRotationReachesBothEnds()
			s.aFourthNodeRestartsNothing()
			s.removingAnAppEndsItsLogin()
			s.noSecretShows()
			s.itComesBackAfterAPowerCut()
		})
	}
}

func (s *shop) onlyTheHostsPlatformWasFetched() {
	s.t.Log("of ten platforms only the hosts' was fetched, and its programs in /usr/local were judged")
	s.run("scan", "postgres/server").Says("SAMPLE-0003", "SAMPLE-0005", "weren't judged", "linux/riscv64", "windows/amd64").Lacks("SAMPLE-0004")
	s.run("why", "SAMPLE-0003", "--json").Says("/usr/local/bin/gosu")
	s.run("why", "SAMPLE-0005", "--json").Says("/usr/local/bin/postgres")
	requests := fmt.Sprint(s.upstream.Take())
	for _, tag := range shopTags {
		if fetched := catalogueImages().byTag[tag].PlatformsIn(requests); !slices.Equal(fetched, []string{imagetest.Native}) {
			s.t.Errorf("of %s, the platforms %v were fetched", tag, fetched)
		}
	}
}

func (s *shop) eachAppHasItsOwnLogin() {
	s.t.Log("each app queries the database with its own login, over verified TLS, and can't use another's")
	for site, login := range map[string]string{"shop": "web1_shop", "outlet": "web1_outlet", "reports": "db1_reports"} {
		s.visit(s.edge.address, site).Says(login + " has had 1 visits\n 200")
	}
	s.web.try(inShop("psql -U web1_outlet -d web1_outlet -c select")).Says("password authentication failed")
	s.web.try(inShop("psql -d web1_outlet -c select")).Says("no pg_hba.conf entry")
	s.web.expect(inShop(`echo $PGSSLMODE; psql -Atc "select ssl from pg_stat_ssl where pid = pg_backend_pid()"`), "verify-full\nt")
	s.web.try(inShop("PGSSLROOTCERT=/etc/ssl/certs/ssl-cert-snakeoil.pem psql -c select")).Says("certificate")
	s.web.try(inShop("PGHOSTADDR=$(getent hosts db1.internal | cut -d\" \" -f1) PGHOST=edge.internal psql -c select")).Says("does not match host name")
}

func (s *shop) trafficTakesTheOverlay() {
	s.t.Log("the database sees web1's overlay address, and the two are no peers, so that came through the hub")
	overlay := s.web.run("getent hosts web1.internal | cut -d' ' -f1")
	s.web.expect(inShop(`psql -Atc "select host(inet_client_addr())"`), overlay)
	s.web.expect("ip -br address show outfit0 | grep -c "+overlay+"/; wg show outfit0 endpoints | cut -f2", "1\n"+s.edge.address+":51820")
	s.edge.expect("$engine exec outfit_proxy_server getent hosts web1.internal $(hostname) | cut -d' ' -f1", overlay+"\n127.0.1.1")
}

func (s *shop) onlyTheProxyIsOpen() {
	s.t.Log("from outside only the proxy and SSH answer, on IPv4 and IPv6")
	for _, address := range s.edge.addresses() {
		s.visit(address, "shop").Says("200")
		s.visit(address, "unknown").Says("404")
	}
	refused(s.t, s.db, 5432)
	refused(s.t, s.web, 8080)
	s.db.run("systemd-run --quiet --unit stray busybox httpd -f -p 9999")
	s.db.await("curl -s localhost:9999")
	refused(s.t, s.db, 9999)
	// The proxy's node is in the mesh, but is no consumer.
	s.edge.try("curl -s --max-time 1 db1.internal:5432").Exits(28)
	// Nor does it help to take a consumer's overlay address, and come by another way.
	borrowed := s.web.run("getent hosts web1.internal | cut -d' ' -f1")
	s.db.run("nft add chain inet theirs count '{ type filter hook prerouting priority 0; }'; nft add rule inet theirs count iifname eth0 ip saddr " + borrowed + " counter")
	s.edge.try(fmt.Sprintf("ip address add %s dev lo; trap 'ip address del %[1]s/32 dev lo' EXIT; curl -s --max-time 1 --interface %[1]s %s:5432", borrowed, s.db.address)).Exits(28)
	s.db.expect("nft list chain inet theirs count | grep -o 'packets [0-9]*'", "packets 0")
	s.db.expect("nft list chain inet theirs kept | grep -c kept", "1")
}

func (s *shop) aBrokenOverlayIsRepaired() {
	s.t.Log("a broken overlay is drift, and mending it restarts no container")
	before := s.containers()
	s.db.run("ip link delete outfit0")
	s.web.run("ip -4 address flush outfit0")
	s.edge.run("wg set outfit0 peer $(wg show outfit0 peers | head -1) remove")
	s.run("plan").Says("the interface outfit0 is missing", "outfit0 has lost its address", "outfit0 has other peers than /etc/wireguard/outfit0.conf lists")
	s.run("apply", "--yes").Says("Applied")
	clitest.Await(s.t, "the shop", func() bool { return strings.HasSuffix(s.visit(s.edge.address, "shop").Stdout, "200") })
	s.restartedNothing(before)
	s.settled()
}

func (s *shop) aRotationReachesBothEnds() {
	s.t.Log("a rotation reaches both ends in one apply")
	before := s.containers()
	s.web.run("cp -p /etc/outfit/shop/pgpass /etc/outfit/shop/old")
	s.run("secret", "rotate", "web1/shop/database")
	s.run("secret", "rotate", "postgres/admin")
	s.run("apply", "--yes").Says("its secret database is new")
	s.visit(s.edge.address, "shop").Says("web1_shop has had", "200")
	s.web.try(inShop("PGPASSFILE=/app/old psql -c select")).Says("password authentication failed")
	s.db.expect(`$engine exec outfit_postgres_db sh -c 'PGPASSWORD=$(cat /etc/outfit/admin.secret) psql -h 127.0.0.1 -U postgres -Atc "select 1"'`, "1")

	// The shop's container mounts its secret's folder, and no run follows that secret.
	own := regexp.MustCompile(`outfit_shop_app .*`)
	now := s.containers()
	if own.FindString(now) == own.FindString(before) || own.ReplaceAllString(now, "") != own.ReplaceAllString(before, "") {
		s.t.Errorf("only the shop should have restarted, but containers were:\n%s\nand are:\n%s", before, now)
	}
}

func (s *shop) aFourthNodeRestartsNothing() {
	s.t.Log("a fourth node's name reaches running containers")
	before, fourth := s.containers(), boot(s.t, "none")
	s.edit("outfit.yaml", "nodes:\n", fmt.Sprintf("nodes:\n  spare: {ssh: %s, site: lyon}\n", fourth.name))
	s.run("apply", "--yes")
	s.restartedNothing(before)
	address := fourth.run("ip -br -4 address show outfit0 | grep -o '[0-9.]*/' | tr -d /")
	s.web.expect(inShop(`getent hosts spare.internal localhost | cut -d" " -f1`), address+"\n::1")
	s.edge.expect("$engine exec outfit_proxy_server getent hosts spare.internal | cut -d' ' -f1", address)
	s.web.run("busybox ping -c1 -W10 spare.internal")
	s.db.await("busybox ping -c1 -W1 spare.internal")
}

func (s *shop) removingAnAppEndsItsLogin() {
	s.t.Log("removing an app ends its login, keeps its data and restarts nothing else")
	var before strings.Builder
	for line := range strings.Lines(s.containers()) {
		if !strings.Contains(line, "outfit_outlet_app") {
			before.WriteString(line)
		}
	}
	s.web.run("cp -p /etc/outfit/outlet/pgpass /etc/outfit/shop/outlet")
	asOutlet := inShop("PGPASSFILE=/app/outlet psql -U web1_outlet -d web1_outlet -c select")
	s.web.run(asOutlet)
	s.edit("outfit.yaml", "      - {name: outlet, module: shop}\n", "")
	s.edit("outfit.yaml", "  outlet: {host: outlet.example.com}\n", "")
	progress := s.run("apply", "--yes").Says("withdrawn binding: web1/outlet no longer gets database").Stderr
	if stopped := strings.Index(progress, "removed container outlet.app"); stopped < 0 || stopped > strings.Index(progress, "ran postgres.logins") {
		s.t.Errorf("the login didn't go after the app:\n%s", progress)
	}
	s.web.try(asOutlet).Says("password authentication failed")
	s.db.expect(asPostgres("web1_outlet", "select count(*), (select rolcanlogin from pg_roles where rolname = 'web1_outlet') from visits"), "1|f")
	s.visit(s.edge.address, "outlet").Says("404")
	s.visit(s.edge.address, "shop").Says("200")
	s.restartedNothing(before.String())
	s.settled()
}

func (s *shop) noSecretShows() {
	s.t.Log("no secret is in the project, any output, any journal or any command line")
	for _, args := range [][]string{{"render", "db1"}, {"render", "web1"}, {"secret", "list"}, {"node", "list"}, {"status", "--json"}, {"plan", "--json"}} {
		s.run(args...)
	}
	places := map[string][]byte{"the output": []byte(s.said.String())}
	files := os.DirFS(s.folder)
	imagetest.Check(fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if info, _ := entry.Info(); err == nil && info.Mode().IsRegular() && (info.Size() < 10<<20 || !strings.Contains(path, "blobs")) {
			places[filepath.Join("the project", path)], err = fs.ReadFile(files, path)
		}
		return err
	}))
	for _, h := range s.hosts() {
		places["the journals, ledger, containers or command lines of "+h.name] = []byte(h.run(`journalctl --output=export --no-pager
			cat /var/lib/outfit/ledger.json /var/lib/outfit/journal /proc/[0-9]*/cmdline 2>/dev/null || true
			for c in $($engine ps -q); do $engine inspect $c; $engine logs $c 2>&1; done`))
	}
	if len(s.secrets) < 15 {
		s.t.Errorf("only %d secrets were found on the nodes", len(s.secrets))
	}
	for place, content := range places {
		for secret := range s.secrets {
			if bytes.Contains(content, []byte(secret)) {
				s.t.Errorf("a secret is in %s", place)
			}
		}
	}
}

func (s *shop) itComesBackAfterAPowerCut() {
	s.t.Log("after a power cut the filter is loaded before the overlay, and that before any container")
	s.db.run("sync")
	s.db.reboot()
	clitest.Await(s.t, "the shop", func() bool { return strings.HasSuffix(s.visit(s.edge.address, "shop").Stdout, "200") })
	refused(s.t, s.db, 5432)
	engineUnit := map[string]string{"docker": "docker", "podman": "outfit-containers"}[s.db.engine]
	s.db.run(`at() { systemctl show --value -p $1TimestampMonotonic $2; }
		test $(at ActiveEnter outfit-filter) -gt 0 -a $(at ActiveEnter outfit-filter) -le $(at InactiveExit outfit-overlay)
		test $(at ActiveEnter outfit-overlay) -le $(at InactiveExit ` + engineUnit + ")")
	s.settled()
}

func TestCopiesOfTheShopShareOneDatabase(t *testing.T) {
	t.Parallel()
	s := newShop(t, "docker", "podman")
	s.edit("outfit.yaml", "      - {name: outlet, module: shop}\n", "")
	s.edit("outfit.yaml", "      - {name: reports, module: shop}\n", "")
	s.edit("outfit.yaml", "  outlet: {host: outlet.example.com}\n  reports: {host: reports.example.com}\n", "")
	s.apply().Exits(0)
	s.visit(s.edge.address, "shop").Says("web1_shop has had 1 visits")

	t.Log("a second copy behind the host name must share the login, and then has the first one's rows")
	const (
		first  = "      - {name: shop, login: web1_shop}\n"
		second = "      - {login: web1_shop, name: shop}\n"
		count  = `psql -Atc "select current_user, count(*) from visits"`
	)
	rows := s.web.run(inShop(count))
	before := s.web.containers()
	s.edit("outfit.yaml", "      - postgres\n", "      - postgres\n      - {name: shop}\n")
	s.outfit("apply", "--yes").Exits(2).Says("share the route shop.example.com", "{name: shop, login: web1_shop}")
	s.edit("outfit.yaml", "      - shop\n", first)
	s.edit("outfit.yaml", "      - {name: shop}\n", second)
	s.apply().Exits(0).Lacks("mint the secret")
	s.db.expect(inShop(count), rows)
	s.web.expect(inShop(count), rows)
	s.web.expect(containersScript, before)

	t.Log("the login and the rows outlive the copy that had them first")
	s.edit("outfit.yaml", "    modules:\n"+first, "    modules: []\n")
	s.apply().Exits(0)
	s.db.expect(inShop(count), rows)
	s.visit(s.edge.address, "shop").Says("web1_shop has had 2 visits")
}
