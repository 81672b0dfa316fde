package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/kubetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

const (
	digestsPerObject = 3
	// mostPerDigest is what one may cost among ten times as many, and still grow linearly.
	mostPerDigest = 1.3
)

// perDigest is what an operator's run has cost, divided by its digests.
type perDigest struct{ milliseconds, kilobytes, requests float64 }

func reconcileObjects(b *bench) {
	heading("The operator: objects of %d digests to Ready, inline, on a real API server and olareg; one run each", digestsPerObject)
	var small, large perDigest
	b.within(func(b *bench) { small = b.reconcile(100) })
	b.within(func(b *bench) { large = b.reconcile(1000) })
	for i, what := range []string{"time", "memory", "API requests"} {
		ratio := []float64{large.milliseconds / small.milliseconds, large.kilobytes / small.kilobytes, large.requests / small.requests}[i]
		b.target(ratio <= mostPerDigest, "with ten times the objects, a digest takes %.2f times the %s (at most %.1f)", ratio, what, mostPerDigest)
	}
}

func (b *bench) reconcile(objects int) perDigest {
	ctx := context.Background()
	layout := imagetest.Layout(b.TempDir())
	server := kubetest.Start(b, filepath.Dir(filepath.Dir(b.outfit)), kubetest.Tool("kube-apiserver"))
	upstream := registrytest.Olareg(b)
	mirror := registrytest.Olareg(b)
	base := imagetest.Gzip(imagetest.Tar(imagetest.Debian("libssl3 3.0.9")...))
	for i := range objects {
		object := &api.MirroredImage{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("app", i), Namespace: "default"}}
		object.Spec.Upstream = upstream.Host + "/" + object.Name
		for version := range digestsPerObject {
			manifest := layout.Image("amd64", v1.ImageConfig{}, base, imagetest.Gzip(imagetest.Tar(fmt.Sprintf("version=%d.%d", i, version))))
			upstream.Push(layout, manifest, object.Name, "")
			object.Spec.Digests = append(object.Spec.Digests, api.Digest{Digest: manifest.Digest.String(), Tag: strconv.Itoa(version)})
		}
		imagetest.Check(server.Create(ctx, object))
	}
	values := fmt.Sprintf("{image: outfit, registry: %q, webhook: {enabled: false}, gate: {advisories: [a.json]}, files: {a.json: %q}, extraArgs: [--poll-interval=1s]}",
		mirror.Host, imagetest.Advisory("CVE-2030-0001", "Debian:12", "libssl3", "3.0.9", "HIGH"))
	var start time.Time
	operator := server.Install(b, "outfit", values, func(*kubetest.Operator) { start = time.Now() })
	for i := range objects {
		for object := (api.MirroredImage{}); !meta.IsStatusConditionTrue(object.Status.Conditions, api.ConditionReady); {
			if object.Name != "" {
				time.Sleep(100 * time.Millisecond)
			}
			imagetest.Check(server.Get(ctx, client.ObjectKey{Namespace: "default", Name: fmt.Sprint("app", i)}, &object))
			if time.Since(start) > 20*time.Minute {
				panic(fmt.Sprintf("%+v", object.Status))
			}
		}
	}
	wall := time.Since(start)
	digests := float64(objects * digestsPerObject)
	time.Sleep(3 * time.Second) // for the last events
	requests := len(operator.Take())
	time.Sleep(5 * time.Second)
	writes := len(operator.Take().Matching(kubetest.Writes))
	peak := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(imagetest.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", operator.Process().Pid))))
	kilobytes := imagetest.Must(strconv.ParseFloat(string(peak[1]), 64)) * 1.024
	cost := perDigest{wall.Seconds() * 1000 / digests, kilobytes / digests, float64(requests) / digests}
	fmt.Printf("  %4d objects: %6.1f s and %3.0f MB; for each digest %.1f ms and %.1f API requests\n", objects, wall.Seconds(), kilobytes/1000, cost.milliseconds, cost.requests)
	b.target(writes == 0 && operator.Starts.Load() == 1, "%d writes in five polls once it is quiet", writes)
	return cost
}
