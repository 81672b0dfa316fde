package backups

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/secret/seal"
)

// Source is whose backups are read. With no node it is the module that gets them.
type Source struct {
	spec.Instance
	// At is where that node's repository lies, if the project doesn't say so any more.
	At spec.BackupTarget
}

// origin returns nil if the backups are the reader's own, whose repository it knows. Otherwise it opens the secrets'
// escrows, and seals them to the reader.
func (s Source) origin(f *fleet.Fleet, reader spec.Instance) (*protocol.Origin, error) {
	if s.At.Kind == "" && (s.Node == "" || s.Instance == reader) {
		return nil, nil //nolint:nilnil // needing none is an answer
	}
	owner := cmp.Or(s.Node, reader.Node)
	config, err := s.config(f, owner, reader.Node)
	if err != nil {
		return nil, err
	}
	known := f.Project.State
	origin := &protocol.Origin{Module: string(cmp.Or(s.Module, reader.Module)), Repository: render.RepositoryOf(config, owner, reader.Node, known)}
	for _, secret := range render.BackupSecrets(config, owner) {
		_, value, err := f.Vault.Get(secret.String())
		if err != nil {
			return nil, err
		}
		sealed, err := seal.ToNodes(value, known.Nodes[reader.Node].Keys.Age)
		if err != nil {
			return nil, fmt.Errorf("sealing %s: %w", secret, err)
		}
		origin.Secrets = append(origin.Secrets, resource.Secret{Name: secret.Name, Env: secret.For, Sealed: sealed})
	}
	return origin, nil
}

func (s Source) config(f *fleet.Fleet, owner, reader spec.Name) (*spec.Backups, error) {
	project := f.Project.Spec
	if !f.Project.State.HasRepository(owner) {
		var known []string
		for name := range f.Project.State.Shared {
			if node, isPassword := strings.CutPrefix(name, state.PasswordPrefix); isPassword {
				known = append(known, node)
			}
		}
		return nil, fault.Invalid.Errorf("no node %q has ever had backups%s", owner, text.Suggest(string(owner), known))
	}
	stated := project.Backups.For(project.Nodes[owner])
	if stated == nil {
		return nil, fault.Invalid.Errorf("outfit.yaml has no `backups`, so there is no telling where those of %s lie", owner)
	}
	config := *stated
	if s.At.Kind != "" && s.At != config.To {
		config.To = s.At
		config.Region = ""
		if s.At.Kind == resource.OnSFTP && s.At.Address != stated.To.Address {
			return nil, fault.Invalid.Errorf("that SFTP server's host_key isn't known; list %s under nodes again, with its `backups`", owner)
		}
	}
	// A node that has left the project has left its own credentials in the state.
	if _, inProject := project.Nodes[owner]; !inProject && config.To.NeedsCredentials() {
		config.OwnCredentials = true
		config.OwnCredentials = f.Project.State.Exists(render.BackupSecrets(&config, owner)[1].Secret)
	}
	if config.To.Kind == resource.OnNode && config.To.Node != reader && !f.Project.State.Nodes[config.To.Node].Enrolled() {
		return nil, fault.Invalid.Errorf("the backups of %s lie on %s, which isn't enrolled", owner, config.To.Node)
	}
	return &config, nil
}
