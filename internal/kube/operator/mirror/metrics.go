package mirror

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	api "github.com/outfit/outfit/api/v1alpha1"
)

type counters struct{ attempts, events *prometheus.CounterVec }

func registerMetrics(ctx context.Context, cache client.Reader) (*counters, error) {
	attempts := prometheus.CounterOpts{Name: "outfit_attempts_total", Help: "Attempts that were started."}
	events := prometheus.CounterOpts{Name: "outfit_events_total", Help: "Events of MirroredImages."}
	c := &counters{
		attempts: prometheus.NewCounterVec(attempts, []string{"stage"}),
		events:   prometheus.NewCounterVec(events, []string{"reason"}),
	}
	digests := prometheus.NewDesc("outfit_digests", "Digests in the status of MirroredImages.", []string{"namespace", "scan", "served"}, nil)
	gauges := prometheus.CollectorFunc(func(into chan<- prometheus.Metric) {
		for labels, n := range countDigests(ctx, cache) {
			into <- prometheus.MustNewConstMetric(digests, prometheus.GaugeValue, n, labels[:]...)
		}
	})
	return c, errors.Join(
		metrics.Registry.Register(c.attempts),
		metrics.Registry.Register(c.events),
		metrics.Registry.Register(gauges),
	)
}

// countDigests has nothing until the cache has started.
func countDigests(ctx context.Context, cache client.Reader) map[[3]string]float64 {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var objects api.MirroredImageList
	counts := map[[3]string]float64{}
	if cache.List(ctx, &objects, client.UnsafeDisableDeepCopy) == nil {
		for _, object := range objects.Items {
			for _, d := range object.Status.Digests {
				counts[[3]string{object.Namespace, string(d.Scan), strconv.FormatBool(d.Served)}]++
			}
		}
	}
	return counts
}
