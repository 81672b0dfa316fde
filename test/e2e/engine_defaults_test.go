//go:build e2e

package e2e

import (
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

const idler = `type: container, image: box, command: [sleep, "1000"], stop_timeout: 0`

func TestLogFilesGetALimitUnlessTheyHaveOne(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		p := newProject(t)
		p.box(v1.ImageConfig{})
		p.only(h, "app")
		p.module("app", boxImages+`install:
  - {id: plain, network: none, `+idler+`}
  - {id: own, network: none, logging: {driver: json-file, options: {max-size: 1m}}, `+idler+`}
  - {id: other, network: none, logging: {driver: journald}, `+idler+`}`)
		limits := `docker inspect --format '{{.HostConfig.LogConfig.Config}}' `
		want := "map[max-file:3 max-size:10m]\nmap[max-size:1m]\nmap[]"
		limitEngine := `echo '{"log-opts": {"max-size": "1g"}}' >/etc/docker/daemon.json; systemctl restart docker`
		wantThen := "map[max-size:1g]"
		if h.engine == "podman" {
			const set = `sed -i '/^.containers.$/a `
			h.run(set + `log_driver = "k8s-file"' /etc/containers/containers.conf; systemctl stop podman.service`)
			limits = `limits() { for name; do echo $(ps -o args= -p $(podman inspect --format '{{.State.ConmonPid}}' $name) | grep -o 'size-max [0-9]*'); done; echo end; }; limits `
			want = "size-max 30000000\nsize-max 1000000\n\nend"
			limitEngine = set + `log_size_max = 999999' /etc/containers/containers.conf; systemctl stop podman.service`
			wantThen = "size-max 999999\nend"
		}
		p.apply().Exits(0)
		h.expect(limits+"outfit_app_plain outfit_app_own outfit_app_other", want)

		t.Log("the engine's own limit is left alone")
		h.run("$engine rm -f outfit_app_plain; " + limitEngine)
		p.apply().Exits(0)
		h.expect(limits+"outfit_app_plain", wantThen)
	})
}

func TestModulesGetNetworksWhenDockersPoolsAreUsedUp(t *testing.T) {
	t.Parallel()
	h := boot(t, "docker")
	h.run(`for subnet in 172.18.0.0/15 172.20.0.0/14 172.24.0.0/13 192.168.0.0/16; do docker network create --subnet $subnet $subnet; done
		ip route add 10.224.0.0/23 via ` + controllerAddress)
	h.try("docker network create one-more").Exits(1).Says("address pool")
	p := newProject(t)
	p.box(v1.ImageConfig{})
	p.module("a", boxImages+"install: [{id: idle, "+idler+"}]")
	p.module("b", boxImages+"install: [{id: idle, "+idler+"}]")
	p.nodes("one: {ssh: "+h.name+", modules: [a, b]}", "far: {ssh: far.invalid, address: 10.224.2.7}")
	p.outfit("apply", "--yes", "one").Exits(0)
	h.expect(`docker network inspect --format '{{(index .IPAM.Config 0).Subnet}}' outfit_a outfit_b`, "10.224.3.0/24\n10.224.4.0/24")
}
