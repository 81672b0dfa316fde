//go:build e2e

package frozen

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/labtest"
)

// machines are the lab's numbers of the nodes, which are named for their engines. They decide the addresses in a fixture.
var machines = map[string]int{"docker": 200, "podman": 201}

const (
	// describeEngine lists all that tells Outfit which container, volume, network and image is its own, and current.
	describeEngine = `
$engine inspect --format '{{.Name}}{{range $key, $value := .Config.Labels}}
  {{$key}}={{$value}}{{end}}' $($engine ps -aq) | grep -v '^  io\.'
$engine inspect --format '{{range .Mounts}}mount {{.Destination}} {{or .Name .Source}}
{{end}}' $($engine ps -aq) | sort
$engine volume ls --format 'volume {{.Name}}' | sort
$engine network ls --format 'network {{.Name}}' | grep outfit
$engine images --format 'image {{.Repository}}:{{.Tag}}'`
	// describeMachine lists what Outfit changes, but for its own folder and the data in volumes.
	describeMachine = `cat /etc/hosts /etc/issue; find /etc /srv -mindepth 1 | sort; systemctl is-active ssh idle || true
nft list tables | grep outfit || true; ip -brief link | grep -v 'docker0\|eth0'; $engine ps -aq; $engine images -q; $engine network ls | grep outfit || true`
)

// newDefaults are what a container gets when it is next made. They are outside its fingerprint, the label dev.outfit.spec.
var newDefaults = regexp.MustCompile(`(?m)^(  dev\.outfit\.(machine-ports|no-grace)=|mount /\.outfit-guard ).*\n`)

// fleet is a site whose nodes are the lab's hosts.
type fleet struct{ *site }

func bootFleet(s *site) fleet {
	labtest.Require()
	for engine, number := range machines {
		labtest.Boot(s.t, number, engine)
	}
	return fleet{s}
}

func (f fleet) run(engine, script string) string {
	f.t.Helper()
	return labtest.Try(f.t, machines[engine], script, "engine="+engine).Exits(0).Stdout
}

// outfit is the built one, which has an agent to send.
func (f fleet) outfit(args ...string) clitest.Result {
	f.t.Helper()
	f.write("ssh_config", "Include "+labtest.SSHConfig()+"\n")
	defer f.remove("ssh_config")
	cmd := exec.CommandContext(f.t.Context(), imagetest.Must(filepath.Abs("../../bin/outfit")), args...)
	cmd.Dir, cmd.Env = f.path("site"), []string{"HOME=" + f.path("home"), "PATH=" + os.Getenv("PATH")}
	return clitest.Show(f.t, cmd)
}

func (f fleet) copyFiles(from, to string, names ...string) {
	f.t.Helper()
	const script = `from=$1 to=$2; shift 2; mkdir -p "$to"; tar -C "$from" -c "$@" | tar -C "$to" -x --no-overwrite-dir --keep-directory-symlink`
	clitest.Run(f.t, exec.CommandContext(f.t.Context(), "bash", append([]string{"-eo", "pipefail", "-c", script, "copy", from, to}, names...)...)).Exits(0)
}

func TestFreezeHosts(t *testing.T) {
	f := bootFleet(siteToFreeze(t, hostsSuffix, "host-inputs"))
	f.write("site/advisories/unrelated.json", string(imagetest.Advisory("SAMPLE-0000", "Debian:12", "not-installed", "1", "high")))
	layout, layer := imagetest.Layout(f.path("site/box")), imagetest.Gzip(imagetest.Tar(imagetest.Debian("libdemo 1.0-1")...))
	config := v1.ImageConfig{Volumes: map[string]struct{}{"/data/declared": {}}}
	layout.Tag("1", layout.Index(layout.Image("amd64", config, layer), layout.Image("arm64", config, layer)))
	for engine := range machines {
		f.run(engine, "touch /run/before")
	}
	f.outfit("apply", "--yes").Exits(0)
	for engine, number := range machines {
		changed := strings.Fields(f.run(engine, "cd /; find etc srv ! -type d -cnewer /run/before"))
		f.copyFiles(labtest.Root(t, number), f.path("hosts/"+engine), append([]string{"--exclude=agent*", "var/lib/outfit"}, changed...)...)
		f.write("engines/"+engine+".txt", f.run(engine, describeEngine))
	}
	f.remove("site/.outfit")
	saveFixture(capture(f.folder).described(), hostsSuffix)
}

// restoreHosts gives each host its frozen files and volumes. Its engine has no container or image, and nothing is started.
func (f fleet) restoreHosts() {
	for engine, number := range machines {
		f.copyFiles(f.path("hosts/"+engine), labtest.Root(f.t, number), "etc", "srv", "var")
		for line := range strings.Lines(f.read("engines/" + engine + ".txt")) {
			if name, isVolume := strings.CutPrefix(line, "volume "); isVolume {
				f.run(engine, `folder=$($engine volume inspect --format '{{.Mountpoint}}' $($engine volume create `+strings.TrimSpace(name)+`)); echo kept >"$folder/data"`)
			}
		}
		f.run(engine, "systemctl daemon-reload")
	}
}

func TestRealHostsKeepTheirContainersAndDataAndAreLeftAsTheyWereFound(t *testing.T) {
	for _, version := range versions() {
		t.Run(version, func(t *testing.T) {
			f, found := bootFleet(restoredSite(t, version+hostsSuffix)), map[string]string{}
			for engine := range machines {
				found[engine] = f.run(engine, describeMachine)
			}
			f.restoreHosts()

			for _, node := range clitest.Decode[struct {
				Nodes []struct{ Steps []struct{ ID, Action string } }
			}](f.outfit("plan", "--locked", "--json").Exits(0)).Nodes {
				for _, step := range node.Steps {
					// The filter learns what it guards, which restarts nothing.
					if step.Action != "repair" && (step.ID != "outfit.filter" || step.Action != "update") {
						t.Errorf("the plan would %s %s, which only has to be started", step.Action, step.ID)
					}
				}
			}
			f.outfit("apply", "--yes", "--locked").Exits(0)
			f.outfit("status", "--check").Exits(0)
			for engine := range machines {
				// So a container that the release had made would have been taken for current, and left running.
				f.equal("the engine "+engine, newDefaults.ReplaceAllString(f.run(engine, describeEngine), ""), f.read("engines/"+engine+".txt"))
				f.equal("the secret on "+engine, f.run(engine, "cat /srv/site/token"), f.read("hosts/"+engine+"/srv/site/token"))
				f.equal("the data, through the overlay, from "+engine,
					f.run(engine, "for node in docker podman; do curl -fsS -m 30 $node.internal/named/data $node.internal/declared/data; done"), strings.Repeat("kept\n", 4))
			}

			f.replace("site/outfit.yaml", "every_node: [overlay, firewall, site]", "")
			f.outfit("apply", "--yes").Exits(0)
			for engine := range machines {
				f.equal("the machine "+engine, f.run(engine, describeMachine), found[engine])
			}
		})
	}
}
