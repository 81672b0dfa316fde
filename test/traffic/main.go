// This program runs package traffictest in the lab's containers and on its hosts.
//
//	serve TARGET...                 serves as the version in /version, or exits if that is "crash"
//	load REPORT TIMEOUT TARGET...   sends requests, and keeps its tallies in the file REPORT
package main

import (
	"context"
	"errors"
	"log"
	"net"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/outfit/outfit/internal/testutil/traffictest"
)

const (
	// startup passes before a server listens, so whatever doesn't wait for its check loses requests.
	startup      = 300 * time.Millisecond
	reportPeriod = 200 * time.Millisecond
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	switch {
	case len(args) > 1 && args[0] == "serve":
		return serve(ctx, args[1:])
	case len(args) > 3 && args[0] == "load":
		return load(ctx, args[1], args[2], args[3:])
	default:
		return errors.New("usage: serve TARGET... | load REPORT TIMEOUT TARGET")
	}
}

func serve(ctx context.Context, targets []string) error {
	version, err := os.ReadFile("/version")
	if err != nil {
		return err
	}
	name, err := os.Hostname()
	if err != nil {
		return err
	}
	time.Sleep(startup)
	if string(version) == "crash" {
		return errors.New("this version crashes")
	}
	server := traffictest.Server{Version: string(version), Name: name}
	var serving sync.WaitGroup
	for _, target := range targets {
		protocol, address, _ := strings.Cut(target, "://")
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
		if err != nil {
			return err
		}
		serving.Go(func() { server.Serve(ctx, listener, traffictest.Protocol(protocol)) })
	}
	serving.Wait()
	return nil
}

func load(ctx context.Context, report, timeout string, targets []string) error {
	limit, err := time.ParseDuration(timeout)
	if err != nil {
		return err
	}
	running := traffictest.Start(ctx, limit, targets...)
	for ; ctx.Err() == nil; time.Sleep(reportPeriod) {
		tallies, err := running.MarshalJSON()
		if err != nil {
			return err
		}
		if err := os.WriteFile(report+".part", tallies, 0o600); err != nil {
			return err
		}
		if err := os.Rename(report+".part", report); err != nil {
			return err
		}
	}
	return nil
}
