package ssh

import (
	"bufio"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestTheScriptSurvivesAnyLoginShell(t *testing.T) {
	if script := bootstrap(agentHome); strings.ContainsAny(script, "'\\!\n") {
		t.Errorf("a shell could alter %s", script)
	}
}

func TestWaitingIsLimitedOnlyWhereTheUserSetNoLimit(t *testing.T) {
	const connect, alive = "-o ConnectTimeout=20", "-o ServerAliveInterval=15 -o ServerAliveCountMax=4"
	for _, c := range []struct{ timeout, interval, batch, want string }{
		{"none", "0", "no", connect + " " + alive},
		{"5", "300", "yes", alive},
		{"none", "300", "no", connect},
		{"5", "60", "yes", ""},
	} {
		flags := missingTimeouts(map[string]string{"connecttimeout": c.timeout, "serveraliveinterval": c.interval, "batchmode": c.batch})
		if got := strings.Join(flags, " "); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestAnAgentForAnotherPlatformMustBeBesideOutfit(t *testing.T) {
	agents := &Agents{Outfit: filepath.Join(t.TempDir(), "outfit")}
	if _, err := agents.For("s390x"); err == nil || !strings.Contains(err.Error(), "GOARCH=s390x go build") {
		t.Errorf("got %v", err)
	}
	imagetest.WriteFile(agents.Outfit+"-agent-linux-s390x", []byte("agent"))
	if got := imagetest.Must(agents.For("s390x")); string(got.program) != "agent" {
		t.Errorf("got %q", got.program)
	}
	if _, err := agents.For("../../etc/passwd"); err == nil {
		t.Error("a node could name a file to be sent")
	}
}

func TestTheAgentIsSentOnlyWhenMissingAndNeverToAFreshNodeUnasked(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the script runs on nodes, which are Linux")
	}
	home, agents := filepath.Join(t.TempDir(), "state"), &Agents{Outfit: filepath.Join(t.TempDir(), "outfit")}
	imagetest.WriteFile(agents.Outfit, []byte("#!/bin/sh\nread -r word; echo \"$1 heard $word\"\n"))
	var log strings.Builder
	options := Options{Agents: agents, UnlessFresh: true, Transfer: func(size int64) progress.Transfer {
		return progress.NewLines(&log).Transfer("sent", size)
	}}
	script := "printf 'a banner with no end'; " + bootstrap(home)
	if _, err := start(t.Context(), options, "sh", "-c", script); !errors.Is(err, ErrFresh) {
		t.Errorf("got %v", err)
	}
	if _, err := os.Stat(home); err == nil {
		t.Error("the fresh node was touched")
	}
	options.UnlessFresh = false
	for range 2 {
		conn := imagetest.Must(start(t.Context(), options, "sh", "-c", script))
		imagetest.Must(io.WriteString(conn, "hello\n"))
		if got := imagetest.Must(bufio.NewReader(conn).ReadString('\n')); got != "agent heard hello\n" {
			t.Errorf("got %q", got)
		}
		imagetest.Check(conn.Close())
	}
	if strings.Count(log.String(), "sent") != 1 {
		t.Errorf("the log is %q", log.String())
	}
}
