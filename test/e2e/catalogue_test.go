//go:build e2e

package e2e

import (
	"archive/tar"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// These give Debian's packages the conventions of the official images that the catalogue relies on.
const (
	postgresEntrypoint = `#!/bin/sh
set -e
[ "$1" = postgres ] || exec "$@"
password=$(cat "$POSTGRES_PASSWORD_FILE")
usermod --uid 999 postgres
install -d -o postgres -m 700 "$PGDATA" /run/postgresql
[ -s "$PGDATA/PG_VERSION" ] || gosu postgres initdb --no-sync --pwfile="$POSTGRES_PASSWORD_FILE"
exec gosu postgres "$@"
`
	redisEntrypoint = `#!/bin/sh
set -e
chown redis .
exec setpriv --reuid redis --regid redis --clear-groups "$@"
`
)

// labImages are stand-ins for official images, by their tags in a layout.
type labImages struct {
	layout imagetest.Layout
	byTag  map[string]imagetest.Official
}

// catalogueImages has the tags postgres, redis and caddy. As in the official images, no package owns gosu or the servers in /usr/local.
var catalogueImages = sync.OnceValue(func() labImages {
	images := labImages{
		layout: imagetest.Layout(imagetest.Must(os.MkdirTemp(os.Getenv("LAB_RUN"), "images-"))),
		byTag:  map[string]imagetest.Official{},
	}
	build := func(tag string, root imagetest.Layer, config v1.ImageConfig, files ...string) {
		config.Env = append(config.Env, "PATH=/usr/local/bin:/usr/lib/postgresql/15/bin:/usr/sbin:/usr/bin")
		images.byTag[tag] = images.layout.Official(config, root, imagetest.Gzip(imagetest.Tar(files...)))
		images.layout.Tag(tag, images.byTag[tag].Index)
	}
	entrypoint := []string{"docker-entrypoint.sh"}
	servers := debian(serversRoot)
	build("postgres", debian(postgresRoot),
		v1.ImageConfig{Entrypoint: entrypoint, Cmd: []string{"postgres"}, Env: []string{"PGDATA=/var/lib/postgresql/data"}, StopSignal: "SIGINT"},
		"usr/local/bin/docker-entrypoint.sh="+postgresEntrypoint,
		"usr/local/bin/gosu="+string(imagetest.Must(os.ReadFile(gosuPath))),
		"usr/local/bin/postgres="+fileIn(postgresRoot, "./usr/lib/postgresql/15/bin/postgres"))
	build("redis", servers,
		v1.ImageConfig{Entrypoint: entrypoint, WorkingDir: "/data"},
		"usr/local/bin/docker-entrypoint.sh="+redisEntrypoint)
	build("caddy", servers,
		v1.ImageConfig{Cmd: []string{"caddy"}, Env: []string{"XDG_CONFIG_HOME=/config", "XDG_DATA_HOME=/data"}},
		"usr/local/bin/caddy="+fileIn(serversRoot, "./usr/bin/caddy"))
	return images
})

// fileIn returns a file of one of the lab's root file systems.
func fileIn(root, name string) string {
	file := imagetest.Must(os.Open(root))
	defer file.Close()
	archive := tar.NewReader(imagetest.Must(gzip.NewReader(file)))
	for {
		if imagetest.Must(archive.Next()).Name == name {
			return string(imagetest.Must(io.ReadAll(archive)))
		}
	}
}

var catalogue = imagetest.Must(filepath.Abs("../../catalogue"))

// inLab returns the keys that take a project to the lab, with its modules' images replaced: NAME=TAG in a repository.
func (p *project) inLab(repository string, images ...string) string {
	p.write("advisories/go.json", string(imagetest.Advisory("SAMPLE-0002", "Go", "example.com/not-linked", "1.0.0", "high")))
	keys := fmt.Sprintf("ssh_config: %s\ngate: {advisories: [advisories]}\nimages:\n", sshConfig)
	for _, image := range images {
		name, tag, _ := strings.Cut(image, "=")
		keys += fmt.Sprintf("  %s: %s:%s\n", name, repository, tag)
	}
	return keys
}

const cacheClient = `
requires: [cache]
images: {client: redis}
secrets: {cache: "/etc/${module:name}/password"}
install:
  - id: idle
    type: container
    image: client
    entrypoint: [sleep, infinity]
    init: true
    env: {URL: "redis://${bound:cache:at}:${bound:cache:port}", LOGIN: "${bound:cache:as}"}
    volumes: ["/etc/${module:name}:/own:ro"]
`

// asConsumer runs a Redis command with the password of the node's first client.
func asConsumer(login, command string) string {
	return fmt.Sprintf(`$engine exec outfit_client_idle sh -c 'REDISCLI_AUTH=$(cat /own/password) redis-cli -u $URL --user %s %s 2>&1'`, login, command)
}

func TestRedisGivesEachConsumerAUser(t *testing.T) {
	t.Parallel()
	server, other := boot(t, "podman"), boot(t, "docker")
	p := newProject(t)
	p.module("client", cacheClient)
	p.write("outfit.yaml", fmt.Sprintf(`outfit: 1
name: lab
repositories: [{name: catalogue, source: {type: local, local: {path: %s}}}]
%snodes:
  a: {ssh: %s, modules: [redis, client]}
  b: {ssh: %s, modules: [client, {name: second, module: client}]}
`, catalogue, p.inLab("oci:"+string(catalogueImages().layout), "redis/server=redis", "client/client=redis"), server.name, other.name))
	p.apply().Exits(0)
	p.settled()

	t.Log("each has keys of its own, from its own machine or another, and no admin's commands")
	server.expect(asConsumer("a_client", "set a_client:k near"), "OK")
	other.expect(asConsumer("b_client", "set b_client:k far"), "OK")
	other.try(asConsumer("b_client", "get a_client:k")).Says("NOPERM")
	for _, command := range []string{"flushall", "scan 0", "keys a", "randomkey", "client tracking on bcast", "pubsub channels"} {
		other.try(asConsumer("b_client", command)).Says("NOPERM")
	}
	other.try(asConsumer("b_second", "ping")).Says("WRONGPASS")
	refused(t, server, 6379)

	t.Log("a rotation, a withdrawal and allow_scan restart nothing")
	before := server.containers()
	old := other.run("cat /etc/client/password")
	p.outfit("secret", "rotate", "b/client/cache").Exits(0)
	p.edit("outfit.yaml", ", {name: second, module: client}", "")
	p.edit("outfit.yaml", "nodes:", "settings: {redis: {allow_scan: true}}\nnodes:")
	p.apply().Exits(0)
	if other.run("cat /etc/client/password") == old {
		t.Error("the password wasn't rotated")
	}
	other.expect(asConsumer("b_client", "get b_client:k"), "far")
	other.try(asConsumer("b_client", "scan 0")).Says("b_client:k")
	users := `$engine exec outfit_redis_server sh -c 'REDISCLI_AUTH=$(cat /etc/outfit/admin.secret) redis-cli acl users' | xargs`
	server.expect(users, "a_client b_client default")
	server.expect(containersScript, before)

	t.Log("a consumer on another machine that states the same login has the same keys")
	p.edit("outfit.yaml", "modules: [client]", "modules: [{name: client, login: b_client}]")
	p.edit("outfit.yaml", "[redis, client]", "[redis, client, {name: copy, module: client, login: b_client}]")
	p.apply().Exits(0).Lacks("mint the secret")
	server.expect(strings.Replace(asConsumer("b_client", "get b_client:k"), "outfit_client", "outfit_copy", 1), "far")

	t.Log("the users and the data outlast a new admin password, which restarts it")
	p.outfit("secret", "rotate", "redis/admin").Exits(0)
	p.apply().Exits(0).Says("restarted container redis.server")
	server.expect(users, "a_client b_client default")
	other.expect(asConsumer("b_client", "get b_client:k"), "far")
}
