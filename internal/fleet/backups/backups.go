// Package backups makes, lists, verifies and restores the backups of a project's nodes. The nodes do the work.
package backups

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/node/backup"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
)

// Listed is a backup in a node's repository.
type Listed struct {
	Node spec.Name `json:"node"`
	backup.Backup
	// Release is the number of the one that it was made before, if that is still kept.
	Release int `json:"release,omitempty"`
}

// Outcome is how making or verifying one module's backup went.
type Outcome struct {
	spec.Instance
	Passed bool `json:"passed"`
	// Summary is set if it passed, and Error otherwise.
	Summary string `json:"summary,omitempty"`
	Error   string `json:"error,omitempty"`
}

// nodesOf returns the named node, or with none those that have been applied with backups.
func nodesOf(f *fleet.Fleet, named spec.Name) ([]spec.Name, error) {
	if named != "" {
		return f.Project.Nodes([]string{string(named)})
	}
	s := f.Project.State
	nodes := slices.DeleteFunc(f.Project.NodeNames(), func(name spec.Name) bool { return !s.HasBackups(name) })
	if len(nodes) == 0 {
		return nil, fault.WithHint(fault.Invalid.Errorf("no node makes backups"), "set `backups` in outfit.yaml, and apply that")
	}
	return nodes, nil
}

// onEach still returns what the other nodes have given if one fails.
func onEach[T Listed | Outcome](ctx context.Context, f *fleet.Fleet, named spec.Name, work func(spec.Name, *protocol.Client) ([]T, error)) ([]T, error) {
	nodes, err := nodesOf(f, named)
	if err != nil {
		return nil, err
	}
	found, errs := parallel.Try(nodes, fleet.ParallelNodes, func(name spec.Name) (own []T, _ error) {
		err := f.Visit(ctx, string(name), func(client *protocol.Client) (err error) {
			own, err = work(name, client)
			return err
		})
		return own, err
	})
	return slices.Concat(found...), errors.Join(errs...)
}

// List returns the backups of a module, of a node, or with neither of all, each module's newest first. With a reader,
// that node is asked for the other's.
func List(ctx context.Context, f *fleet.Fleet, source Source, reader spec.Name) ([]Listed, error) {
	if _, inProject := f.Project.Spec.Nodes[source.Node]; source.Node != "" && reader == "" && !inProject && f.Project.State.HasRepository(source.Node) {
		return nil, fault.WithHint(fault.Invalid.Errorf("%s has left the project", source.Node), "name a node that can read its repository with --via")
	}
	asked := source.Node
	if reader != "" {
		asked = reader
	}
	return onEach(ctx, f, asked, func(name spec.Name, client *protocol.Client) (listed []Listed, _ error) {
		origin, err := source.origin(f, spec.Instance{Node: name, Module: source.Module})
		if err != nil {
			return nil, err
		}
		reply, err := client.Data(ctx, protocol.Data{Step: protocol.ListBackups, Module: string(source.Module), From: origin}, f.Show(string(name)))
		if origin != nil {
			name = source.Node
		}
		slices.SortStableFunc(reply.Backups, func(a, b backup.Backup) int { return strings.Compare(a.Module, b.Module) })
		for _, b := range reply.Backups {
			listed = append(listed, Listed{Node: name, Backup: b, Release: f.Project.State.Releases[b.Before].Number})
		}
		return listed, err
	})
}

// Run starts the backups' jobs of a module, of a node, or with neither of all. They go on if the connection ends.
func Run(ctx context.Context, f *fleet.Fleet, target spec.Instance) ([]Outcome, error) {
	return forModules(ctx, f, target, func(v visit, module string) (string, error) { return v.runJob(ctx, resource.BackupJobID(module)) })
}

// Verify tries the newest backups. Where a job does that, it starts the job, so that `status` goes by the outcome.
func Verify(ctx context.Context, f *fleet.Fleet, target spec.Instance) ([]Outcome, error) {
	return forModules(ctx, f, target, func(v visit, module string) (string, error) {
		if id := resource.VerifyJobID(module); slices.ContainsFunc(v.jobs, func(job protocol.Job) bool { return job.ID == id }) {
			return v.runJob(ctx, id)
		}
		reply, err := v.client.Data(ctx, protocol.Data{Step: protocol.VerifyBackup, Module: module}, v.show)
		return backup.Verified(reply.Backups), err
	})
}

type visit struct {
	client *protocol.Client
	jobs   []protocol.Job
	show   func(protocol.Event)
}

func (v visit) runJob(ctx context.Context, id string) (summary string, _ error) {
	module, name := resource.SplitID(id)
	run, err := v.client.RunJob(ctx, protocol.Target{Module: module, ID: name}, v.show)
	if err == nil && run.Outcome != resource.JobPassed {
		return "", errors.New(run.Error)
	}
	return run.Summary, err
}

// forModules goes on past a module that fails.
func forModules(ctx context.Context, f *fleet.Fleet, target spec.Instance, work func(v visit, module string) (summary string, _ error)) ([]Outcome, error) {
	return onEach(ctx, f, target.Node, func(name spec.Name, client *protocol.Client) (outcomes []Outcome, _ error) {
		jobs, err := client.Jobs(ctx)
		if err != nil {
			return nil, err
		}
		modules, err := backedUp(jobs, string(target.Module))
		errs := []error{err}
		for _, module := range modules {
			outcome := Outcome{Instance: spec.Instance{Node: name, Module: spec.Name(module)}}
			if summary, err := work(visit{client, jobs, f.Show(string(name))}, module); err != nil {
				outcome.Error = err.Error()
				errs = append(errs, fmt.Errorf("%s: %w", module, err))
			} else {
				outcome.Passed = true
				outcome.Summary = summary
			}
			outcomes = append(outcomes, outcome)
		}
		return outcomes, errors.Join(errs...)
	})
}

// backedUp returns the modules that have a backup's job, or only the named one.
func backedUp(jobs []protocol.Job, named string) (modules []string, _ error) {
	for _, job := range jobs {
		if module, isBackup := resource.BackedUpBy(job.ID); isBackup {
			modules = append(modules, module)
		}
	}
	switch {
	case len(modules) == 0:
		return nil, fault.WithHint(fault.Invalid.Errorf("it backs nothing up"), "set `backups` in outfit.yaml, and apply that")
	case named == "":
		return modules, nil
	case !slices.Contains(modules, named):
		return nil, fault.Invalid.Errorf("it doesn't back %s up; it does %s", named, text.Some(modules))
	default:
		return []string{named}, nil
	}
}
