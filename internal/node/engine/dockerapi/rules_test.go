package dockerapi

import (
	"errors"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/outfit/outfit/internal/node/engine"
)

func TestDockerIsOnlyExpectedToHaveRulesIfItsSettingsSaySo(t *testing.T) {
	t.Parallel()
	started := time.Unix(1000, 0)
	for name, c := range map[string]struct {
		command, config string
		edited, want    bool
	}{
		"defaults":        {command: "/usr/sbin/dockerd -H fd://", want: true},
		"other settings":  {command: "dockerd --iptables", config: `{"ip6tables": false}`, want: true},
		"off in the file": {command: "dockerd", config: `{"iptables": false}`},
		"off by a flag":   {command: "dockerd --iptables=false"},
		"another file":    {command: "dockerd --config-file /etc/off.json"},
		"a joined flag":   {command: "dockerd --config-file=/etc/off.json"},
		"a relative file": {command: "dockerd --config-file off.json"},
		"a broken file":   {command: "dockerd", config: "{"},
		"edited since":    {command: "dockerd", config: "{}", edited: true},
		"a stale pid":     {command: "sleep 1"},
	} {
		machine := fstest.MapFS{
			"run/docker.pid": {Data: []byte("7"), ModTime: started},
			"proc/7/cmdline": {Data: []byte(strings.ReplaceAll(c.command+" ", " ", "\x00"))},
			"etc/off.json":   {Data: []byte(`{"iptables": false}`)},
		}
		if c.config != "" {
			machine["etc/docker/daemon.json"] = &fstest.MapFile{Data: []byte(c.config)}
		}
		if c.edited {
			machine["etc/docker/daemon.json"].ModTime = started.Add(time.Second)
		}
		if got := dockerWritesRules(machine); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
	if dockerWritesRules(fstest.MapFS{}) {
		t.Error("a daemon that can't be found is expected to have rules")
	}
}

func TestRulesThatNftCannotSeeAreNotMissed(t *testing.T) {
	t.Parallel()
	for tables, want := range map[string]bool{"": false, "filter\n": false, "filter\nnat\n": true} {
		if usesLegacyNAT(fstest.MapFS{"proc/net/ip_tables_names": {Data: []byte(tables)}}) != want {
			t.Errorf("the legacy tables %q: want %t", tables, want)
		}
	}
	for line, want := range map[string]bool{`firewall_driver = "none"`: false, `#firewall_driver = "none"`: true, `firewall_driver="nftables"`: true} {
		if podmanWritesRules(fstest.MapFS{"etc/containers/containers.conf.d/a.conf": {Data: []byte("[network]\n" + line)}}) != want {
			t.Errorf("%s: want %t", line, want)
		}
	}
}

func TestEachBackEndsRulesAreRecognised(t *testing.T) {
	t.Parallel()
	for chains, owner := range map[string]string{
		"table ip nat {\n\tchain DOCKER {":            engine.Docker,
		"table ip docker-bridges {":                   engine.Docker,
		"table ip filter {\n\tchain DOCKER-USER {":    "",
		"table ip nat {\n\tchain CNI-HOSTPORT-DNAT {": engine.Podman,
		"table inet netavark {":                       engine.Podman,
		"table inet outfit {\n\tchain inbound {":      "",
	} {
		for name, mark := range ruleMarks {
			if mark.MatchString(chains) != (name == owner) {
				t.Errorf("%s is wrong about %q", name, chains)
			}
		}
	}
}

func TestAMissingChainNamesTheCommand(t *testing.T) {
	t.Parallel()
	missing := errors.New("iptables: No chain/target/match by that name")
	for name, command := range map[string]string{engine.Docker: "systemctl restart docker", engine.Podman: "podman network reload --all"} {
		e := &Client{name: name}
		if err := e.explainMissingChain(missing); !errors.Is(err, missing) || !strings.Contains(err.Error(), command) {
			t.Errorf("%s: %v", name, err)
		}
		if err := e.explainMissingChain(errors.New("no such image")); err.Error() != "no such image" {
			t.Errorf("%s: %v", name, err)
		}
	}
}
