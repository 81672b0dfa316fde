// Package operator is outfit-operator: its flags, and the manager that runs the controllers and the webhook.
package operator

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/gate"
)

// Main runs the operator with the flags in os.Args, and returns its exit code.
func Main() int {
	var s settings
	_, notInPod := os.Stat(namespaceFile)
	flags := s.flags(notInPod == nil)
	flags.SetOutput(io.Discard)
	err := flags.Parse(os.Args[1:])
	if errors.Is(err, flag.ErrHelp) {
		fmt.Print("outfit-operator runs Outfit's gate for MirroredImages, its pod webhook, and node upgrades.\n\n", Usage())
		return 0
	} else if err == nil && s.version {
		fmt.Println("outfit-operator version", version.Outfit)
		return 0
	}
	var config gate.Config
	if err == nil {
		err = s.check(flags)
	}
	if err == nil {
		config, err = s.gateConfig()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", fault.WithHint(err, "see `outfit-operator --help`"))
		return int(fault.Invalid)
	}
	logger := slog.New(slog.NewJSONHandler(os.Stderr, nil))
	ctrl.SetLogger(logr.FromSlogHandler(logger.Handler()))
	klog.SetSlogLogger(logger)
	if err := s.run(ctrl.SetupSignalHandler(), config, logged{progress.NewLines(io.Discard), logger}); err != nil {
		logger.Error("the operator has stopped", "err", err)
		return int(fault.KindOf(err))
	}
	return 0
}

// logged puts the gate's notes and warnings into the log, and shows no progress.
type logged struct {
	progress.Reporter
	logger *slog.Logger
}

func (l logged) Note(line string) { l.logger.Info(line) }
func (l logged) Warn(line string) { l.logger.Warn(line) }
