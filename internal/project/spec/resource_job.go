package spec

import (
	"fmt"
	"regexp"
	"strings"
	"time"
	_ "time/tzdata" // so that a name is good or bad wherever Outfit runs

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/schedule"
)

func init() { registerResource(&resource.Job{}, func() Resource { return &Job{} }) }

// Job is a resource of type job.
type Job struct {
	Header
	Schedule    Schedule                    `json:"schedule" doc:"required"`
	TimeZone    TimeZone                    `json:"timezone"`
	Timeout     resource.Duration           `json:"timeout"`
	Command     Command                     `json:"command" doc:"required"`
	User        string                      `json:"user"`
	Env         map[resource.EnvName]string `json:"env"`
	Container   Reference                   `json:"container"`
	Image       ImageUse                    `json:"image"`
	Volumes     []resource.Volume           `json:"volumes"`
	RenamedFrom ID                          `json:"renamed_from"`
	Once        bool                        `json:"once"`
}

// Validate checks that the command runs in one place.
func (j *Job) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	validatePlace("job", n, j.Volumes, faults)
}

// Declare returns what a node is told.
func (j *Job) Declare(d Declarer) resource.Resource {
	run := Run{
		Header:      j.Header,
		Command:     j.Command,
		User:        j.User,
		Env:         j.Env,
		Container:   j.Container,
		Image:       j.Image,
		Volumes:     j.Volumes,
		RenamedFrom: j.RenamedFrom,
	}
	command, _ := run.Declare(d).Body.(*resource.Run) // that is what a run declares
	body := &resource.Job{
		Run:       *command,
		Timetable: resource.Timetable{Schedule: string(j.Schedule), TimeZone: string(j.TimeZone), Timeout: j.Timeout},
	}
	d.RequireWholeMachine(&j.Header, body)
	if j.Once {
		body.RunsOn = d.ChooseCopy(&j.Header)
	}
	return resource.Resource{Body: body}
}

// Schedule is a cron expression.
type Schedule string

// UnmarshalText validates the expression.
func (s *Schedule) UnmarshalText(text []byte) error {
	*s = Schedule(strings.Join(strings.Fields(string(text)), " "))
	_, err := schedule.Parse(string(*s), time.UTC)
	return err
}

// TimeZone is a name from the time zone database.
type TimeZone string

// zonePattern leaves out the other files that lie among the zones, such as localtime and right/UTC.
var zonePattern = regexp.MustCompile(`^[A-Z][\w+-]{1,30}(/[A-Z][\w+-]{1,30}){0,2}$`)

// UnmarshalText validates the name.
func (z *TimeZone) UnmarshalText(text []byte) error {
	*z = TimeZone(text)
	if zonePattern.Match(text) && *z != "Local" {
		if _, err := time.LoadLocation(string(text)); err == nil {
			return nil
		}
	}
	return fmt.Errorf("%q is not a time zone such as Europe/Berlin or UTC", text)
}
