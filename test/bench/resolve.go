package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/module/repository"
	"github.com/outfit/outfit/internal/module/resolver"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
	"github.com/outfit/outfit/internal/testutil/resolvetest"
)

const (
	manyModules  = 1000
	manyVersions = 50
	// mostGrowth is what ten times the modules may cost, and still be about linear.
	mostGrowth = 15
)

func summaryOf(g *resolvetest.Graph, name string, v version.Version) spec.Summary {
	summary := spec.Summary{Format: spec.Format, Name: spec.Name(name), Version: v, Dependencies: map[spec.Name]spec.Constraint{}}
	for other, constraint := range g.Modules[name].Releases[v].Dependencies {
		summary.Dependencies[spec.Name(other)] = spec.Constraint{Constraint: constraint}
	}
	return summary
}

func archiveOf(summary spec.Summary) []byte {
	return imagetest.Gzip(imagetest.Tar("module.yaml=" + string(imagetest.Must(json.Marshal(summary))))).Content
}

// serveIndex returns the source of a web server that has the graph.
func (b *bench) serveIndex(g *resolvetest.Graph) string {
	modules := map[string]map[string]spec.Summary{}
	for name, m := range g.Modules {
		modules[name] = map[string]spec.Summary{}
		for v := range m.Releases {
			modules[name][v.String()] = summaryOf(g, name, v)
		}
	}
	index := fmt.Appendf(nil, `{"index": 1, "modules": %s}`, imagetest.Must(json.Marshal(modules)))
	server := registrytest.NewProxy(b, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		content := index
		if name := path.Base(path.Dir(r.URL.Path)); modules[name] != nil {
			content = archiveOf(modules[name][strings.TrimSuffix(strings.TrimPrefix(path.Base(r.URL.Path), name+"-"), ".tar.gz")])
		}
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}))
	return fmt.Sprintf(`{type: http, http: {url: "http://%s"}}`, server.Host)
}

// wanting returns a project that wants what the graph does.
func (b *bench) wanting(g *resolvetest.Graph, from string) project {
	p := project{b.TempDir(), b.outfit}
	imagetest.WriteFile(filepath.Join(p.folder, "outfit.yaml"), fmt.Appendf(nil,
		"outfit: 1\nname: bench\nresolution: {max_depth: 100}\nrepositories: [{name: core, source: %s}]\nmodules: %s\n", from, imagetest.Must(json.Marshal(g.Wanted))))
	return p
}

func (p project) coldLock(name string, modules int) contender {
	return contender{name, func(b *bench) sample {
		imagetest.Check(errors.Join(os.RemoveAll(filepath.Join(p.folder, ".outfit")), os.RemoveAll(filepath.Join(p.folder, "outfit.lock"))))
		return b.measure(p.command("lock")).says("+ module", modules)
	}}
}

func solverAlone(name string, g *resolvetest.Graph) contender {
	return contender{name, func(*bench) sample {
		runtime.GC()
		start := time.Now()
		solution := imagetest.Must(resolver.Solve(context.Background(), g, g.Problem()))
		return sample{wall: time.Since(start), output: strings.Repeat("+", len(solution.Versions))}.says("+", len(g.Modules))
	}}
}

func solveGraphs(b *bench) {
	for _, shape := range []struct {
		name   string
		make   func(modules, versions, levels int) *resolvetest.Graph
		levels int
	}{{"an ordinary graph", resolvetest.Ordinary, 10}, {"a graph that forces deep backtracking", resolvetest.Backtracking, 20}} {
		heading("Resolve %s, of modules with %d versions each", shape.name, manyVersions)
		var contenders []contender
		for _, modules := range []int{manyModules / 10, manyModules} {
			g := shape.make(modules, manyVersions, shape.levels)
			contenders = append(contenders, solverAlone(fmt.Sprintf("the solver alone, %d modules", modules), g),
				b.wanting(g, b.serveIndex(g)).coldLock(fmt.Sprintf("outfit lock, cold, %d modules", modules), len(g.Modules)))
		}
		times := b.race(contenders...)
		alone := times[2].wall.Seconds() / times[0].wall.Seconds()
		whole := times[3].wall.Seconds() / times[1].wall.Seconds()
		growth := fmt.Sprintf("ten times the modules take the solver %.1f times as long, and the lock %.1f", alone, whole)
		if shape.levels == 10 {
			b.target(max(alone, whole) <= mostGrowth, "%s; at most %d", growth, mostGrowth)
		} else {
			fmt.Printf("  (%s)\n", growth)
		}
	}
}

func publishGraph(g *resolvetest.Graph, host, namespace string) {
	to := repository.NewOCI(spec.OCISource{Registry: spec.RegistryHost(host), Namespace: spec.Namespace(namespace)}, repository.Options{Progress: progress.NewLines(io.Discard)})
	imagetest.Check(parallel.Each(slices.Collect(maps.Keys(g.Modules)), peersAtOnce, func(name string) error {
		for v := range g.Modules[name].Releases {
			summary := summaryOf(g, name, v)
			imagetest.Must(to.Publish(context.Background(), repository.Package{Summary: summary, Archive: archiveOf(summary)}))
		}
		return nil
	}))
}

func lockAtADistance(b *bench) {
	heading("Lock from docker-registry, cold, with %s added to each request", latency)
	registry := registrytest.Docker(b)
	var projects []project
	var contenders []contender
	for _, size := range []struct{ modules, levels int }{{20, 10}, {100, 10}, {100, 5}, {100, 20}} {
		g := resolvetest.Ordinary(size.modules, 5, size.levels)
		namespace := fmt.Sprintf("graph-%d-%d", size.modules, size.levels)
		publishGraph(g, registry.Host, namespace)
		p := b.wanting(g, fmt.Sprintf("{type: oci, oci: {registry: %q, namespace: %s}}", registry.Host, namespace))
		projects = append(projects, p)
		contenders = append(contenders, p.coldLock(fmt.Sprintf("%d modules, %d deep", size.modules, size.levels), size.modules))
	}
	registry.Inject(registrytest.Delay(latency))
	times := b.race(contenders...)
	registry.Take()
	contenders[1].run(b)
	inTurn := time.Duration(len(registry.Take())) * latency
	wider := times[1].wall.Seconds() / times[0].wall.Seconds()
	deeper := times[3].wall.Seconds() / times[2].wall.Seconds()
	b.target(wider <= 2, "five times the modules at one depth take %.2f times as long; at most 2. One request at a time would take %.1f s", wider, inTurn.Seconds())
	b.target(deeper <= 4, "four times the depth takes %.2f times as long; at most 4", deeper)
	current := b.measure(projects[1].command("lock")).says("up to date", 1)
	requests := len(registry.Take())
	b.target(requests == 0, "a current lock takes %.2f s and makes %d requests; none", current.wall.Seconds(), requests)
}
