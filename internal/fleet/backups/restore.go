package backups

import (
	"cmp"
	"context"

	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/node/backup"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/volume"
	"github.com/outfit/outfit/internal/project/spec"
)

// purpose is what a restore holds the node's lock for.
const purpose = "restore"

// Restoration is what a restore does to one module.
type Restoration struct {
	spec.Instance
	Backup backup.Backup `json:"backup"`
	// Replaced is the module's data that the backup takes the place of, and Unchanged that which it doesn't have.
	Replaced  []Data `json:"replaced"`
	Unchanged []Data `json:"unchanged"`
	// Unused are the backup's volumes and folders that the module has no place for.
	Unused []backup.Entry `json:"unused,omitempty"`
	// Stopped are the containers and services that it interrupts.
	Stopped []string `json:"stopped"`
	// Aside says where the earlier data is kept, once the restore is done.
	Aside []string `json:"aside,omitempty"`

	request protocol.Data
}

// Data is a volume, a folder or a file.
type Data struct {
	Kind string      `json:"kind"`
	Name string      `json:"name"`
	Size volume.Size `json:"size"`
}

func dataOf(held []volume.Held) []Data {
	data := []Data{}
	for _, h := range held {
		data = append(data, Data{Kind: h.Kind(), Name: h.Label(), Size: h.Size})
	}
	return data
}

// PlanRestore chooses the backup, and changes nothing.
func PlanRestore(ctx context.Context, f *fleet.Fleet, target spec.Instance, source Source, choice backup.Choice) (r Restoration, _ error) {
	err := f.Visit(ctx, string(target.Node), func(client *protocol.Client) error {
		if err := attest(ctx, f, target.Node, client); err != nil {
			return err
		}
		origin, err := source.origin(f, target)
		if err != nil {
			return err
		}
		request := protocol.Data{Step: protocol.PlanRestore, Module: string(target.Module), From: origin, Choice: choice}
		reply, err := client.Data(ctx, request, f.Show(string(target.Node)))
		if err != nil {
			return err
		}
		chosen := reply.Backups[0]
		request.Step = protocol.Restore
		request.Choice = backup.Choice{Snapshot: cmp.Or(chosen.Dump, chosen.Files)} // and not one that is made meanwhile
		r = Restoration{
			Instance:  target,
			Backup:    chosen,
			Replaced:  dataOf(reply.Replaced),
			Unchanged: dataOf(reply.Unchanged),
			Unused:    reply.Unused,
			Stopped:   append([]string{}, reply.Stopped...),
			request:   request,
		}
		return nil
	})
	return r, err
}

// attest comes before a node is given a secret or the lock, as in an apply.
func attest(ctx context.Context, f *fleet.Fleet, node spec.Name, client *protocol.Client) error {
	if f.Project.Spec.Nodes[node].Attestation == "" {
		return nil
	}
	return f.Attest(ctx, client, &fleet.Attested{Name: node})
}

// Run restores, and fills in Aside.
func (r *Restoration) Run(ctx context.Context, f *fleet.Fleet) error {
	reply, err := underLock(ctx, f, r.Node, r.request)
	r.Aside = reply.Aside
	return err
}

func underLock(ctx context.Context, f *fleet.Fleet, node spec.Name, request protocol.Data) (reply protocol.DataReply, _ error) {
	err := f.Visit(ctx, string(node), func(client *protocol.Client) error {
		err := attest(ctx, f, node, client)
		if err == nil {
			err = client.Lock(ctx, protocol.Lock{Release: purpose, Revision: client.Revision})
		}
		if err == nil {
			reply, err = client.Data(ctx, request, f.Show(string(node)))
		}
		return err
	})
	return reply, err
}
