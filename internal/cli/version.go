package cli

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/fleet/ssh"
)

type versionReport struct {
	Version string `json:"version"`
	// Commit is empty for a build outside git, and ends in + if the checkout had changes.
	Commit   string `json:"commit"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
	// Agents are the platforms of the nodes that this Outfit can reach.
	Agents []string `json:"agents"`
	failure
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Show Outfit's version, and the platforms that it has an agent for",
		Example: "  outfit version --json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			agents, err := ssh.OwnAgents()
			if err != nil {
				return err
			}
			v := &versionReport{
				Version:  version.Outfit,
				Commit:   commit(),
				Go:       runtime.Version(),
				Platform: runtime.GOOS + "/" + runtime.GOARCH,
				Agents:   agents.Platforms(),
			}
			a.report = v
			a.printf("outfit %s\n", v.Version)
			if v.Commit != "" {
				a.printf("commit  %s\n", v.Commit)
			}
			a.printf("built   with %s for %s\nagents  %s\n", v.Go, v.Platform, someOrDash(v.Agents))
			return nil
		},
	}
}

func commit() string {
	settings := map[string]string{}
	if info, has := debug.ReadBuildInfo(); has {
		for _, setting := range info.Settings {
			settings[setting.Key] = setting.Value
		}
	}
	if settings["vcs.modified"] == "true" {
		return settings["vcs.revision"] + "+"
	}
	return settings["vcs.revision"]
}
