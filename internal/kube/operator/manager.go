package operator

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	server "sigs.k8s.io/controller-runtime/pkg/webhook"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/kube"
	"github.com/outfit/outfit/internal/kube/operator/executor"
	"github.com/outfit/outfit/internal/kube/operator/jobs"
	"github.com/outfit/outfit/internal/kube/operator/mirror"
	"github.com/outfit/outfit/internal/kube/operator/rollout"
	"github.com/outfit/outfit/internal/kube/operator/stage"
	"github.com/outfit/outfit/internal/kube/operator/webhook"
	"github.com/outfit/outfit/internal/kube/operator/worker"
)

func (s *settings) run(ctx context.Context, config gate.Config, reporter progress.Reporter) error {
	runner, err := worker.Open(ctx, config, gate.Options{Progress: reporter, Now: time.Now})
	if err != nil {
		return err
	}
	mgr, err := s.newManager()
	if err != nil {
		return explain(err)
	}
	kind, err := s.kind(config, mgr.GetAPIReader())
	if err == nil {
		// This also fails at once if the CRD is missing.
		_, err = mgr.GetCache().GetInformer(ctx, &api.MirroredImage{})
	}
	if err == nil {
		err = mirror.Setup(ctx, mgr, mirror.Options{
			Gate: runner, Registry: string(config.Settings.Registry), Policy: config.Settings.Policy(), AllowLoosening: s.allowLoosening, Kind: kind,
			PollInterval: time.Duration(s.pollInterval), RescanInterval: time.Duration(s.rescanInterval), Deadline: time.Duration(s.deadline),
		})
	}
	if err == nil && s.upgrades {
		err = rollout.Setup(ctx, mgr, rollout.Options{
			Jobs: s.jobs(), OwnNamespace: s.ownNamespace, PollInterval: time.Duration(s.pollInterval),
			DrainTimeout: time.Duration(s.drainTimeout), StepTimeout: time.Duration(s.stepTimeout),
		})
	}
	if err == nil && s.webhook != "" {
		err = s.addWebhook(mgr, string(config.Settings.Registry))
	}
	if err = cmp.Or(err, mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("cache", synced(mgr.GetCache()))); err != nil {
		return explain(err)
	}
	// The gate isn't closed: work that was cut off may still be using it, and the process ends now.
	return mgr.Start(ctx)
}

func explain(err error) error {
	if meta.IsNoMatchError(err) {
		return fault.WithHint(err, "install the CRDs with `kubectl apply -f deploy/crds`, and for --executor argo, Argo Workflows")
	}
	return err
}

func synced(informers cache.Cache) healthz.Checker {
	return func(request *http.Request) error {
		ctx, cancel := context.WithTimeout(request.Context(), time.Second/2)
		defer cancel()
		if !informers.WaitForCacheSync(ctx) {
			return errors.New("the cache hasn't been filled yet")
		}
		return nil
	}
}

func (s *settings) newManager() (manager.Manager, error) {
	config, _, err := kube.Target{Kubeconfig: s.kubeconfig, Context: s.context}.Config()
	if err != nil {
		return nil, err
	}
	types := runtime.NewScheme()
	if err := errors.Join(scheme.AddToScheme(types), api.AddToScheme(types)); err != nil {
		return nil, err
	}
	return manager.New(config, manager.Options{
		Scheme:                        types,
		Cache:                         s.cacheOptions(),
		Client:                        client.Options{Cache: &client.CacheOptions{Unstructured: true}},
		Metrics:                       metrics.Options{BindAddress: cmp.Or(s.metricsAddress, "0")},
		HealthProbeBindAddress:        s.probeAddress,
		LeaderElection:                s.leaderElect,
		LeaderElectionID:              kube.OperatorLease,
		LeaderElectionNamespace:       s.ownNamespace,
		LeaderElectionReleaseOnCancel: true,
		// An upgrade restarts the API server, which shouldn't cost the lease.
		LeaseDuration: new(time.Minute),
		RenewDeadline: new(45 * time.Second),
		RetryPeriod:   new(5 * time.Second),
	})
}

// cacheOptions has the cache hold only what is used, and ask only for what the chart grants.
func (s *settings) cacheOptions() cache.Options {
	own := labels.SelectorFromSet(labels.Set{jobs.ManagedByLabel: jobs.Manager})
	options := cache.Options{ReaderFailOnMissingInformer: true, ByObject: map[client.Object]cache.ByObject{&corev1.Pod{}: {Transform: mirror.SlimPod}}}
	if s.namespace != "" {
		options.DefaultNamespaces = map[string]cache.Config{s.namespace: {}}
	}
	ofJobs := cache.ByObject{Label: own, Transform: cache.TransformStripManagedFields()}
	if s.upgrades && (s.executor != job || s.namespace != "") {
		ofJobs.Namespaces = map[string]cache.Config{metav1.NamespaceSystem: {}}
	}
	if s.upgrades && s.executor == job && s.namespace != "" {
		ofJobs.Namespaces[s.namespace] = cache.Config{}
	}
	options.ByObject[&batchv1.Job{}] = ofJobs
	if s.executor == argo {
		options.ByObject[executor.Workflows{}.New()] = cache.ByObject{Label: own}
	}
	return options
}

func (s *settings) jobs() jobs.Settings {
	settings := jobs.Settings{Image: s.image, PullSecret: s.imagePullSecret}
	for _, name := range []string{"HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY"} {
		if value := os.Getenv(name); value != "" && !strings.Contains(value, "@") { // a proxy's login would be readable in every Job
			settings.Env = append(settings.Env, corev1.EnvVar{Name: name, Value: value})
		}
	}
	return settings
}

// kind returns nil for the inline executor.
func (s *settings) kind(config gate.Config, live client.Reader) (kind executor.Kind, _ error) {
	switch s.executor {
	case argo:
		templates := map[stage.Kind]string{}
		for stage, name := range s.templates {
			templates[stage] = *name
		}
		kind = executor.Workflows{Templates: templates, Deadline: time.Duration(s.deadline)}
	case job:
		var flags []string
		hosts := config.Hosts
		for _, host := range slices.Sorted(maps.Keys(hosts)) {
			if hosts[host].PlainHTTP {
				flags = append(flags, "--plain-http="+host)
			} else if file := hosts[host].CAFile; file != "" {
				pem, err := os.ReadFile(file)
				if err != nil {
					return nil, fault.Invalid.Errorf("%w", err)
				}
				flags = append(flags, fmt.Sprintf("--ca=%s=%s", host, pem))
			}
		}
		kind = executor.Jobs{Settings: s.jobs(), Deadline: time.Duration(s.deadline), RegistrySecret: s.registrySecret, Flags: flags, Live: live}
	}
	return kind, nil
}

func (s *settings) addWebhook(mgr manager.Manager, registry string) error {
	host, written, err := net.SplitHostPort(s.webhookAddress)
	port, portErr := strconv.Atoi(written)
	if err != nil || portErr != nil || port <= 0 {
		return fault.Invalid.Errorf("--webhook-address takes HOST:PORT or :PORT")
	}
	uncached, err := client.New(mgr.GetConfig(), client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient()})
	if err != nil {
		return err
	}
	certificate := &webhook.Certificate{Client: uncached, Name: s.webhook, Namespace: s.ownNamespace, Interval: time.Duration(s.pollInterval)}
	listener := server.NewServer(server.Options{Host: host, Port: port, TLSOpts: []func(*tls.Config){certificate.Configure}})
	guard := &webhook.Guard{Objects: mgr.GetClient(), Registry: registry, Namespace: s.ownNamespace, Exempt: s.exempt}
	if s.image != "" {
		guard.Exempt = append(guard.Exempt, s.image)
	}
	guard.Register(listener)
	return errors.Join(mgr.Add(certificate), mgr.Add(listener), mgr.AddReadyzCheck("certificate", certificate.Ready))
}
