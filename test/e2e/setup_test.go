//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/labtest"
)

func TestTheQuickStartNeedsNoRoot(t *testing.T) {
	t.Parallel()
	h := boot(t, "none")
	clitest.Execute(t, "scp", "-F", sshConfig, builtOutfit, h.name+":/srv/").Exits(0)
	h.try("su guest -c 'cd; /srv/outfit init --example -C quick && /srv/outfit -C quick apply --yes'").Exits(0)
	h.expect("cat /home/guest/quick/node/greeting.txt; test ! -e /var/lib/outfit", "Hello from here!")
}

func TestTheLabWaitsForAScriptThatIsStoppedAndResumed(t *testing.T) {
	t.Parallel()
	boot(t, "none").try(`(until grep -q stopped /proc/$$/status; do sleep 0.1; done; sleep 0.1; kill -CONT $$) & kill -STOP $$; exit 7`).Exits(7)
}

func TestTheLabSaysWhenItLacksRootOrAPackageManager(t *testing.T) {
	t.Parallel()
	clitest.Execute(t, "unshare", "--user", labtest.Script(), "prepare").Exits(1).Says("the test hosts need root")
	bare := t.TempDir()
	for _, program := range []string{"readlink", "sha256sum", "cut", "uname", "id"} {
		imagetest.Check(os.Symlink(imagetest.Must(exec.LookPath(program)), filepath.Join(bare, program)))
	}
	clitest.Execute(t, "env", "PATH="+bare, labtest.Script(), "prepare").Exits(1).Says("there is no apt-get here", "mmdebstrap docker-registry")
}
