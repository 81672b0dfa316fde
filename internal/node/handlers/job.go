package handlers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/schedule"
)

func init() { register(func(body *resource.Job, r resource.Resource) Handler { return job{body, r} }) }

// The agent's arguments for one run of a job, and for clearing up after one. The job's id follows them.
const (
	JobArgument    = "job"
	JobEndArgument = "job-end"
)

// A job's units hold nothing of the user's but its id and its schedule. The agent reads the rest from the
// ledger at each run, so a new command, image or secret changes no unit, and disturbs no run.
const (
	jobServiceText = `# Written by Outfit, and removed with the job.
[Unit]
Description=Outfit's job %[1]s
RequiresMountsFor=` + string(resource.StateFolder) + `
Wants=network-online.target
After=network-online.target docker.service podman.socket ` + string(machine.BootUnit) + `
StartLimitIntervalSec=0

[Service]
Type=oneshot
User=root
SyslogIdentifier=%[1]s
# SELinux lets a shell start a program under /var/lib, and not systemd.
ExecStart=/bin/sh -c 'exec ` + string(resource.JobProgram) + ` agent ` + JobArgument + ` %[1]s'
ExecStopPost=/bin/sh -c 'exec ` + string(resource.JobProgram) + ` agent ` + JobEndArgument + ` %[1]s'
KillMode=mixed
`
	jobTimerText = `# Written by Outfit, and removed with the job.
[Unit]
Description=Schedule of Outfit's job %s

[Timer]
OnCalendar=%s
AccuracySec=1s
Persistent=true

[Install]
WantedBy=timers.target
`
)

const zonesFolder = "/usr/share/zoneinfo/"

type job struct {
	*resource.Job
	resource resource.Resource
}

// ScheduleOf reads a job's schedule with the node's own time zones, which systemd goes by too.
func ScheduleOf(t resource.Timetable) (schedule.Schedule, error) {
	zone, err := time.LoadLocation(t.Zone())
	if err != nil {
		return schedule.Schedule{}, err
	}
	return schedule.Parse(t.Schedule, zone)
}

func (j job) service() resource.UnitName { return resource.JobService(j.resource.ID) }

func (j job) timer() resource.UnitName { return resource.JobTimer(j.resource.ID) }

// lackedZone names the time zone if the node doesn't have it. systemd would drop the schedule, and only log that.
func (j job) lackedZone(node machine.Reader) string {
	if j.Zone() == "UTC" {
		return ""
	}
	if found, err := node.Lstat(resource.Path(zonesFolder + j.Zone())); err == nil && found.Kind != machine.Nothing {
		return ""
	}
	return "the time zone " + j.Zone() + ", from the package tzdata"
}

// units returns their texts.
func (j job) units() (map[resource.UnitName]string, error) {
	when, err := ScheduleOf(j.Timetable)
	if err != nil {
		return nil, err
	}
	return map[resource.UnitName]string{
		j.service(): fmt.Sprintf(jobServiceText, j.resource.ID),
		j.timer():   fmt.Sprintf(jobTimerText, j.resource.ID, strings.Join(when.Calendars(), "\nOnCalendar=")),
	}, nil
}

func placedUnit(text string) machine.Placed {
	return machine.Placed{Kind: machine.File, Mode: unitMode, Digest: digest.FromString(text)}
}

func (j job) Observe(ctx context.Context, node machine.Reader) (plan.Observation, error) {
	if !node.HasSystemd() {
		return plan.Observation{}, errors.New("the node doesn't run systemd, whose timers start jobs")
	}
	if _, err := observeCommands(ctx, node, j.resource); err != nil {
		return plan.Observation{}, err
	}
	if lacked := j.lackedZone(node); lacked != "" {
		return plan.Observation{Lacks: lacked, Differences: []string{"the node lacks " + lacked}}, nil
	}
	timer, err := node.Unit(ctx, j.timer())
	if err != nil {
		return plan.Observation{}, err
	}
	var differences []string
	switch {
	case j.RunsOn == "":
		differences, err = j.differences(node, timer)
	case timer.Active():
		differences = []string{"its timer runs, though the job is left to " + j.RunsOn}
	}
	return plan.Observation{Differences: differences}, err
}

func (j job) differences(node machine.Reader, timer machine.Unit) ([]string, error) {
	units, err := j.units()
	if err != nil {
		return nil, err
	}
	var differences []string
	for _, name := range slices.Sorted(maps.Keys(units)) {
		found, err := compare(node, name.UnitPath(), wantedOf(placedUnit(units[name])))
		if err != nil {
			return nil, err
		}
		differences = append(differences, atPath(name.UnitPath(), found.Differences)...)
	}
	if timer.Known && !timer.Active() {
		differences = append(differences, "its timer is not running ("+timer.State+")")
	}
	if timer.Known && !timer.Enabled() {
		differences = append(differences, "its timer is not enabled")
	}
	program, err := node.Lstat(resource.JobProgram)
	if program.Kind == machine.Nothing {
		differences = append(differences, string(resource.JobProgram)+" is missing")
	}
	return differences, err
}

func (j job) Apply(ctx context.Context, node machine.Writer, _ plan.Step) error {
	if lacked := j.lackedZone(node); lacked != "" {
		return errors.New("the node lacks " + lacked)
	}
	if err := j.prepareThrowaway(ctx, node); err != nil {
		return err
	}
	if j.RunsOn != "" {
		return j.retire(ctx, node)
	}
	units, err := j.units()
	if err != nil {
		return err
	}
	placed := map[resource.Path]machine.Placed{}
	for name, text := range units {
		placed[name.UnitPath()] = placedUnit(text)
	}
	// A lost connection must not leave the timer stopped.
	ctx, cancel := machine.Uninterrupted(ctx)
	defer cancel()
	// systemd would take a time of the new schedule that has just passed for a run that was missed.
	if path := j.timer().UnitPath(); node.Entry(j.resource.Key()).Placed[path] != placed[path] {
		if err := errors.Join(stopIfThere(ctx, node, j.timer()), node.RestartSchedule()); err != nil {
			return err
		}
	}
	if err := node.Place(placed); err != nil {
		return err
	}
	for name, text := range units {
		if err := writeUnit(node, name, text); err != nil {
			return err
		}
	}
	if err := node.Systemctl(ctx, "enable", j.timer()); err != nil { // which also reloads the units
		return err
	}
	return node.Systemctl(ctx, "start", j.timer())
}

func stopIfThere(ctx context.Context, node machine.Writer, name resource.UnitName) error {
	unit, err := node.Unit(ctx, name)
	if err != nil || unit.State == "inactive" || unit.State == "failed" {
		return err
	}
	return node.Systemctl(ctx, "stop", name)
}

// container returns the throwaway one, less its command.
func (j job) container() resource.Container {
	return resource.Container{
		Image:            j.Image,
		ContainerOptions: resource.ContainerOptions{User: j.User, Env: j.Env, Volumes: j.Volumes},
		VolumeNames:      j.VolumeNames,
		Secrets:          j.Secrets,
	}
}

// prepareThrowaway creates the container, and removes it unstarted. That makes its network, volumes and hosts
// file, and has the engine refuse now what it would refuse at night.
func (j job) prepareThrowaway(ctx context.Context, node machine.Writer) error {
	if _, usesImage := j.resource.Image(); !usesImage || j.Backup != nil {
		return nil
	}
	if err := discardContainer(ctx, node, j.resource.ID, node.Root().ContainerName(j.resource.ID)); err != nil {
		return err
	}
	container := j.container()
	container.Entrypoint = j.Command[:1]
	spec, err := containerSpec(ctx, node, j.resource, container)
	if err != nil {
		return err
	}
	if err := node.CreateContainer(ctx, spec); err != nil {
		return err
	}
	return node.RemoveContainer(ctx, spec.Name)
}

// JobSpec is ThrowawaySpec for one run of a job that has an image.
func JobSpec(node machine.Reader, r resource.Resource, hostsFile string) (engine.Spec, error) {
	body, isJob := r.Body.(*resource.Job)
	if !isJob {
		return engine.Spec{}, errors.New("it is no job")
	}
	container := resource.Resource{ID: r.ID, Body: new(job{body, r}.container())}
	return ThrowawaySpec(node, container, engine.Command{Args: body.Command}, hostsFile)
}

func (j job) Remove(ctx context.Context, node machine.Writer) error {
	if err := j.retire(ctx, node); err != nil {
		return err
	}
	if j.Backup != nil {
		return nil
	}
	// A hosts file shows that the job had an image once.
	hosts, _ := node.ContainerHosts(node.Root().ContainerName(j.resource.ID)) // one that can't be read counts as none
	if _, usesImage := j.resource.Image(); !usesImage && !hosts.Exists {
		return nil
	}
	return removeFromEngine(ctx, node, j.resource)
}

// retire stops the timer before the run, so that no further one starts.
func (j job) retire(ctx context.Context, node machine.Writer) error {
	for _, name := range []resource.UnitName{j.timer(), j.service()} {
		if err := stopIfThere(ctx, node, name); err != nil {
			return err
		}
		resetFailed(ctx, node, name)
	}
	if err := retireUnit(ctx, node, j.timer(), machine.UnitBefore{}); err != nil {
		return err
	}
	if err := node.Place(nil); err != nil {
		return err
	}
	return errors.Join(node.ReloadSystemd(ctx), node.ForgetJob())
}

// JobCommand returns a job's command, with its secrets filled in.
func JobCommand(node machine.Reader, body *resource.Job) (engine.Command, error) {
	env, err := fillEnv(node, body.Env, body.Secrets)
	return engine.Command{Args: body.Command, User: body.User, Env: resource.Environ(env)}, err
}
