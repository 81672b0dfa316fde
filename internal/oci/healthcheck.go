package oci

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"
)

// Docker's defaults for what a HEALTHCHECK leaves out.
const (
	defaultHealthInterval = 30 * time.Second
	defaultHealthTimeout  = 30 * time.Second
	defaultHealthRetries  = 3
)

// Healthcheck is an image's own check, from its Dockerfile's HEALTHCHECK.
type Healthcheck struct {
	// Command is empty if the image has no check.
	Command []string
	// Timeout is for one try.
	Timeout time.Duration
	// Patience is how long Docker lets a new container fail the check before it calls it unhealthy.
	Patience time.Duration
}

// HealthcheckOf reads the check in an image's configuration. It is Docker's extension, so one in another form counts as none.
func HealthcheckOf(configuration []byte) Healthcheck {
	var image struct {
		Config struct {
			Shell       []string `json:"Shell"`
			Healthcheck struct {
				Test        []string      `json:"Test"`
				Interval    time.Duration `json:"Interval"`
				Timeout     time.Duration `json:"Timeout"`
				StartPeriod time.Duration `json:"StartPeriod"`
				Retries     int           `json:"Retries"`
			} `json:"Healthcheck"`
		} `json:"config"`
	}
	err := json.Unmarshal(configuration, &image)
	declared := image.Config.Healthcheck
	if err != nil || len(declared.Test) < 2 {
		return Healthcheck{}
	}
	retries := cmp.Or(declared.Retries, defaultHealthRetries)
	check := Healthcheck{
		Timeout:  cmp.Or(max(declared.Timeout, 0), defaultHealthTimeout),
		Patience: declared.StartPeriod + time.Duration(retries)*cmp.Or(declared.Interval, defaultHealthInterval),
	}
	switch declared.Test[0] {
	case "CMD":
		check.Command = declared.Test[1:]
	case "CMD-SHELL":
		shell := image.Config.Shell
		if len(shell) == 0 {
			shell = []string{"/bin/sh", "-c"}
		}
		check.Command = slices.Concat(shell, declared.Test[1:])
	default:
		return Healthcheck{}
	}
	return check
}
