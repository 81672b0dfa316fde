package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/kube/operator/stage"
	"github.com/outfit/outfit/internal/kube/operator/worker"
	"github.com/outfit/outfit/internal/oci/registry"
	"github.com/outfit/outfit/internal/project/spec"
)

type stageReport struct {
	stage.Outcome
	failure
}

// stageFlags stand in for a project, which a Job doesn't have.
type stageFlags struct {
	report                 string
	pullSecrets, plainHTTP []string
	authorities            []string
}

var stageSummaries = map[stage.Kind]string{
	stage.Prepare:   "Copy a digest from upstream to the candidates",
	stage.Promotion: "Copy a digest from the candidates to the mirror; the operator judges it before and after",
	stage.Cleanup:   "Delete a digest from the candidates and the mirror",
}

func (a *app) stageCommand() *cobra.Command {
	command := group("stage", "Do one stage for the operator, in a Job or a Workflow")
	for _, kind := range stage.Kinds() {
		var flags stageFlags
		one := &cobra.Command{Use: string(kind), Args: cobra.NoArgs, Short: stageSummaries[kind]}
		given := map[string]*string{}
		for _, p := range (stage.Task{Kind: kind}).Parameters() {
			given[p.Name] = one.Flags().String(p.Name, "", "the "+strings.ReplaceAll(p.Name, "-", " "))
		}
		if kind == stage.Prepare {
			one.Flags().StringSliceVar(&flags.pullSecrets, "pull-secrets", nil, "Docker configuration `files` with the logins for upstream")
		}
		one.Flags().StringVar(&flags.report, "report", "", "write how it ended to this `file`, for the operator to read")
		one.Flags().StringArrayVar(&flags.plainHTTP, "plain-http", nil, "speak plain HTTP to this `host`; may be repeated")
		one.Flags().StringArrayVar(&flags.authorities, "ca", nil, "trust these certificates for a host, as `HOST=PEM`; may be repeated")
		one.RunE = func(command *cobra.Command, _ []string) error {
			values := map[string]string{}
			for name, value := range given {
				values[name] = *value
			}
			outcome, err := a.runStage(command.Context(), kind, values, flags)
			return a.endStage(outcome, err, flags.report)
		}
		command.AddCommand(one)
	}
	return command
}

func (a *app) endStage(outcome stage.Outcome, err error, report string) error {
	if err != nil {
		outcome = stage.Outcome{Result: stage.Failed, Message: err.Error()}
	} else if outcome.Result != stage.Succeeded {
		err = errors.New(outcome.Message)
	} else {
		a.print("Done.\n")
	}
	a.report = &stageReport{Outcome: outcome}
	if report != "" {
		err = errors.Join(err, os.WriteFile(report, []byte(outcome.String()), 0o600))
	}
	return err
}

func (a *app) runStage(ctx context.Context, kind stage.Kind, values map[string]string, flags stageFlags) (none stage.Outcome, _ error) {
	task, err := stage.ParseTask(kind, values)
	if err != nil {
		return none, fault.Invalid.Errorf("%w", err)
	}
	if err := a.refuseProjectFlags(); err != nil {
		return none, err
	}
	logins, lacking := stage.ReadLogins(flags.pullSecrets, os.ReadFile, registry.CheckLogin)
	if lacking != nil {
		return *lacking, nil
	}
	folder, err := os.MkdirTemp("", "outfit-stage-")
	if err != nil {
		return none, err
	}
	defer func() { _ = os.RemoveAll(folder) }() // the pod's own folder goes with it anyway
	config := gate.DefaultConfig(folder, folder)
	config.Hosts, err = flags.hosts(folder)
	if err != nil {
		return none, err
	}
	runner, err := worker.Open(ctx, config, gate.Options{Offline: a.offline, CopyOnly: true, Progress: a.progress, Now: time.Now})
	if err != nil {
		return none, err
	}
	defer runner.Close()
	return runner.Run(ctx, task, logins), nil
}

func (f stageFlags) hosts(folder string) (map[string]registry.Settings, error) {
	settings := map[string]registry.Settings{}
	var host spec.RegistryHost
	for _, written := range f.plainHTTP {
		if err := host.UnmarshalText([]byte(written)); err != nil {
			return nil, fault.Invalid.Errorf("--plain-http: %w", err)
		}
		settings[string(host)] = registry.Settings{PlainHTTP: true}
	}
	for i, written := range f.authorities {
		name, pem, _ := strings.Cut(written, "=")
		_, repeated := settings[name]
		err := host.UnmarshalText([]byte(name))
		if err != nil || pem == "" || repeated {
			return nil, fault.Invalid.Errorf("--ca takes HOST=PEM, once for a host that --plain-http doesn't name")
		}
		file := filepath.Join(folder, fmt.Sprintf("ca-%d.pem", i))
		if err := os.WriteFile(file, []byte(pem), 0o600); err != nil {
			return nil, err
		}
		settings[string(host)] = registry.Settings{CAFile: file}
	}
	return settings, nil
}

// refuseProjectFlags is for a command that has no project, so that no flag is ignored.
func (a *app) refuseProjectFlags() error {
	if a.locked || a.folder != "." {
		return fault.Invalid.Errorf("this command reads no project, so it takes neither -C nor --locked")
	}
	return nil
}
