package operator

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/kube/operator/stage"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project"
)

const namespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

// The executors.
const (
	inline = "inline"
	job    = "job"
	argo   = "argo"
)

// settings are the command line.
type settings struct {
	project.GateFlags
	folder, cache       string
	kubeconfig, context string
	namespace           string
	ownNamespace        string

	executor, image                 string
	imagePullSecret, registrySecret string
	templates                       map[stage.Kind]*string

	pollInterval, rescanInterval, deadline resource.Duration
	drainTimeout, stepTimeout              resource.Duration

	allowLoosening, upgrades, leaderElect, version bool

	webhook, webhookAddress      string
	exempt                       []string
	metricsAddress, probeAddress string
}

func appendTo(list *[]string) func(string) error {
	return func(value string) error {
		*list = append(*list, value)
		return nil
	}
}

// flags takes its defaults from whether the operator runs in a pod.
func (s *settings) flags(inPod bool) *flag.FlagSet {
	f := flag.NewFlagSet("outfit-operator", flag.ContinueOnError)
	var metricsAddress, probeAddress string
	if inPod {
		metricsAddress = ":8080"
		probeAddress = ":8081"
	}
	f.StringVar(&s.Registry, "registry", "", "the gate's `registry`, with any path; required unless the project has gate.registry")
	f.Func("advisories", "a `source` of OSV records: a folder, zip or URL; may be repeated (default OSV's public feeds)", appendTo(&s.Advisories))
	f.StringVar(&s.Scanner, "scanner", "", "the `scanner`: builtin, trivy, grype or zot (default builtin)")
	f.StringVar(&s.folder, "project", "", "a `folder` whose outfit.yaml has the gate and registries blocks that apply; flags come first")
	f.BoolVar(&s.allowLoosening, "allow-loosening", false, "let an object's policy be looser than the operator's, and have waivers")
	f.StringVar(&s.cache, "cache", "", "the `folder` for advisories and package indexes (default outfit-operator in the user's cache)")
	f.StringVar(&s.kubeconfig, "kubeconfig", "", "the kubeconfig `file` (default the usual one, or the pod's account)")
	f.StringVar(&s.context, "context", "", "the kubeconfig's `context`")
	f.StringVar(&s.namespace, "namespace", "", "watch only this `namespace` (default all)")
	f.StringVar(&s.ownNamespace, "own-namespace", "", "the `namespace` of the lease and the webhook's Service and Secret (default the pod's)")
	f.StringVar(&s.executor, "executor", inline, "`where` attempts run: inline, job or argo")
	f.StringVar(&s.image, "image", "", "Outfit's own `image`, for Jobs; the webhook lets it pass")
	f.StringVar(&s.imagePullSecret, "image-pull-secret", "", "the `Secret` for pulling that image, in each Job's namespace")
	f.StringVar(&s.registrySecret, "registry-secret", "", "the `Secret` with the login for the gate's registry, in each Job's namespace")
	s.templates = map[stage.Kind]*string{}
	for _, kind := range stage.Kinds() {
		s.templates[kind] = f.String(string(kind)+"-template", "outfit-"+string(kind), "the `WorkflowTemplate` for a "+string(kind))
	}
	duration := func(into *resource.Duration, name string, value time.Duration, usage string) {
		f.TextVar(into, name, resource.Duration(value), usage)
	}
	duration(&s.pollInterval, "poll-interval", time.Minute, "the `time` between looks at advisories, pods and garbage collection; a back-off is at most five of them")
	duration(&s.rescanInterval, "rescan-interval", time.Hour, "the longest `time` between two verdicts on a digest")
	duration(&s.deadline, "deadline", 30*time.Minute, "the longest `time` for an attempt or a scan")
	f.BoolVar(&s.upgrades, "upgrades", false, "run the NodeVersion controller, which starts privileged Jobs in kube-system")
	duration(&s.drainTimeout, "drain-timeout", 15*time.Minute, "the longest `time` for evicting a node's pods")
	duration(&s.stepTimeout, "step-timeout", 30*time.Minute, "the longest `time` for a node's check, for its upgrade, and for its return")
	f.BoolVar(&s.leaderElect, "leader-elect", inPod, "let only one replica reconcile (default true in a pod)")
	f.StringVar(&s.webhook, "webhook", "", "serve the pod webhook; its Service, Secret and configurations have this `name`")
	f.StringVar(&s.webhookAddress, "webhook-address", ":9443", "the webhook's `address`")
	f.Func("exempt-image", "an `image` that the webhook lets pass as it is written, such as Argo's executor; may be repeated", appendTo(&s.exempt))
	f.StringVar(&s.metricsAddress, "metrics-address", metricsAddress, "the `address` of /metrics (default :8080 in a pod, else none)")
	f.StringVar(&s.probeAddress, "probe-address", probeAddress, "the `address` of /healthz and /readyz (default :8081 in a pod, else none)")
	f.BoolVar(&s.version, "version", false, "print the version")
	return f
}

// Usage returns the flags' help.
func Usage() string {
	var out strings.Builder
	new(settings).flags(false).VisitAll(func(f *flag.Flag) {
		value, usage := flag.UnquoteUsage(f)
		if f.DefValue != "" && f.DefValue != "false" {
			usage += " (default " + f.DefValue + ")"
		}
		fmt.Fprintf(&out, "  %s\n        %s\n", strings.TrimSpace("--"+f.Name+" "+value), usage)
	})
	return out.String()
}

// check refuses a flag that would have no effect, as well as one that is missing.
func (s *settings) check(f *flag.FlagSet) error {
	s.executor = strings.ToLower(s.executor)
	runsJobs := s.executor == job || s.upgrades
	var errs []error
	need := func(others string, met bool, names ...string) {
		f.Visit(func(given *flag.Flag) {
			if !met && slices.Contains(names, given.Name) {
				errs = append(errs, fmt.Errorf("--%s has no effect without %s", given.Name, others))
			}
		})
	}
	need("--executor argo", s.executor == argo, "prepare-template", "promotion-template", "cleanup-template")
	need("--executor job", s.executor == job, "registry-secret")
	need("--executor job or --upgrades", runsJobs, "image-pull-secret")
	need("--executor job, --upgrades or --webhook", runsJobs || s.webhook != "", "image")
	need("--upgrades", s.upgrades, "drain-timeout", "step-timeout")
	need("--webhook", s.webhook != "", "webhook-address", "exempt-image")
	need("--webhook or --leader-elect", s.webhook != "" || s.leaderElect, "own-namespace")
	if own, err := os.ReadFile(namespaceFile); err == nil && s.ownNamespace == "" {
		s.ownNamespace = strings.TrimSpace(string(own))
	}
	if f.NArg() > 0 {
		errs = append(errs, errors.New("the operator takes no arguments but flags"))
	}
	if !slices.Contains([]string{inline, job, argo}, s.executor) {
		errs = append(errs, errors.New("--executor is one of inline, job and argo"))
	}
	if runsJobs && s.image == "" {
		errs = append(errs, errors.New("Jobs need --image")) //nolint:staticcheck // Job is the name of a Kubernetes kind
	}
	if (s.webhook != "" || s.leaderElect) && s.ownNamespace == "" {
		errs = append(errs, errors.New("outside a pod, --webhook and --leader-elect need --own-namespace"))
	}
	shortestTimeout := min(s.deadline, s.drainTimeout, s.stepTimeout)
	if min(s.pollInterval, s.rescanInterval) <= 0 || shortestTimeout < resource.Duration(time.Second) {
		errs = append(errs, errors.New("an interval must be more than 0, and a deadline or time-out 1s at least"))
	}
	slices.SortFunc(errs, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return errors.Join(errs...)
}
