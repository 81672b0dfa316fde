package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/node/backup"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/restic"
	"github.com/outfit/outfit/internal/node/volume"
)

// restoration is one backup, matched with the module that is to get it.
type restoration struct {
	*node
	repo   *repository
	module string
	rules  resource.DataRules
	backup backup.Backup
	// replaced get their files from the backup, or else start empty for its dump.
	replaced  []dataPlace
	unchanged []dataPlace
	unused    []backup.Entry
}

// openRestoration changes nothing. Its caller closes the repository.
func (n *node) openRestoration(ctx context.Context, job *resource.Job, request protocol.Data) (*restoration, error) {
	repo, err := n.openRepository(ctx, job, request.From)
	if err != nil {
		return nil, err
	}
	r := &restoration{node: n, repo: repo, module: request.Module, rules: job.Backup.Rules}
	of := request.Module
	if request.From != nil {
		of = request.From.Module
	}
	catalogue, err := repo.List(ctx)
	if err == nil {
		r.backup, err = catalogue.Choose(of, request.Choice)
	}
	if err == nil {
		err = r.match(ctx)
	}
	if err != nil {
		repo.close()
		return nil, err
	}
	return r, nil
}

func (r *restoration) match(ctx context.Context) error {
	contents := r.contentsOf(r.module, r.rules)
	places, err := r.locate(ctx, contents.All())
	if err != nil {
		return err
	}
	if r.backup.Dump != "" && r.rules.Restore == nil {
		return fault.WithHint(fault.Invalid.Errorf("the backup %s is a dump, and %s has no backup.restore to read it", r.backup, r.module),
			"add that to the module, and apply it")
	}
	r.unused = slices.Clone(r.backup.Entries)
	for _, place := range places {
		entry := r.backup.Find(place.Volume, place.isFile)
		isDumped := slices.ContainsFunc(contents.Dumped, func(v volume.Volume) bool { return v.Source == place.Source })
		if entry != "" || isDumped && r.backup.Dump != "" {
			r.replaced = append(r.replaced, place)
		} else {
			r.unchanged = append(r.unchanged, place)
		}
		r.unused = slices.DeleteFunc(r.unused, func(other backup.Entry) bool { return other == entry })
	}
	// A volume may have been renamed, and the module would then start on half of its data.
	if len(r.replaced) == 0 || len(r.unused) > 0 && slices.ContainsFunc(r.unchanged, func(p dataPlace) bool { return !p.Implicit }) {
		var own []backup.Entry
		for _, place := range r.unchanged {
			own = append(own, backup.EntryOf(place.Volume, place.isFile))
		}
		return fault.WithHint(fault.Refused.Errorf("the backup %s doesn't fit %s: it has %q, where the module has %q", r.backup, r.module, r.unused, own),
			"give the module's volumes and folders the names that they had, and apply that first")
	}
	return nil
}

// stageData brings the backup back beside the live data.
func (r *restoration) stageData(ctx context.Context, toSwap bool) (*stage, error) {
	s := r.newStage(r.Module(r.module))
	var mounts []resource.Volume
	for _, place := range r.replaced {
		added, err := s.add(ctx, place, toSwap)
		if err != nil {
			return nil, err
		}
		if entry := r.backup.Find(place.Volume, place.isFile); entry != "" {
			mounts = append(mounts, added.mountAt(resource.Location(restic.RestorePath+entry.Path()), ""))
		}
	}
	ctx, stop := s.whileRoom(ctx)
	defer stop()
	r.notef("reading the backup %s", r.backup)
	if len(mounts) > 0 {
		if err := r.repo.RestoreFiles(ctx, r.backup.Files, mounts); err != nil {
			return nil, err
		}
	}
	if err := s.addManagedFiles(); err != nil || r.backup.Dump == "" {
		return s, err
	}
	container, err := r.containerNamed(r.rules.Restore.Container)
	if err != nil {
		return nil, err
	}
	return s, s.load(ctx, container, *r.rules.Restore, func(ctx context.Context, to io.Writer) error { return r.repo.ReadDump(ctx, r.backup.Dump, to) })
}

func (n *node) verifyOnRequest(ctx context.Context, request protocol.Data) ([]backup.Backup, error) {
	job, err := n.backupJob(request.Module)
	if err != nil {
		return nil, err
	}
	return n.verify(ctx, job, request)
}

// verify returns the backup that it has tried, or none if the module has no data.
func (n *node) verify(ctx context.Context, job *resource.Job, request protocol.Data) ([]backup.Backup, error) {
	unlock, err := n.lockData(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if copied, err := n.filesToCopy(ctx, job.Backup); err != nil || len(copied) == 0 && job.Backup.Rules.Dump == nil {
		return nil, err
	}
	request.Choice.Newest = true
	r, err := n.openRestoration(ctx, job, request)
	if err != nil {
		return nil, err
	}
	defer r.repo.close()
	defer n.sweepScratch(ctx)
	s, err := r.stageData(ctx, false)
	if err == nil {
		err = r.tryContainers(ctx, s)
	}
	if err != nil {
		return nil, fmt.Errorf("the backup %s doesn't pass: %w", r.backup, err)
	}
	return []backup.Backup{r.backup}, nil
}

// tryContainers runs the module's own verification, or else starts each container that writes the data.
func (r *restoration) tryContainers(ctx context.Context, s *stage) error {
	if own := r.rules.Verify; own != nil {
		container, err := r.containerNamed(own.Container)
		if err == nil {
			err = s.run(ctx, container, *own, nil)
		}
		if err != nil {
			return fmt.Errorf("backup.verify: %w", err)
		}
		return nil
	}
	for _, container := range r.workloadsTouching(r.module, nil) {
		writes := slices.ContainsFunc(r.replaced, func(place dataPlace) bool {
			return slices.ContainsFunc(place.Mounts, func(m volume.Mount) bool { return m.Resource == container.ID && !m.ReadOnly })
		})
		if !writes {
			continue
		}
		if err := s.whileUp(ctx, container, func(string) error { return nil }); err != nil {
			return fault.WithHint(err, "the copy has no network; if it needs one to start, give the module a backup.verify with offline: true")
		}
	}
	return nil
}

func (n *node) planRestore(ctx context.Context, request protocol.Data) (protocol.DataReply, error) {
	job, err := n.backupJob(request.Module)
	if err != nil {
		return protocol.DataReply{}, err
	}
	r, err := n.openRestoration(ctx, job, request)
	if err != nil {
		return protocol.DataReply{}, err
	}
	defer r.repo.close()
	n.noteChosen(r.backup)
	inventory, err := n.takeInventory(ctx, resource.Declaration{}, entriesForStatus)
	measured := func(places []dataPlace) (held []volume.Held) {
		for _, place := range places {
			found := place.held()
			found.Size = inventory.Find(place.Source).Size
			found.Size.Partial = found.Size.Partial || len(place.Mounts) == 0 // the inventory has only what is mounted
			held = append(held, found)
		}
		return held
	}
	return protocol.DataReply{
		Backups:   []backup.Backup{r.backup},
		Replaced:  measured(r.replaced),
		Unchanged: slices.DeleteFunc(measured(r.unchanged), func(held volume.Held) bool { return held.Size.IsEmpty() }),
		Unused:    r.unused,
		Stopped:   idsOf(n.workloadsTouching(r.module, r.replaced)),
	}, err
}

// restoreBackup stops nothing until the whole backup lies beside the live data.
func (n *node) restoreBackup(ctx context.Context, request protocol.Data) (reply protocol.DataReply, _ error) {
	job, err := n.backupJob(request.Module)
	if err != nil {
		return reply, err
	}
	if current := n.Record.Current(); current.Unsettled() {
		return reply, n.refuseUnfinished(nil)
	}
	unlock, err := n.lockData(ctx)
	if err != nil {
		return reply, err
	}
	defer unlock()
	r, err := n.openRestoration(ctx, job, request)
	if err != nil {
		return reply, err
	}
	defer r.repo.close()
	defer n.sweepScratch(ctx)
	s, err := r.stageData(ctx, true)
	if err != nil {
		return reply, fmt.Errorf("%w\n%s wasn't stopped, and its data is as it was", err, r.module)
	}
	if err := n.arm(ctx); err != nil {
		return reply, fmt.Errorf("arming the timer that takes a killed restore back: %w", err)
	}
	ctx = context.WithoutCancel(ctx)
	asides, err := r.exchange(ctx, s, !request.LeaveStopped)
	if n.Record.Swap == nil {
		err = errors.Join(err, n.disarmIfSettled(ctx))
	}
	if err == nil && request.From == nil {
		err = n.setSeries(r.module, r.backup.Series) // the machine now goes on with that history
	}
	reply.Backups = []backup.Backup{r.backup}
	for _, aside := range asides {
		reply.Aside = append(reply.Aside, aside.String())
	}
	return reply, err
}

// exchange ends with the restored data, or with the earlier data, unless the ledger has the swap still.
func (r *restoration) exchange(ctx context.Context, s *stage, start bool) (asides []store, _ error) {
	workloads := r.workloadsTouching(r.module, r.replaced)
	if err := r.beginSwap(r.module, workloads); err != nil {
		return nil, err
	}
	if len(workloads) > 0 {
		r.notef("stopping %s", text.Some(idsOf(workloads)))
	}
	err := r.stopWorkloads(ctx, workloads)
	if err == nil {
		asides, err = s.swapIn(ctx)
	}
	if err == nil && start {
		err = r.startWorkloads(ctx, r.module, workloads)
	}
	if err == nil {
		return asides, r.endSwap()
	}
	r.notef("putting the earlier data of %s back", r.module)
	if backErr := r.takeSwapBack(ctx, start); backErr != nil {
		return nil, fmt.Errorf("%w\nand on the way back to the earlier data: %w", err, backErr)
	}
	r.dropEmptied(ctx, asides)
	return nil, fmt.Errorf("%w\n%s has its earlier data again", err, r.module)
}

// setOnce follows a return of the data to before some `once` steps.
func (n *node) setOnce(module string, change protocol.OnceChange) error {
	records := map[string]*resource.OnceRecord{}
	for id, record := range n.Record.Once {
		if owner, _ := resource.SplitID(id); owner == module && record.Release >= change.Since && record.Outcome != resource.OnceFailed {
			records[id] = new(*record)
			records[id].Outcome = change.Outcome
		}
	}
	return n.Write(journal.Change{Once: records})
}

// chosenFor is how long a backup can't expire once a restore has been planned with it.
const chosenFor = 24 * time.Hour

func (n *node) chosenNote(b backup.Backup) string { return n.resticPath("chosen-" + b.Snapshot) }

// noteChosen may fail, since a full disk must not keep a restore from being planned.
func (n *node) noteChosen(b backup.Backup) {
	_ = os.WriteFile(n.chosenNote(b), []byte(b.Module+"\n"), 0o600)
}

func (n *node) wasChosen(b backup.Backup) bool {
	info, err := os.Stat(n.chosenNote(b))
	if err == nil && time.Since(info.ModTime()) < chosenFor {
		return true
	}
	_ = os.Remove(n.chosenNote(b)) // there usually is none
	return false
}
