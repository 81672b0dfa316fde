package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const (
	backedUpModule = `name: app
version: 1.0.0
images: {box: "oci:../../images:box"}
install: [{id: idle, type: container, image: box, init: true, command: [/bin/busybox, sleep, "9999"], volumes: ["/srv/data:/data"]}]
`
	// fillScript writes so many files of 20 MB, half random and half text, so that none repeats and each packs to about half.
	fillScript = `rm -rf /srv/data/*; for i in $(seq "$1"); do { head -c 10000000 /dev/urandom; seq "$i"000000000 "$i"000999999 | head -c 10000000; } >/srv/data/$i; done`
	// agentMemory prints the most that the job's own process has held, in kB.
	agentMemory = `until pid=$(pgrep -f 'job agent job outfit.backup-ap[p]'); do sleep 0.05; done
while now=$(grep VmHWM /proc/$pid/status); do most=$now; sleep 0.05; done 2>/dev/null; echo $most | tr -dc 0-9`
)

func (b *bench) onHost(script string, args ...string) sample {
	return b.lab(append([]string{"enter", "1", "env", "-u", "TMPDIR", "sh", "-c", script, "sh"}, args...)...)
}

func backUpBesideRestic(b *bench) {
	heading("Back up 2 GB of files to a folder of the node, into an empty repository")
	b.boot(1, "docker")
	restic := imagetest.Must(exec.LookPath("restic"))
	command{"scp", "-F", sshConfig, restic, "h1:/usr/bin/"}.run(b.TempDir())
	p := b.newProject(fewRecords)
	layout := imagetest.Layout(filepath.Join(p.folder, "images"))
	busybox := string(imagetest.Must(os.ReadFile(filepath.Join(os.Getenv("LAB_BASE"), "bin/busybox"))))
	layout.Tag("box", layout.Image(runtime.GOARCH, v1.ImageConfig{},
		imagetest.Gzip(imagetest.Tar(append(imagetest.Debian("busybox-static 1:1.35.0-4"), "bin/busybox="+busybox)...))))
	layout.Tag("restic", layout.Image(runtime.GOARCH, v1.ImageConfig{}, imagetest.Gzip(imagetest.Tar(imagetest.Program("usr/bin/restic", restic)...))))
	folder(p.folder).write("modules/app/module.yaml", backedUpModule)
	folder(p.folder).write("outfit.yaml", "outfit: 1\nname: bench\nssh_config: %s\ngate: {advisories: [advisories]}\n"+
		"backups: {to: /srv/backups, image: \"oci:images:restic\", schedule: \"0 0 29 2 *\"}\nnodes: {h1: {ssh: h1, modules: [app]}}\n", sshConfig)
	b.onHost("mkdir /srv/data; echo first >/srv/data/0; echo bench >/srv/password")
	b.measure(p.command("apply", "--yes"))
	b.measure(p.command("backup", "run"))
	bare := "restic --quiet --repo /srv/bare --password-file /srv/password "
	b.onHost(bare + "init && " + bare + "backup /srv/data && cp -a /srv/bare /srv/bare.0 && cp -a /srv/backups /srv/backups.0")
	reset := func() {
		b.onHost("rm -rf /srv/bare /srv/backups /root/.cache/restic /var/lib/outfit/restic/cache/*; cp -a /srv/bare.0 /srv/bare; cp -a /srv/backups.0 /srv/backups")
	}
	outfit := func(b *bench) sample {
		reset()
		return b.measure(p.command("backup", "run")).says("backed up", 1)
	}
	memoryOf := func() float64 {
		watched := make(chan sample)
		go func() { watched <- b.onHost(agentMemory) }()
		outfit(b)
		return imagetest.Must(strconv.ParseFloat(strings.TrimSpace((<-watched).output), 64)) * 1024 / 1e6
	}

	b.onHost(fillScript, "10")
	small := memoryOf()
	b.onHost(fillScript, "100")
	large := memoryOf()
	times := b.race(contender{"outfit backup run", outfit}, contender{"restic backup, over ssh", func(b *bench) sample {
		reset()
		return b.measure(command{"ssh", "-F", sshConfig, "h1", bare + "backup /srv/data"})
	}})
	ratio := times[0].wall.Seconds() / times[1].wall.Seconds()
	b.target(ratio <= 1.2, "%.2f times as long as bare restic; at most 1.2", ratio)
	b.target(large <= 1.2*small, "the agent holds %.0f MB for 0.2 GB and %.0f MB for 2 GB; no growth", small, large)
}
