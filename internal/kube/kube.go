// Package kube reaches a cluster, and turns its objects into plain values. The command line uses
// its small client, and so links none of the API groups that it doesn't need.
package kube

import (
	"cmp"
	"net"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/version"
)

const dialTimeout = 5 * time.Second

// Target chooses a cluster as kubectl does.
type Target struct{ Kubeconfig, Context string }

// Config returns how the cluster is reached, and the name of its context.
func (t Target) Config() (*rest.Config, string, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = t.Kubeconfig
	rules.MigrationRules = nil
	rules.WarnIfAllMissing = false
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: t.Context})
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", fault.WithHint(fault.Invalid.Errorf("no kubeconfig names a cluster"),
			"set KUBECONFIG, or pass --kubeconfig and --context")
	} else if err != nil {
		return nil, "", fault.Invalid.Errorf("reading the kubeconfig: %w", err)
	}
	// The server's own fairness paces the requests.
	config.QPS = -1
	config.UserAgent = "outfit/" + version.Outfit
	config.Dial = (&net.Dialer{Timeout: dialTimeout, KeepAlive: 30 * time.Second}).DialContext
	raw, err := loader.RawConfig()
	return config, cmp.Or(t.Context, raw.CurrentContext, "in-cluster"), err
}
