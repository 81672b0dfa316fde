// Command bench measures Outfit beside its peers in one run. `make bench` starts it inside
// the lab, and docs/performance.md describes the method.
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// bench is one benchmark's run. It ends what that started.
type bench struct {
	outfit string
	rounds int
	// corpus is cut from a real Debian root.
	corpus   *corpus
	cleanups []func()
	missed   *bool
}

func main() {
	only := flag.String("run", "", "run only the benchmarks whose names match")
	rounds := flag.Int("rounds", 5, "how often to run each program; the median counts")
	outfit := flag.String("outfit", "bin/outfit", "the program to measure")
	toRender := flag.String("render", "", "render this project's nodes, and do nothing else")
	flag.Parse()
	if *toRender != "" {
		fmt.Println(len(renderAll(load(*toRender))), "nodes rendered")
		return
	}
	b := bench{outfit: imagetest.Must(filepath.Abs(*outfit)), rounds: *rounds, corpus: newCorpus(os.Getenv("LAB_POSTGRES")), missed: new(bool)}
	for _, benchmark := range []struct {
		name string
		run  func(*bench)
	}{
		{"copy", copyImages}, {"memory", copyTenTimesAsMuch}, {"scan", scanPostgres}, {"rejudge", judgeAgain},
		{"solve", solveGraphs}, {"lock", lockAtADistance}, {"render", renderFleets},
		{"apply", applyBesideAnsible}, {"layer", updateOneLayer}, {"ship", shipOneLine}, {"backup", backUpBesideRestic},
		{"nodes", applyToManyNodes},
		{"compose", composeBesideBuildah}, {"matrix", composeAMatrix}, {"operator", reconcileObjects},
	} {
		if regexp.MustCompile(*only).MatchString(benchmark.name) {
			b.within(benchmark.run)
		}
	}
	if *b.missed {
		os.Exit(1)
	}
}

// within runs work, and then ends whatever that started.
func (b bench) within(work func(*bench)) {
	b.cleanups = nil
	defer func() {
		for _, cleanup := range slices.Backward(b.cleanups) {
			cleanup()
		}
	}()
	work(&b)
}

func (b *bench) Cleanup(cleanup func()) { b.cleanups = append(b.cleanups, cleanup) }

func (b *bench) TempDir() string {
	folder := imagetest.Must(os.MkdirTemp(os.Getenv("LAB_RUN"), "bench-"))
	b.Cleanup(func() { imagetest.Check(os.RemoveAll(folder)) })
	return folder
}

func heading(format string, args ...any) { fmt.Printf("\n"+format+"\n", args...) }

// target says whether a goal holds.
func (b *bench) target(holds bool, format string, args ...any) {
	verdict := "holds "
	if !holds {
		verdict = "MISSED"
		*b.missed = true
	}
	fmt.Printf("  %s  %s\n", verdict, fmt.Sprintf(format, args...))
}
