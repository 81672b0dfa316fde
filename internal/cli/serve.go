package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci/serve"
	"github.com/outfit/outfit/internal/oci/store"
)

const (
	serveTimeout = time.Minute
	// serveGrace is how long downloads may go on after the signal to stop.
	serveGrace = 5 * time.Second
	// serveReview is how often the images are judged again, which is as often as a feed is checked.
	serveReview = time.Hour
)

type serveReport struct {
	Address      string   `json:"address"`
	Repositories []string `json:"repositories"`
	failure
}

func (a *app) serveCommand() *cobra.Command {
	var address string
	command := &cobra.Command{
		Use:     "serve",
		Short:   "Serve the embedded store's admitted images as a read-only registry",
		Example: "  outfit serve\n  docker pull 127.0.0.1:5000/mirror/nginx:1.27",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return a.serve(command.Context(), address) },
	}
	command.Flags().StringVar(&address, "listen", "127.0.0.1:5000", "the `address` to listen on; a port alone is on loopback")
	return command
}

func (a *app) serve(ctx context.Context, address string) error {
	p, err := a.openAsLocked(ctx, a.withoutModules)
	if err != nil {
		return err
	}
	if p.Spec.Gate.Registry != "" {
		return fault.Invalid.Errorf("this project's images are in gate.registry, not the embedded store; pull them from %s/mirror",
			p.Spec.Gate.Registry)
	}
	if err := a.admitOtherPlatforms(ctx); err != nil {
		return err
	}
	registry := serve.New(a.gate.Embedded, a.progress.Warn)
	withheld := map[store.Entry]string{}
	if err := a.withholdRefused(ctx, registry, withheld); err != nil {
		return err
	}
	repositories, err := registry.Repositories()
	if err != nil {
		return err
	}
	listener, err := a.listen(ctx, address)
	if err != nil {
		return err
	}
	a.printf("Serving %s at http://%s\n", text.Count(len(repositories), "image"), listener.Addr())
	for _, name := range repositories {
		a.printf("  %s/%s\n", listener.Addr(), name)
	}
	a.report = &serveReport{Address: listener.Addr().String(), Repositories: repositories}
	a.writeReport()

	server := &http.Server{Handler: registry, ReadHeaderTimeout: serveTimeout, IdleTimeout: serveTimeout}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	for {
		select {
		case err := <-failed:
			return err
		case <-time.After(serveReview):
			if err := a.judgeServedAgain(ctx, registry, withheld); err != nil && ctx.Err() == nil {
				a.progress.Warn(fmt.Sprintf("the images can't be judged again, so their last verdicts stand: %v", err))
			}
		case <-ctx.Done():
			shutDown(ctx, server)
			return nil
		}
	}
}

func shutDown(ctx context.Context, server *http.Server) {
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), serveGrace)
	defer cancel()
	_ = server.Shutdown(grace) // what is left ends with the program
}

// judgeServedAgain goes by the policy and waivers that the project has now.
func (a *app) judgeServedAgain(ctx context.Context, registry *serve.Registry, withheld map[store.Entry]string) error {
	a.close()
	if _, err := a.openAsLocked(ctx, a.withoutModules); err != nil {
		return err
	}
	return a.withholdRefused(ctx, registry, withheld)
}

// withholdRefused updates withheld by today's verdicts, and tells the registry. An image that can't be judged stays as it was.
func (a *app) withholdRefused(ctx context.Context, registry *serve.Registry, withheld map[store.Entry]string) error {
	verdicts, err := a.gate.ReviewMirror(ctx)
	if err != nil {
		return errors.Join(err, a.gate.Refresh())
	}
	for entry, result := range verdicts {
		name := resource.Image{Name: entry.Name, Digest: entry.Digest}.Short()
		switch {
		case result.Accepted():
			delete(withheld, entry)
		case !result.Judged():
			a.progress.Warn(fmt.Sprintf("%s can't be judged, so its last verdict stands: %s", name, result.Reason))
		case withheld[entry] == "":
			withheld[entry] = fmt.Sprintf("%s is now %s: %s", name, result.Verdict, result.Reason)
			a.progress.Warn(withheld[entry] + "\n  It isn't served until it is accepted again.")
		}
	}
	registry.Withhold(withheld)
	return a.gate.Refresh() // or a prune would wait for the server to stop
}

// admitOtherPlatforms has the gate judge the platforms that no node uses, since anyone may pull from the server.
// An image that isn't accepted only draws a warning: no platform is added.
func (a *app) admitOtherPlatforms(ctx context.Context) error {
	hasOthers, err := a.gate.HasOtherPlatforms(ctx)
	if err != nil || !hasOthers {
		return err
	}
	p, err := a.withModules(ctx)
	if err != nil {
		a.progress.Warn(fmt.Sprintf("images are served only for the platforms that were admitted before, because the modules can't be read: %v", err))
		return ctx.Err()
	}
	a.close()
	if err := a.openGate(ctx, p); err != nil {
		return err
	}
	results, err := a.gate.AdmitAllPlatforms(ctx)
	if err != nil {
		return err
	}
	for _, result := range results {
		if !result.Accepted() {
			a.progress.Warn(result.Summary() + "\n  No further platform of it is admitted.")
		}
	}
	return nil
}

// listen keeps to loopback unless the address names a host, even for ":5000".
func (a *app) listen(ctx context.Context, address string) (net.Listener, error) {
	if port := strings.TrimPrefix(address, ":"); !strings.Contains(port, ":") {
		address = "127.0.0.1:" + port
	}
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil || strings.HasSuffix(address, ":") {
		return nil, fault.Invalid.Errorf("--listen takes a port or HOST:PORT, such as 0.0.0.0:5000")
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", resolved.String())
	if err != nil {
		return nil, fault.WithHint(fmt.Errorf("listening on %s: %w", address, errors.Unwrap(err)), "choose another address with --listen")
	}
	if !resolved.IP.IsLoopback() {
		a.progress.Warn("anyone who can reach " + address + " can read these images, over plain HTTP")
	}
	return listener, nil
}
