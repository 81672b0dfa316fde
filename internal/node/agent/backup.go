package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/docker/go-units"
	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/node/backup"
	"github.com/outfit/outfit/internal/node/dataswap"
	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/restic"
	"github.com/outfit/outfit/internal/node/treecopy"
)

// performBackup is the work of a module's backup job, or of its verifying one.
func (n *node) performBackup(ctx context.Context, job *resource.Job, run *resource.JobRun) error {
	if job.Backup.Verifies {
		tried, err := n.verify(ctx, job, protocol.Data{Module: job.Backup.Module})
		if err != nil {
			return err
		}
		run.Summary = backup.Verified(tried)
	} else {
		made, err := n.backUp(ctx, job, "")
		if err != nil {
			return err
		}
		run.Summary = backup.NoData
		if len(made) > 0 {
			run.Repository = job.Backup.Repository.Location
			run.Summary = "backed up to " + run.Repository
		}
	}
	n.notef("%s: %s", job.Backup.Module, run.Summary)
	return nil
}

func (n *node) listBackups(ctx context.Context, request protocol.Data) ([]backup.Backup, error) {
	job, err := n.backupJob("")
	if err != nil {
		return nil, err
	}
	repo, err := n.openRepository(ctx, job, request.From)
	if err != nil {
		return nil, err
	}
	defer repo.close()
	catalogue, err := repo.List(ctx)
	if errors.Is(err, restic.ErrNoRepository) && request.From == nil && !repo.wasMade() {
		return nil, nil
	} else if request.Module != "" {
		return catalogue.Of(request.Module), err
	}
	return catalogue.Backups, err
}

// backUpBeforeRelease goes by the rules of the module as it runs, and by the repository of the release, which may be its first.
func (n *node) backUpBeforeRelease(ctx context.Context, request protocol.Data) ([]backup.Backup, error) {
	_, job := n.jobNamed(resource.BackupJobID(request.Module))
	if n.work != nil && n.work.prepared {
		job = n.work.comingBackupJob(request.Module, job)
	}
	isThere := slices.ContainsFunc(n.Record.Resources(), func(r resource.Resource) bool { return r.Module() == request.Module })
	if job == nil || !isThere {
		return nil, nil
	}
	if err := n.provideForJobs([]resource.Resource{{Body: job}}); err != nil {
		return nil, err
	}
	made, err := n.backUp(ctx, job, request.Choice.Before)
	if len(made) > 0 {
		n.notef("backed %s up to %s", request.Module, job.Backup.Repository.Location)
	}
	return made, err
}

func (w *work) comingBackupJob(module string, present *resource.Job) *resource.Job {
	for _, r := range w.Declaration.Resources {
		if job, isJob := r.Body.(*resource.Job); isJob && r.ID == resource.BackupJobID(module) {
			coming := *job
			if present != nil {
				coming.Backup = new(*job.Backup)
				coming.Backup.Rules = present.Backup.Rules
			}
			return &coming
		}
	}
	return present
}

// backUp returns the backup, or none if the module has no data.
func (n *node) backUp(ctx context.Context, job *resource.Job, before string) ([]backup.Backup, error) {
	work := job.Backup
	unlock, err := n.lockData(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	copied, err := n.filesToCopy(ctx, work)
	if err != nil {
		return nil, err
	}
	if len(copied) == 0 && work.Rules.Dump == nil {
		return nil, nil
	}
	repo, err := n.openRepository(ctx, job, nil)
	if err != nil {
		return nil, err
	}
	defer repo.close()
	run := &backupRun{node: n, repo: repo, job: job, copied: copied, made: backup.Backup{Module: work.Module, Before: before}}
	if err := run.save(ctx); errors.Is(err, restic.ErrFull) {
		return nil, errors.Join(err, run.freeRoom(ctx))
	} else if err != nil {
		return nil, err
	}
	if err := run.expire(ctx); err != nil {
		return nil, fmt.Errorf("the backup is made, but older ones can't be removed: %w", err)
	}
	return []backup.Backup{run.made}, nil
}

// filesToCopy returns none if all are empty, so that nothing is paused for an image's unused volume.
func (n *node) filesToCopy(ctx context.Context, work *resource.Backup) ([]dataPlace, error) {
	copied, err := n.locate(ctx, n.contentsOf(work.Module, work.Rules).Copied)
	look := volumeLook{limit: entriesForPlan, managed: n.managedFiles()}
	if !slices.ContainsFunc(copied, func(p dataPlace) bool { return look.hasFiles(ctx, p.path) }) {
		return nil, err
	}
	return copied, err
}

// backupRun is one backup in the making.
type backupRun struct {
	*node
	repo   *repository
	job    *resource.Job
	copied []dataPlace
	// catalogue is the repository before this run, but for its Leftovers, which get this run's too.
	catalogue backup.Catalogue
	made      backup.Backup
}

func (b *backupRun) save(ctx context.Context) (err error) {
	for _, place := range b.copied {
		if b.repo.place.Kind == resource.InFolder && resource.Path(host.Resolve(b.repo.Location)).Within(resource.Path(place.path)) {
			return fmt.Errorf("the repository at %s lies in %s, which is to be backed up", b.repo.Location, place.Source)
		}
	}
	if b.catalogue, err = b.repo.listOrMake(ctx); err != nil {
		return err
	}
	if b.made.Series, err = b.seriesOf(b.made.Module); err != nil {
		return err
	}
	if b.repo.place.Kind == resource.InFolder {
		var stop func()
		ctx, stop = whileRoom(ctx, b.repo.Location)
		defer stop()
	}
	b.made.Time = time.Now()
	if b.job.Backup.Rules.Dump != nil {
		if err := b.repo.DespiteOwnLocks(ctx, func() error { return b.saveDump(ctx) }); err != nil {
			return err
		}
	}
	if len(b.copied) > 0 {
		if err := b.saveFiles(ctx); err != nil {
			return err
		}
	}
	return b.repo.Finish(ctx, b.made)
}

func (b *backupRun) saveDump(ctx context.Context) error {
	dump := *b.job.Backup.Rules.Dump
	container, err := b.runningContainerOf(ctx, dump.Container)
	if err != nil {
		return err
	}
	return pipe(ctx, func(ctx context.Context, to io.Writer) error {
		return b.dump(ctx, container, dump, to)
	}, func(ctx context.Context, from io.Reader) (err error) {
		b.made.Dump, err = b.repo.SaveDump(ctx, from)
		return err
	})
}

// saveFiles copies them while the module runs, and then what has changed while it is paused.
func (b *backupRun) saveFiles(ctx context.Context) error {
	files := restic.Files{ExceptPrefix: dataswap.OwnPrefix}
	for _, place := range b.copied {
		entry := backup.EntryOf(place.Volume, place.isFile)
		_, only := place.folder()
		b.made.Entries = append(b.made.Entries, entry)
		files.Mounts = append(files.Mounts, place.mountAt(path.Join(entry.Path(), only), "ro"))
		for _, name := range b.managedIn(place) {
			if info, err := os.Lstat(filepath.Join(place.path, name)); err == nil && !info.IsDir() {
				files.Except = append(files.Except, path.Join(entry.Path(), name))
			}
		}
	}
	first, err := b.firstPass(ctx, files)
	if err != nil {
		return err
	}
	return b.whilePaused(ctx, b.made.Module, b.copied, time.Duration(b.job.Backup.Rules.MaxPause), func(ctx context.Context) (err error) {
		b.made.Files, err = b.repo.SaveFiles(ctx, files, first)
		return err
	})
}

// mountAt goes by an engine's name for a volume, since Docker takes a path in its own folder only as a mount that leaks.
func (p dataPlace) mountAt(target, options string) resource.Volume {
	source := p.Source
	if p.IsFolder() {
		source = p.path
	}
	return resource.Volume{Source: source, Target: resource.Location(target), Options: options}
}

func (b *backupRun) firstPass(ctx context.Context, files restic.Files) (id string, _ error) {
	// Once a page is on the disk, the next write to it changes its file's times.
	began := time.Now().Add(-time.Second)
	for _, place := range b.copied {
		folder, _ := place.folder()
		if err := (treecopy.Tree{Folder: folder}).Sync(); err != nil {
			return "", err
		}
	}
	var parent string
	earlier := b.catalogue.Of(b.made.Module)
	if at := slices.IndexFunc(earlier, func(other backup.Backup) bool { return other.Files != "" }); at >= 0 {
		parent = earlier[at].Files
	}
	err := b.repo.DespiteOwnLocks(ctx, func() (err error) {
		id, err = b.repo.SaveFiles(ctx, files, parent)
		return err
	})
	if err != nil && (id == "" || !errors.Is(err, restic.ErrIncomplete)) { // files come and go while the module runs
		return "", err
	}
	b.catalogue.Leftovers = append(b.catalogue.Leftovers, id)
	for _, place := range b.copied {
		if err := host.TouchChangedSince(ctx, place.path, began); err != nil {
			return "", err
		}
	}
	return id, nil
}

// expire prunes only when a backup goes, since that reads the whole repository's trees.
func (b *backupRun) expire(ctx context.Context) error {
	zone, err := time.LoadLocation(b.job.Zone())
	if err != nil {
		return err
	}
	ids := b.catalogue.Leftovers
	expired := slices.DeleteFunc(b.catalogue.Expired(b.made, b.job.Backup.Keep, zone), b.wasChosen)
	for _, old := range expired {
		ids = append(ids, old.IDs()...)
	}
	if len(ids) == 0 {
		return nil
	}
	return b.repo.Forget(ctx, ids, len(expired) > 0)
}

// freeRoom takes what a backup has written off a disk that it has filled, which live data may share.
func (b *backupRun) freeRoom(ctx context.Context) error {
	var err error
	if len(b.catalogue.Leftovers) > 0 {
		err = b.repo.Forget(ctx, b.catalogue.Leftovers, false)
	}
	if err == nil {
		err = b.repo.DropUnused(ctx)
	}
	if err != nil {
		return fmt.Errorf("what it has written stays until `restic prune`: %w", err)
	}
	return nil
}

// whileRoom returns a context that ends before the disk of a path is full.
func whileRoom(ctx context.Context, path string) (_ context.Context, stop func()) {
	const look = 50 * time.Millisecond
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for ; ctx.Err() == nil; time.Sleep(look) {
			if !host.HasRoom(path) {
				_, free := host.Host{}.Disk(path)
				cancel(fmt.Errorf("%w on the disk of %s, but for the last %s", restic.ErrFull, path, units.BytesSize(float64(free))))
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// madeNote is there once the node has had a repository at the place.
func (r *repository) madeNote() string {
	return r.node.resticPath("made-" + digest.FromString(r.Location).Encoded()[:16])
}

func (r *repository) wasMade() bool {
	_, err := os.Stat(r.madeNote())
	return err == nil
}

// listOrMake never makes a second repository in place of one that has gone, as onto a disk's empty mount point.
func (r *repository) listOrMake(ctx context.Context) (backup.Catalogue, error) {
	catalogue, err := r.List(ctx)
	switch {
	case errors.Is(err, restic.ErrNoRepository) && r.wasMade():
		return catalogue, fault.WithHint(fmt.Errorf("the repository at %s has gone, with its backups; is its disk mounted?", r.Location),
			"to start a new one there, delete "+r.madeNote()+" on the node")
	case errors.Is(err, restic.ErrNoRepository):
		err = r.make(ctx)
	}
	if err != nil || r.wasMade() {
		return catalogue, err
	}
	return catalogue, atomicfile.WriteFile(r.madeNote(), []byte(r.Location+"\n"), 0o600)
}

func (r *repository) make(ctx context.Context) error {
	if r.place.Kind == resource.InFolder {
		if err := os.MkdirAll(r.Location, 0o700); err != nil {
			return err
		}
	}
	return r.Init(ctx)
}

func (n *node) seriesFile(module string) string { return n.resticPath("series-" + module) }

// seriesOf starts one if the module has none on this machine.
func (n *node) seriesOf(module string) (string, error) {
	series, err := os.ReadFile(n.seriesFile(module))
	if !errors.Is(err, fs.ErrNotExist) {
		return string(series), err
	}
	started := backup.NewSeries(time.Now())
	return started, n.setSeries(module, started)
}

func (n *node) setSeries(module, series string) error {
	return atomicfile.WriteFile(n.seriesFile(module), []byte(series), 0o600)
}
