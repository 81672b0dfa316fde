// Package restic drives that program, wherever it runs, and turns its failures into errors that say what is wrong.
package restic

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/node/backup"
	"github.com/outfit/outfit/internal/node/resource"
)

// Call is one run of the program. Its streams may be nil.
type Call struct {
	Args []string
	// Mounts are what it sees beside the repository.
	Mounts []resource.Volume
	Stdin  io.Reader
	Stdout io.Writer
	// impatient is for the first call of some work. restic retries for a quarter of an hour, even with a wrong key.
	impatient bool
}

// Client works on one repository. Its user makes sure that no two on a node write at once.
type Client struct {
	// Run returns the program's exit status.
	Run func(ctx context.Context, call Call, stderr io.Writer) (int, error)
	// Location is for messages.
	Location string
	// Hostname is the one that the program runs under, and that its locks have.
	Hostname string
}

func (c Client) call(ctx context.Context, call Call) error {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	var complaints complaints
	if call.impatient {
		complaints.onRetries = func() { giveUp(errRetries) }
	}
	status, err := c.Run(ctx, call, &complaints)
	switch {
	case errors.Is(err, errRetries), err == nil && status != 0:
		return complaints.explain(c.failure(call.Args[0], status, complaints.String()))
	default:
		return complaints.explain(err)
	}
}

func (c Client) output(ctx context.Context, call Call) ([]byte, error) {
	var out bytes.Buffer
	call.Stdout = &out
	err := c.call(ctx, call)
	return out.Bytes(), err
}

// Init makes the repository.
func (c Client) Init(ctx context.Context) error {
	return c.call(ctx, Call{Args: []string{"init", "--quiet"}, impatient: true})
}

// List returns ErrNoRepository if there is none. Like all reading, it takes no lock, so it works on a full disk too.
func (c Client) List(ctx context.Context) (backup.Catalogue, error) {
	listed, err := c.output(ctx, Call{Args: []string{"snapshots", "--json", "--no-lock"}, impatient: true})
	if err != nil {
		return backup.Catalogue{}, err
	}
	var snapshots []backup.Snapshot
	if err := json.Unmarshal(listed, &snapshots); err != nil {
		return backup.Catalogue{}, fmt.Errorf("reading restic's list of snapshots: %w", err)
	}
	return backup.Read(snapshots), nil
}

// Files is what to copy.
type Files struct {
	// Mounts lie below backup.FilesPath.
	Mounts []resource.Volume
	// Except are paths in the snapshot, and ExceptPrefix begins the names that are left out of each mount's top.
	Except       []string
	ExceptPrefix string
}

// SaveFiles makes an unfinished snapshot, and reads only the files that differ from a parent's. With ErrIncomplete it
// still returns the id.
func (c Client) SaveFiles(ctx context.Context, files Files, parent string) (string, error) {
	args := []string{"--force"}
	if parent != "" {
		args = []string{"--parent", parent}
	}
	for _, except := range files.Except {
		args = append(args, "--exclude", literal(except))
	}
	for _, mount := range files.Mounts {
		args = append(args, "--exclude", literal(path.Join(string(mount.Target), files.ExceptPrefix))+"*")
	}
	return c.save(ctx, Call{Args: append(args, "--no-scan", backup.FilesPath), Mounts: files.Mounts})
}

// SaveDump makes an unfinished snapshot of a stream.
func (c Client) SaveDump(ctx context.Context, dump io.Reader) (string, error) {
	return c.save(ctx, Call{Args: []string{"--stdin", "--stdin-filename", path.Base(backup.DumpPath)}, Stdin: dump})
}

func (c Client) save(ctx context.Context, call Call) (string, error) {
	call.Args = append([]string{"backup", "--json", "--quiet", "--tag", backup.Unfinished}, call.Args...)
	printed, err := c.output(ctx, call)
	var summary struct {
		ID string `json:"snapshot_id"`
	}
	for line := range bytes.Lines(printed) {
		_ = json.Unmarshal(line, &summary) // only the summary has the key
	}
	if err == nil && summary.ID == "" {
		err = errors.New("restic named no snapshot")
	}
	return summary.ID, err
}

// literal returns the pattern that matches only a path.
var literal = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`).Replace

// Finish makes a backup's snapshots count as one. They get new ids.
func (c Client) Finish(ctx context.Context, b backup.Backup) error {
	args := append([]string{"tag", "--quiet", "--set", strings.Join(b.Tags(), ",")}, b.IDs()...)
	return c.DespiteOwnLocks(ctx, func() error { return c.call(ctx, Call{Args: args}) })
}

// Forget removes snapshots, and with prune the data that only they had.
func (c Client) Forget(ctx context.Context, ids []string, prune bool) error {
	args := append([]string{"forget", "--quiet", fmt.Sprint("--prune=", prune)}, ids...)
	return c.DespiteOwnLocks(ctx, func() error { return c.call(ctx, Call{Args: args}) })
}

// DropUnused deletes what failed backups have left, and needs next to no room for that.
func (c Client) DropUnused(ctx context.Context) error {
	return c.DespiteOwnLocks(ctx, func() error { return c.call(ctx, Call{Args: []string{"prune", "--quiet", "--max-repack-size", "0"}}) })
}

// RestorePath is where RestoreFiles puts a snapshot's root.
const RestorePath = "/restore"

// RestoreFiles fills mounts, each of which lies at RestorePath and a path of the snapshot. Like ReadDump it uses
// no cache, so that it shows what the repository alone can give.
func (c Client) RestoreFiles(ctx context.Context, id string, mounts []resource.Volume) error {
	args := []string{"restore", id, "--quiet", "--no-lock", "--no-cache", "--sparse", "--target", RestorePath}
	for _, mount := range mounts {
		args = append(args, "--include", literal(strings.TrimPrefix(string(mount.Target), RestorePath)))
	}
	return c.call(ctx, Call{Args: args, Mounts: mounts})
}

// ReadDump writes a snapshot's dump.
func (c Client) ReadDump(ctx context.Context, id string, to io.Writer) error {
	return c.call(ctx, Call{Args: []string{"dump", "--quiet", "--no-lock", "--no-cache", id, backup.DumpPath}, Stdout: to})
}

// DespiteOwnLocks tries again if only the locks of this node's killed runs are in the way. restic can't tell that
// those are stale, since each run is the same process number in another container.
func (c Client) DespiteOwnLocks(ctx context.Context, try func() error) error {
	err := try()
	if !errors.Is(err, ErrLocked) {
		return err
	}
	holders, listErr := c.lockHolders(ctx)
	if listErr != nil {
		return errors.Join(err, listErr)
	}
	onlyOwn := !slices.ContainsFunc(holders, func(holder string) bool { return holder != c.Hostname })
	if err := c.call(ctx, Call{Args: []string{"unlock", "--quiet", fmt.Sprint("--remove-all=", onlyOwn)}}); err != nil {
		return err
	}
	return try()
}

func (c Client) lockHolders(ctx context.Context) (holders []string, _ error) {
	ids, err := c.output(ctx, Call{Args: []string{"list", "locks", "--quiet", "--no-lock"}})
	if err != nil {
		return nil, err
	}
	for id := range strings.FieldsSeq(string(ids)) {
		var lock struct {
			Hostname string `json:"hostname"`
		}
		text, err := c.output(ctx, Call{Args: []string{"cat", "lock", id, "--quiet", "--no-lock"}})
		if err == nil {
			err = json.Unmarshal(text, &lock)
		}
		if err != nil {
			return nil, err
		}
		holders = append(holders, lock.Hostname)
	}
	return holders, nil
}
