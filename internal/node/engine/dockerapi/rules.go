package dockerapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/host"
)

var (
	// ruleMarks find an engine's rules in `nft list chains`, whichever back end wrote them.
	// Podman may leave its rules to firewalld.
	ruleMarks = map[string]*regexp.Regexp{
		engine.Docker: regexp.MustCompile(`\bchain DOCKER \{|\btable ip docker-bridges\b`),
		engine.Podman: regexp.MustCompile(`\bchain (NETAVARK|CNI)-HOSTPORT-DNAT\b|\btable inet (netavark|firewalld)\b`),
	}
	restoreRules = map[string]string{
		engine.Docker: "systemctl restart docker",
		engine.Podman: "podman network reload --all",
	}
	otherFirewallDriver = regexp.MustCompile(`(?m)^[^#\n]*\bfirewall_driver\s*=\s*["'](none|firewalld)`)
)

// CheckRules returns an error if the engine's firewall rules are known to be gone.
func (e *Client) CheckRules(ctx context.Context) error {
	machine := os.DirFS("/")
	if !e.runsAsRoot() || usesLegacyNAT(machine) {
		return nil
	}
	chains, err := host.Host{}.Nft(ctx, "", "list", "chains")
	missing := err == nil && !ruleMarks[e.name].Match(chains)
	if !missing || !e.needsRules(ctx, machine) {
		return nil
	}
	const gone = "%s's own firewall rules are gone, as after a reload of nftables; run `%s` on the node"
	return fmt.Errorf(gone, e.name, restoreRules[e.name])
}

// explainMissingChain is for where CheckRules couldn't tell.
func (e *Client) explainMissingChain(err error) error {
	if err == nil || !strings.Contains(err.Error(), "No chain/target/match") {
		return err
	}
	return fmt.Errorf("%w; if a reload of nftables has deleted %s's own firewall rules, run `%s` on the node", err, e.name, restoreRules[e.name])
}

// runsAsRoot is false of an engine on a socket of the user's choice, whose rules may be in another network namespace.
func (e *Client) runsAsRoot() bool {
	if os.Geteuid() != 0 {
		return false
	}
	socket := strings.TrimPrefix(e.api.DaemonHost(), "unix://")
	if slices.Contains([]string{dockerSocket, "/run/docker.sock", podmanSocket}, socket) {
		info, err := os.Lstat(socket)
		return err == nil && info.Mode().Type() == fs.ModeSocket
	}
	return os.Getenv("DOCKER_HOST") == "" && os.Getenv("CONTAINER_HOST") == "" // Outfit started the service
}

// usesLegacyNAT means that the rules may be where nft neither sees nor flushes them.
func usesLegacyNAT(machine fs.FS) bool {
	tables, err := fs.ReadFile(machine, "proc/net/ip_tables_names")
	return err != nil && !errors.Is(err, fs.ErrNotExist) || slices.Contains(strings.Fields(string(tables)), "nat")
}

// needsRules reports whether the engine is known to have written rules. Docker does as it starts,
// and Podman only for a running container.
func (e *Client) needsRules(ctx context.Context, machine fs.FS) bool {
	if e.name == engine.Docker {
		return dockerWritesRules(machine)
	}
	return os.Getenv("NETAVARK_FW") == "" && os.Getenv("CONTAINERS_CONF") == "" && podmanWritesRules(machine) && e.publishesOnBridge(ctx)
}

// dockerWritesRules reads the daemon's own settings, since its API doesn't tell of `iptables: false`.
func dockerWritesRules(machine fs.FS) bool {
	const pidFile = "run/docker.pid"
	started, err := fs.Stat(machine, pidFile)
	if err != nil {
		return false
	}
	pid, _ := fs.ReadFile(machine, pidFile) // without it, no command line is found
	line, _ := fs.ReadFile(machine, "proc/"+strings.TrimSpace(string(pid))+"/cmdline")
	args := strings.Split(string(line), "\x00")
	if !strings.HasSuffix(args[0], "dockerd") {
		return false
	}
	config := "/etc/docker/daemon.json"
	for i, arg := range args {
		switch flag, value, joined := strings.Cut(arg, "="); {
		case flag == "--iptables" && joined:
			if on, _ := strconv.ParseBool(value); !on {
				return false
			}
		case flag == "--config-file" && joined:
			config = value
		case flag == "--config-file" && i+1 < len(args):
			config = args[i+1]
		}
	}
	name, absolute := strings.CutPrefix(config, "/")
	written, err := fs.Stat(machine, name)
	if err != nil || !absolute {
		return absolute && errors.Is(err, fs.ErrNotExist)
	}
	// A file that was edited since says nothing of the running daemon.
	return !written.ModTime().After(started.ModTime()) && allowsIptables(machine, name)
}

func allowsIptables(machine fs.FS, config string) bool {
	content, err := fs.ReadFile(machine, config)
	settings := struct {
		Iptables bool `json:"iptables"`
	}{Iptables: true}
	return err == nil && (len(content) == 0 || json.Unmarshal(content, &settings) == nil) && settings.Iptables
}

func podmanWritesRules(machine fs.FS) bool {
	for _, folder := range []string{"usr/share/containers", "etc/containers", "root/.config/containers"} {
		dropIns, _ := fs.Glob(machine, folder+"/containers.conf.d/*.conf") // the pattern is valid
		for _, name := range append(dropIns, folder+"/containers.conf") {
			if content, err := fs.ReadFile(machine, name); err == nil && otherFirewallDriver.Match(content) {
				return false
			}
		}
	}
	return true
}

// publishesOnBridge reports whether a running container has a port that only a rule can lead to.
func (e *Client) publishesOnBridge(ctx context.Context) bool {
	running, err := e.api.ContainerList(ctx, client.ContainerListOptions{})
	if err != nil {
		return false
	}
	published := func(port container.PortSummary) bool { return port.PublicPort != 0 }
	for _, c := range running.Items {
		if c.State != container.StateRunning || c.NetworkSettings == nil || !slices.ContainsFunc(c.Ports, published) {
			continue
		}
		for name := range c.NetworkSettings.Networks {
			found, err := e.api.NetworkInspect(ctx, name, client.NetworkInspectOptions{})
			if err == nil && found.Network.Driver == "bridge" && !found.Network.Internal && found.Network.Options["mode"] != "unmanaged" {
				return true
			}
		}
	}
	return false
}
