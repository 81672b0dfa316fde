package resource

import (
	"net/url"
	"strconv"
)

// Check is one of a command, a URL that must answer with success, or an address
// that must accept a connection.
type Check struct {
	Command []string `json:"command,omitempty"`
	HTTP    URL      `json:"http,omitempty"`
	TCP     Address  `json:"tcp,omitempty"`
}

// IsNone reports whether the check is empty, and is there only to turn an image's own health check off.
func (c *Check) IsNone() bool { return c != nil && len(c.Command) == 0 && c.HTTP == "" && c.TCP == "" }

// Port returns the one that the check dials, or 0 for a command.
func (c *Check) Port() uint16 {
	dialled := &url.URL{Host: string(c.TCP)}
	if parsed, err := url.Parse(string(c.HTTP)); err == nil && c.HTTP != "" {
		dialled = parsed
	}
	if number, err := strconv.ParseUint(dialled.Port(), 10, 16); err == nil {
		return uint16(number)
	}
	return map[string]uint16{"http": 80, "https": 443}[dialled.Scheme]
}

// Probe is a module's readiness probe, or one of its health checks.
type Probe struct {
	Check
	Container string `json:"container,omitempty"`
	Thresholds
	// Version is the module's, as in a Phase.
	Version string `json:"version"`
}

// Thresholds say when a probe has passed or failed.
type Thresholds struct {
	Interval Duration `json:"interval"`
	// Timeout is for one try, and Retries are the further tries of one probe.
	Timeout          Duration `json:"timeout"`
	Retries          int      `json:"retries"`
	SuccessThreshold int      `json:"success_threshold"`
	FailureThreshold int      `json:"failure_threshold"`
}

// Readiness is a Probe that an apply waits for until the module's timeout.
type Readiness struct{ Probe }

// Type returns "readiness".
func (*Readiness) Type() string { return "readiness" }

// Type returns "check".
func (*Probe) Type() string { return "check" }

func (*Probe) class() Class { return ProbeHook }

func (p *Probe) subject() string {
	if p.Command == nil {
		return string(p.HTTP) + string(p.TCP)
	}
	return CommandLine(p.Command)
}

func (p *Probe) runs() []Run {
	if len(p.Command) == 0 {
		return nil
	}
	return []Run{{Command: p.Command, Container: p.Container}}
}

// Probe returns what r probes, or nil.
func (r Resource) Probe() *Probe {
	switch body := r.Body.(type) {
	case *Probe:
		return body
	case *Readiness:
		return &body.Probe
	default:
		return nil
	}
}
