package change

import (
	"errors"
	"os"
	"time"

	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/resource"
)

// RestartSchedule implements machine.Writer.
func (s *Step) RestartSchedule() error {
	return errors.Join(s.dropTimerStamp(), journal.JobIn(s.node.Folder, s.resource.ID).SetSince(time.Now().UTC()))
}

// ForgetJob implements machine.Writer.
func (s *Step) ForgetJob() error {
	return errors.Join(s.dropTimerStamp(), journal.JobIn(s.node.Folder, s.resource.ID).Remove())
}

// dropTimerStamp removes systemd's note of when the timer last elapsed, by which it finds a run that was missed.
func (s *Step) dropTimerStamp() error {
	return unlessMissing(os.Remove(s.node.Host.Real("/var/lib/systemd/timers/stamp-" + string(resource.JobTimer(s.resource.ID)))))
}

// isJobUnit reports whether the resource is a job, and the unit one of its two.
func (s *Step) isJobUnit(unit resource.UnitName) bool {
	id := s.resource.ID
	return resource.Is[*resource.Job](s.resource) && (unit == resource.JobService(id) || unit == resource.JobTimer(id))
}
