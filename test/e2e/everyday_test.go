//go:build e2e

package e2e

import (
	"bytes"
	"crypto/rand"
	"io"
	"os"
	"os/exec"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/term"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const everydayModule = boxImages + `own_secrets: {key: {path: /srv/app/key}}
install:
  - {id: main, type: container, image: box, command: [sleep, "999"], env: {KEY: "${secret:key}"}, volumes: ["data:/data"], stop_timeout: 0}`

var notFound = regexp.MustCompile(`executable file not found|No such file or directory`)

// everydayProject reaches its node through sudo.
func everydayProject(t *testing.T, h *host, module string) *project {
	p := newProject(t)
	p.box(v1.ImageConfig{})
	p.nodes("one: {ssh: admin@" + h.name + ", modules: [app]}")
	p.module("app", module)
	p.apply().Exits(0)
	return p
}

// inContainer returns `outfit exec` or `outfit run` of a command.
func (p *project) inContainer(verb string, command ...string) *exec.Cmd {
	return exec.CommandContext(p.t.Context(), p.program, append([]string{"-C", p.folder, verb, "one", "app", "--"}, command...)...)
}

// screen is what a program has shown so far.
type screen struct {
	mu    sync.Mutex
	shown strings.Builder
}

func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shown.Write(p)
}

func (s *screen) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shown.String()
}

func (s *screen) await(t *testing.T, text string) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Logf("the screen shows %q", s)
		}
	}()
	clitest.Await(t, text, func() bool { return strings.Contains(s.String(), text) })
}

func TestCommandsRunInAContainerAndInACopy(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		p := everydayProject(t, h, everydayModule)
		for _, verb := range []string{"exec", "run"} {
			t.Log(verb)
			p.checkStreams(verb, h.run("cat /srv/app/key"))
			p.checkTerminal(verb)
			p.checkLostConnection(verb, h)
			missing := clitest.Run(t, p.inContainer(verb, "no-such-program"))
			if missing.Code == 0 || missing.Stdout != "" || !notFound.MatchString(missing.Stderr) {
				t.Errorf("for a program that isn't there: %+v", missing)
			}
		}
		p.outfit("exec", "one", "app.main", "-u", "12:34", "--", "id").Exits(0).Says("uid=12 gid=34")
		if nobody := p.outfit("exec", "one", "app", "-u", "stranger", "--", "id"); nobody.Code == 0 || nobody.Stdout != "" {
			t.Errorf("for a user that isn't there: %+v", nobody)
		}
		h.expect("$engine ps -a --format '{{.Names}}'", "outfit_app_main")
	})
}

func (p *project) checkStreams(verb, key string) {
	input := make([]byte, 12<<20)
	imagetest.Must(rand.Read(input))
	cmd := p.inContainer(verb, "sh", "-c", `cat; printf '%s|' "$KEY" "$@" >&2; exit 42`, "sh", "two words", "", "$HOME; '", "--json")
	cmd.Stdin = bytes.NewReader(input)
	got := clitest.Run(p.t, cmd)
	if got.Code != 42 || got.Stdout != string(input) || got.Stderr != key+"|two words||$HOME; '|--json|" {
		p.t.Errorf("exit code %d, %d bytes of %d, and the errors %q", got.Code, len(got.Stdout), len(input), got.Stderr)
	}
	cmd = p.inContainer(verb, "sh", "-c", "sleep 0.2; echo unread; exit 3")
	cmd.Stdin = bytes.NewReader(input)
	got = clitest.Run(p.t, cmd)
	whole := got.Stdout == "unread\n" && got.Stderr == ""
	if got.Code != 3 || !whole && !strings.Contains(got.Stderr, "Podman may then have dropped the end of its output") {
		p.t.Errorf("with input that isn't read: exit code %d, %q", got.Code, got)
	}
}

func (p *project) checkTerminal(verb string) {
	keyboard, terminal, err := pty.Open()
	imagetest.Check(err)
	defer keyboard.Close()
	defer terminal.Close()
	imagetest.Check(pty.Setsize(keyboard, &pty.Winsize{Rows: 40, Cols: 120}))
	before := imagetest.Must(term.GetState(int(terminal.Fd())))
	cmd := p.inContainer(verb, "sh")
	cmd.Env = append(os.Environ(), "TERM=xterm-lab")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	imagetest.Check(cmd.Start())
	var shown screen
	go func() { _, _ = io.Copy(&shown, keyboard) }() // a terminal ends with an error
	press := func(keys, answer string) {
		p.t.Helper()
		imagetest.Must(io.WriteString(keyboard, keys))
		shown.await(p.t, answer)
	}
	shown.await(p.t, "# ")
	press("echo $TERM $(busybox stty size)\r", "xterm-lab 40 120")
	imagetest.Check(pty.Setsize(keyboard, &pty.Winsize{Rows: 50, Cols: 132}))
	press(`until [ "$(busybox stty size)" = '50 132' ]; do sleep 0.1; done; echo re''sized`+"\r", "resized")
	press("sh -c 'echo a$((0))sleep; exec sleep 998'\r", "a0sleep")
	press("\x03", "^C")
	press("echo status $?\r", "status 130")
	press("exit 5\r", "exit 5")
	_ = cmd.Wait() // the exit code is checked
	if after := imagetest.Must(term.GetState(int(terminal.Fd()))); cmd.ProcessState.ExitCode() != 5 || !reflect.DeepEqual(before, after) {
		p.t.Errorf("exit code %d, and the terminal went from %v to %v", cmd.ProcessState.ExitCode(), before, after)
	}
}

func (p *project) checkLostConnection(verb string, h *host) {
	cmd := p.inContainer(verb, "sh", "-c", "echo begun; cat; touch /data/whole")
	var shown screen
	cmd.Stdout, cmd.Stderr = &shown, &shown
	input := imagetest.Must(cmd.StdinPipe())
	defer input.Close()
	imagetest.Check(cmd.Start())
	shown.await(p.t, "begun")
	p.outfit("status", "--check").Exits(0).Lacks("unmanaged")
	clitest.Execute(p.t, "pkill", "-KILL", "-P", strconv.Itoa(cmd.Process.Pid), "-x", "ssh").Exits(0) // its own child
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 1 || !strings.Contains(shown.String(), "the connection to the agent ended") {
		p.t.Errorf("got %v: %s", err, &shown)
	}
	h.await("! pgrep -f '/var/lib/outfit/[a]gent/'")
	h.run("! pgrep --runstates R,S,D -x cat && $engine exec outfit_app_main test ! -e /data/whole")
}
