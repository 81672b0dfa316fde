package render

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet/mesh"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

const backupServerUnit = `# Written by Outfit, and removed once no node sends its backups here.
[Unit]
Description=Outfit's repositories for other nodes' backups
RequiresMountsFor=` + string(resource.StateFolder) + ` ` + string(resource.BackupServerFolder) + `

[Service]
# SELinux lets a shell start a program under /var/lib, and not systemd.
ExecStart=/bin/sh -c 'exec ` + string(resource.JobProgram) + ` agent ` + resource.BackupServerArgument + `'
Restart=always
RestartSec=5
NoNewPrivileges=yes
CapabilityBoundingSet=

[Install]
WantedBy=multi-user.target
`

// BackupSecret is one that opens a repository.
type BackupSecret struct {
	state.Secret
	For resource.EnvName
}

// BackupSecrets returns those of a node's repository. They are all shared and escrowed, so that they outlive the node.
func BackupSecrets(config *spec.Backups, owner spec.Name) []BackupSecret {
	secret := func(purpose resource.EnvName, kind state.Kind, name string) BackupSecret {
		if config.OwnCredentials || purpose == resource.RepositoryPassword {
			name += "." + string(owner)
		}
		return BackupSecret{state.Secret{Kind: kind, Instance: spec.Instance{Node: owner, Module: resource.OwnModule}, Name: name, Escrow: true}, purpose}
	}
	secrets := []BackupSecret{secret(resource.RepositoryPassword, state.FleetWide, "backup-password")}
	switch config.To.Kind {
	case resource.OnS3:
		return append(secrets, secret(resource.S3KeyID, state.Supplied, "backup-key-id"), secret(resource.S3SecretKey, state.Supplied, "backup-secret-key"))
	case resource.OnSFTP:
		return append(secrets, secret(resource.SFTPKey, state.Supplied, "backup-ssh-key"))
	default:
		return secrets
	}
}

// RepositoryOf returns a node's repository, as another node or itself reaches that.
func RepositoryOf(config *spec.Backups, owner, reader spec.Name, s state.State) resource.Repository {
	to := config.To
	repository := resource.Repository{
		Kind:      to.Kind,
		Owner:     string(owner),
		Location:  to.Text + "/" + string(owner),
		Address:   to.Address,
		ServerKey: string(config.HostKey),
		Region:    string(config.Region),
	}
	if to.Kind == resource.OnNode && to.Node == reader {
		repository.Kind = resource.InFolder
		repository.Location = string(resource.BackupServerFolder) + "/" + string(owner)
	} else if to.Kind == resource.OnNode {
		repository.Address = net.JoinHostPort(mesh.NameOf(to.Node), strconv.Itoa(resource.BackupServerPort))
		repository.ServerKey = base64.StdEncoding.EncodeToString(s.Nodes[to.Node].Keys.TLS)
	}
	return repository
}

func (f *Fleet) backupsOf(node spec.Name) *spec.Backups {
	return f.of(node).Backups.For(f.Project.Nodes[node])
}

// findBackupHosts notes the nodes that keep another's backups.
func (f *Fleet) findBackupHosts() {
	f.backupHosts = map[spec.Name]bool{}
	for _, name := range f.names {
		if config := f.backupsOf(name); config != nil && config.To.Kind == resource.OnNode && config.To.Node != name {
			f.backupHosts[config.To.Node] = true
		}
	}
}

// addBackups comes after the modules, since it goes by their resources.
func (n *node) addBackups() {
	if n.fleet.backupHosts[n.name] {
		n.addBackupServer()
	}
	config := n.fleet.backupsOf(n.name)
	if config == nil {
		return
	}
	modules := slices.DeleteFunc(slices.Clone(n.instances), func(i *instance) bool { return !n.isBackedUp(i) })
	if len(modules) == 0 {
		return
	}
	repository := RepositoryOf(config, n.name, n.name, n.fleet.State)
	n.checkBackupHost(config, repository)
	run := resource.Run{Image: resource.Image{Name: resource.ResticImage, Digest: n.fleet.of(n.name).Digests[resource.ResticImage]}}
	for _, secret := range BackupSecrets(config, n.name) {
		n.out.Secrets = append(n.out.Secrets, secret.Secret)
		run.Secrets = append(run.Secrets, resource.Secret{Name: secret.Name, Env: secret.For, Sealed: n.fleet.sealed(secret.Secret)})
	}
	addJob := func(id string, schedule spec.Schedule, work resource.Backup) {
		timetable := resource.Timetable{Schedule: string(schedule), TimeZone: string(config.TimeZone)}
		n.add(config.Source, resource.Resource{ID: id, Body: &resource.Job{Run: run, Timetable: timetable, Backup: &work}})
	}
	for _, i := range modules {
		name := string(i.Module)
		work := resource.Backup{Module: name, Repository: repository, Keep: resource.Retention(config.Keep), Rules: *n.dataRules[i.Module]}
		addJob(resource.BackupJobID(name), config.Schedule, work)
		if config.Verify != "" {
			work.Verifies = true
			addJob(resource.VerifyJobID(name), config.Verify, work)
		}
	}
}

// isBackedUp is true of any module with an image, which may declare volumes. On a node that has no other use for an
// engine, a module must ask for backups, since restic needs one.
func (n *node) isBackedUp(i *instance) bool {
	if n.dataRules[i.Module] == nil {
		return false
	}
	mayHoldData := func(r resource.Resource) bool {
		_, hasImage := r.Image()
		return r.Module() == string(i.Module) && (hasImage && r.NeedsEngine() || resource.Is[*resource.Directory](r))
	}
	hasEngine := slices.ContainsFunc(n.out.Resources, resource.Resource.NeedsEngine)
	return i.module.Backup != nil || hasEngine && slices.ContainsFunc(n.out.Resources, mayHoldData)
}

func (n *node) checkBackupHost(config *spec.Backups, repository resource.Repository) {
	host := n.fleet.machines[config.To.Node]
	switch {
	case config.To.Kind != resource.OnNode || host == nil:
	case host == n.machine:
		n.out.Warnings = append(n.out.Warnings, fmt.Sprintf("node %s keeps its own backups, which would be lost with it; give that node a backups.to of its own", n.name))
	case host.Absent && !n.Absent:
		n.faults.Addf(config.Source.Where("to"), "node %s sends its backups to %s, which isn't enrolled; apply both", n.name, host.name)
	case host.overlay != nil && n.overlay == nil:
		n.faults.Addf(config.Source.Where("to"), "node %s sends its backups to %s, and only that is on the overlay", n.name, host.name)
	case repository.ServerKey == "" && !n.Absent:
		n.out.Provisional = true
	}
}

// addBackupServer lets every node in, since any may have to restore another's data. Each writes only its own repository.
func (n *node) addBackupServer() {
	var clients strings.Builder
	for _, name := range n.fleet.names {
		if other := n.fleet.machines[name]; other != n.machine && !other.Absent && other.Root == "" {
			key := base64.StdEncoding.EncodeToString(n.fleet.State.Nodes[name].Keys.TLS)
			n.out.Provisional = n.out.Provisional || key == ""
			fmt.Fprintln(&clients, name, cmp.Or(key, unenrolled(name)))
		}
	}
	source := cmp.Or(n.config.Source, &yamldoc.Node{})
	n.add(source, resource.Resource{
		ID:   resource.BackupServerID + "-clients",
		Body: &resource.File{Path: resource.BackupClientsFile, Mode: publicMode, Content: clients.String()},
	})
	n.add(source, resource.Resource{
		ID:    resource.BackupServerID,
		Ready: &resource.Check{TCP: resource.Address(net.JoinHostPort(loopback, strconv.Itoa(resource.BackupServerPort)))},
		Body:  &resource.Service{Name: "outfit-repositories.service", Unit: backupServerUnit},
	})
}

// backupOpening returns the server's port, for a node that has one.
func (n *node) backupOpening() []mesh.Opening {
	if !n.fleet.backupHosts[n.name] {
		return nil
	}
	port := resource.Socket{Number: resource.BackupServerPort, Protocol: resource.TCP}
	return []mesh.Opening{{Port: port, From: n.fleet.mesh.Everyone(n.name), Comment: "backups, from mesh"}}
}
