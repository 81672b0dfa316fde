package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/node/resource"
)

// A job's files lie apart from the ledger, since a run doesn't take the node's lock.
const (
	jobsFolder = "jobs"
	// sinceFile is written by releases, and runsFile by the holder of the job's lock.
	sinceFile = "since"
	runsFile  = "runs.json"
)

// Job is the folder of one job.
type Job string

// JobIn returns that of the job with an id, in a node's state folder.
func JobIn(folder, id string) Job { return Job(filepath.Join(folder, jobsFolder, id)) }

// Runs is what a node remembers of a job's runs.
type Runs struct {
	// Current has begun. If nobody has the job's lock, it was cut off.
	Current *resource.JobRun `json:"current,omitempty"`
	// Mark is in the environment of Current's processes, if it runs in a declared container.
	Mark string `json:"mark,omitempty"`
	// Last is the latest that has ended.
	Last *resource.JobRun `json:"last,omitempty"`
}

// LockPath returns the file that a run keeps locked.
func (j Job) LockPath() string { return filepath.Join(string(j), lockFile) }

// Make makes the folder.
func (j Job) Make() error { return os.MkdirAll(string(j), 0o700) }

// Remove removes the folder, and with the last job the one above it.
func (j Job) Remove() error {
	err := os.RemoveAll(string(j))
	_ = os.Remove(filepath.Dir(string(j))) // it stays while another job is in it
	return err
}

// Since returns when the job got its schedule, or the zero time.
func (j Job) Since() (since time.Time, _ error) {
	err := readJobFile(filepath.Join(string(j), sinceFile), &since)
	return since, err
}

// SetSince stores what Since returns.
func (j Job) SetSince(since time.Time) error {
	if err := j.Make(); err != nil {
		return err
	}
	return writeJobFile(filepath.Join(string(j), sinceFile), since)
}

// Runs returns none for a job that has never run.
func (j Job) Runs() (runs Runs, _ error) {
	err := readJobFile(filepath.Join(string(j), runsFile), &runs)
	return runs, err
}

// SetRuns is for the holder of the job's lock.
func (j Job) SetRuns(runs Runs) error { return writeJobFile(filepath.Join(string(j), runsFile), runs) }

func readJobFile[T time.Time | Runs](path string, into *T) error {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s is damaged: %w", path, err)
	}
	return nil
}

func writeJobFile[T time.Time | Runs](path string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return atomicfile.WriteFile(path, data, 0o600)
}
