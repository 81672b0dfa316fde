package data

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/fleet/inventory"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// process starts one that works in node a's /srv/stack/pg, and has a file open. It returns what ends it.
func (s site) process(file string, flags int, asOutput bool) (end func()) {
	opened := imagetest.Must(os.OpenFile(s.Path("a"+file), flags|os.O_CREATE, 0o600))
	defer opened.Close()
	sleep := exec.CommandContext(s.t.Context(), "sleep", "999")
	sleep.Dir = s.Path("a/srv/stack/pg")
	if asOutput {
		sleep.Stdout = opened
	} else {
		sleep.ExtraFiles = []*os.File{opened}
	}
	imagetest.Check(sleep.Start())
	end = func() {
		_ = sleep.Process.Kill()
		_ = sleep.Wait()
	}
	s.t.Cleanup(end)
	return end
}

func TestANewMountIsRefusedWhileAProcessWritesThere(t *testing.T) {
	for name, c := range map[string]struct {
		file               string
		flags              int
		asOutput           bool
		refused, unhealthy bool
	}{
		"a database":           {file: "/srv/stack/pg/base/1", flags: os.O_RDWR, refused: true, unhealthy: true},
		"a journal":            {file: "/srv/link/dump.aof", flags: os.O_WRONLY | os.O_APPEND, refused: true, unhealthy: true},
		"a copy":               {file: "/srv/stack/pg/base/2", flags: os.O_WRONLY, refused: true},
		"a backup":             {file: "/srv/stack/pg/base/1", flags: os.O_RDONLY},
		"a log":                {file: "/srv/stack/pg/access.log", flags: os.O_WRONLY | os.O_APPEND},
		"a shell's output":     {file: "/srv/stack/pg/nohup.out", flags: os.O_WRONLY | os.O_APPEND, asOutput: true},
		"a database elsewhere": {file: "/srv/stack/pg2/1", flags: os.O_RDWR},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSharedSite(t)
			s.Module("db", install("plain", container("server", mounts("/srv/link:/d"))))
			end := s.process(c.file, c.flags, c.asOutput)
			if c.refused {
				s.refuses(`the process "sleep"`)
				end()
			}
			s.apply()

			s.process(c.file, c.flags, c.asOutput)
			node := imagetest.Must(inventory.Status(t.Context(), s.Open(), nil)).Nodes[0]
			isNamed := strings.Contains(fmt.Sprint(node.Resources), `the process "sleep"`)
			if isNamed != c.unhealthy || (node.State == inventory.Unhealthy) != c.unhealthy {
				t.Errorf("got %+v", node)
			}
			s.Module("db", install("other", container("server", mounts("/srv/link:/d"))))
			s.apply()
		})
	}
}
