package inventory

import (
	"context"
	"slices"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/report"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
)

// backupOf says how the backups of one volume stand.
func backupOf(source string, found protocol.Report) report.Backup {
	status := report.Backup{State: report.NoBackup}
	for _, job := range found.Jobs {
		module, isBackup := resource.BackedUpBy(job.ID)
		if !isBackup || !slices.Contains(found.BackedUp[module], source) {
			continue
		}
		verifying := slices.IndexFunc(found.Jobs, func(other protocol.Job) bool { return other.ID == resource.VerifyJobID(module) })
		switch {
		case job.Problem != "":
			return report.Backup{State: report.BackupState(job.State)}
		case verifying >= 0 && found.Jobs[verifying].State == protocol.JobFailed:
			return report.Backup{State: report.BackupUnproven}
		case job.Last == nil || job.Last.Repository != job.Repository:
			status.State = report.NoBackupYet
		default:
			status = report.Backup{State: report.BackedUp, At: job.Last.Started}
		}
	}
	return status
}

// auditData asks the nodes, but only those of a project that has backups. Of any other, no data has one.
func auditData(ctx context.Context, f *fleet.Fleet, r *report.Fleet) {
	s := f.Project.State
	r.HasBackups = slices.ContainsFunc(f.Project.NodeNames(), s.HasBackups)
	if !r.HasBackups {
		return
	}
	applied := slices.DeleteFunc(f.Project.NodeNames(), func(name spec.Name) bool { return !s.Nodes[name].Enrolled() })
	found, errs := parallel.Try(applied, fleet.ParallelNodes, func(name spec.Name) (data []report.Data, _ error) {
		err := f.Visit(ctx, string(name), func(client *protocol.Client) error {
			held, err := client.VolumesAndJobs(ctx)
			for _, v := range volumeStatuses(held) {
				if v.Backup.State != "" {
					data = append(data, report.Data{Instance: spec.Instance{Node: name, Module: spec.Name(v.Module)}, Name: v.Name, Size: v.Size, Backup: v.Backup})
				}
			}
			return err
		})
		return data, err
	})
	r.Data = slices.Concat(found...)
	for _, err := range errs {
		if err != nil {
			r.Gaps = append(r.Gaps, "there is no telling how the backups stand on "+err.Error())
		}
	}
}
