package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const (
	labScript      = "test/lab/lab.sh"
	benchHosts     = 3
	templatedFiles = 50
	// Each template is this, with its own number, in each program's words for a setting and for the node's name.
	templateText = "# file %d\nname = %s\nworkers = %s\n"
)

var sshConfig = filepath.Join(os.Getenv("LAB_RUN"), "ssh_config")

func (b *bench) lab(args ...string) sample {
	return append(command{imagetest.Must(filepath.Abs(labScript))}, args...).run(b.TempDir())
}

// boot starts the hosts h1 and on, until the work at hand ends.
func (b *bench) boot(hosts int, engine string) {
	for n := 1; n <= hosts; n++ {
		b.lab("up", fmt.Sprint(n), engine)
		b.Cleanup(func() { b.lab("down", fmt.Sprint(n)) })
	}
}

// folder is written to by name.
type folder string

func (f folder) write(name, format string, args ...any) {
	imagetest.WriteFile(filepath.Join(string(f), name), fmt.Appendf(nil, format, args...))
}

func (b *bench) templatesForOutfit() command {
	f := folder(b.TempDir())
	install := ""
	nodes := ""
	for i := range templatedFiles {
		f.write(fmt.Sprint("modules/app/", i, ".tmpl"), templateText, i, "{{ .node.name }}", "{{ .settings.workers }}")
		install += fmt.Sprintf("  - {id: f%d, type: file, path: /etc/app/%[1]d.conf, source: %[1]d.tmpl, template: go}\n", i)
	}
	for n := 1; n <= benchHosts; n++ {
		nodes += fmt.Sprintf("  h%d: {ssh: h%[1]d}\n", n)
	}
	f.write("modules/app/module.yaml", "name: app\nversion: 1.0.0\nsettings: {workers: 4}\ninstall:\n%s", install)
	f.write("outfit.yaml", "outfit: 1\nname: bench\nssh_config: %s\nevery_node: [app]\nnodes:\n%s", sshConfig, nodes)
	return command{b.outfit, "-C", string(f), "apply", "--yes"}
}

// templatesForAnsible gives it all that its manual advises for speed: pipelining, shared connections, no facts and no search for Python.
func (b *bench) templatesForAnsible() command {
	f := folder(b.TempDir())
	for i := range templatedFiles {
		f.write(fmt.Sprint("templates/", i, ".j2"), templateText, i, "{{ inventory_hostname }}", "{{ workers }}")
	}
	f.write("hosts", "h[1:%d]\n", benchHosts)
	f.write("ansible.cfg", "[defaults]\ninventory = hosts\ninterpreter_python = /usr/bin/python3\nlocal_tmp = %[1]s/tmp\n"+
		"[ssh_connection]\npipelining = True\ncontrol_path_dir = %[1]s\nssh_args = -F %[2]s -o ControlMaster=auto -o ControlPersist=60s\n", f, sshConfig)
	f.write("site.yml", `- hosts: all
  gather_facts: false
  vars: {workers: 4}
  tasks:
    - file: {path: /etc/app, state: directory, mode: "0755"}
    - template: {src: "{{ item }}.j2", dest: "/etc/app/{{ item }}.conf", mode: "0644"}
      loop: "{{ range(%d) | list }}"
`, templatedFiles)
	return command{"LC_ALL=C.UTF-8", "ANSIBLE_CONFIG=" + string(f) + "/ansible.cfg", "ansible-playbook", string(f) + "/site.yml"}
}

// templatesArrived reads every file back.
func (b *bench) templatesArrived() {
	for n := 1; n <= benchHosts; n++ {
		var want strings.Builder
		for i := range templatedFiles {
			fmt.Fprintf(&want, templateText, i, fmt.Sprint("h", n), "4")
		}
		b.lab("enter", fmt.Sprint(n), "sh", "-c", "cd /etc/app && cat $(ls | sort -n)").says(want.String(), 1)
	}
}

func applyBesideAnsible(b *bench) {
	// One turn has both applies, so that fresh hosts are booted only once for them.
	again := map[string][]sample{}
	first := func(name string, prepare func(*bench) command, unchanged string, times int) contender {
		return contender{name, func(b *bench) sample {
			b.boot(benchHosts, "none")
			apply := prepare(b)
			defer func() {
				b.templatesArrived()
				again[name] = append(again[name], b.measure(apply).says(unchanged, times))
			}()
			return b.measure(apply)
		}}
	}
	heading("Apply %d templated files to %d fresh hosts", templatedFiles, benchHosts)
	times := b.race(first("outfit apply", (*bench).templatesForOutfit, "Nothing to do", 1), first("ansible-playbook", (*bench).templatesForAnsible, "changed=0", benchHosts))
	b.target(times[1].wall >= 15*times[0].wall, "%.0f times as fast as Ansible; at least 15", times[1].wall.Seconds()/times[0].wall.Seconds())

	heading("The same, with no change")
	ours := median("outfit apply", again["outfit apply"])
	theirs := median("ansible-playbook", again["ansible-playbook"])
	b.target(theirs.wall >= 50*ours.wall, "%.0f times as fast as Ansible; at least 50", theirs.wall.Seconds()/ours.wall.Seconds())
}

func updateOneLayer(b *bench) {
	heading("Update one layer of an image on a host")
	b.boot(1, "none")
	p := b.newProject(1000)
	parts := b.corpus.parts()
	f := folder(p.folder)
	layout := imagetest.Layout(filepath.Join(p.folder, "upstream"))
	base := parts[0].layer(1, "base")
	f.write("outfit.yaml", "outfit: 1\nname: bench\nssh_config: %s\ngate: {advisories: [advisories]}\nnodes: {h1: {ssh: h1, modules: [app]}}", sshConfig)
	f.write("modules/app/module.yaml", "name: app\nversion: 1.0.0\nimages: {app: \"oci:../../upstream:1\"}\ninstall: [{id: a, type: extract, image: app, src: /etc/os-release, path: /opt/release}]")
	received := func() (bytes int) {
		imagetest.Must(fmt.Sscan(b.lab("enter", "1", "cat", "/sys/class/net/eth0/statistics/rx_bytes").output, &bytes))
		return bytes
	}
	var top imagetest.Layer
	var sent int
	for _, edition := range []string{"first", "second"} {
		top = parts[1].layer(1, edition)
		layout.Tag("1", layout.Image(runtime.GOARCH, v1.ImageConfig{}, base, top))
		b.measure(p.command("lock", "--update"))
		before := received()
		b.measure(p.command("apply", "--yes")).says("Applied", 1)
		sent = received() - before
		fmt.Printf("  the host received %.2f MB for the %s image, of layers of %.2f and %.2f MB\n", float64(sent)/1e6, edition, float64(len(base.Content))/1e6, float64(len(top.Content))/1e6)
	}
	overhead := float64(sent) / float64(len(top.Content))
	b.target(overhead <= 1.05, "the update took %.3f times the new layer's bytes, SSH and TCP included; at most 1.05", overhead)
}
