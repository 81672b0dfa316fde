package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// peersAtOnce is how many copies of a peer run where it takes one image at a time.
const peersAtOnce = 8

// sample is one run, of one program or of several at once.
type sample struct {
	wall time.Duration
	// megabytes is the most memory that any one process held.
	megabytes float64
	output    string
}

// command is a program with its arguments, after any NAME=VALUE for its environment.
type command []string

// measure runs commands a few at a time. Each must succeed.
func (b *bench) measure(commands ...command) sample {
	folder := b.TempDir()
	syscall.Sync() // or one run would pay for writing out the last one's files
	start := time.Now()
	samples := parallel.Map(commands, peersAtOnce, func(c command) sample { return c.run(folder) })
	all := slices.MaxFunc(samples, func(a, b sample) int { return cmp.Compare(a.megabytes, b.megabytes) })
	all.wall = time.Since(start)
	return all
}

// run goes through GNU time, because a child of this process would inherit its peak memory.
func (c command) run(folder string) sample {
	report := imagetest.Must(os.CreateTemp(folder, ""))
	defer report.Close()
	cmd := exec.CommandContext(context.Background(), "/usr/bin/time", append([]string{"-f", "%M", "-o", report.Name(), "env"}, c...)...)
	var stdout, stderr bytes.Buffer
	cmd.Dir = folder
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	if err := cmd.Run(); err != nil {
		panic(fmt.Sprintf("%v: %v\n%.2000s%.2000s", c, err, &stdout, &stderr))
	}
	kibibytes := imagetest.Must(strconv.ParseFloat(strings.TrimSpace(string(imagetest.Must(os.ReadFile(report.Name())))), 64))
	return sample{megabytes: kibibytes * 1024 / 1e6, output: stdout.String()}
}

// says guards against timing a run that didn't do its work.
func (s sample) says(text string, times int) sample {
	if got := strings.Count(s.output, text); got != times {
		panic(fmt.Sprintf("the output has %q %d times, not %d:\n%.2000s", text, got, times, s.output))
	}
	return s
}

// contender is one way to do a benchmark's job.
type contender struct {
	name string
	run  func(*bench) sample
}

// race lets the contenders take turns, so that the machine's moods fall on all alike, and returns each one's median.
func (b *bench) race(contenders ...contender) []sample {
	runs := map[string][]sample{}
	for range b.rounds {
		for _, c := range contenders {
			b.within(func(b *bench) { runs[c.name] = append(runs[c.name], c.run(b)) })
		}
	}
	var medians []sample
	for _, c := range contenders {
		medians = append(medians, median(c.name, runs[c.name]))
	}
	return medians
}

// median prints and returns the median time with the greatest memory.
func median(name string, samples []sample) sample {
	slices.SortFunc(samples, func(a, b sample) int { return cmp.Compare(a.wall, b.wall) })
	middle := samples[len(samples)/2]
	for _, s := range samples {
		middle.megabytes = max(middle.megabytes, s.megabytes)
	}
	fmt.Printf("  %-42s %7.3f s (%.3f to %.3f) %5.0f MB\n", name,
		middle.wall.Seconds(), samples[0].wall.Seconds(), samples[len(samples)-1].wall.Seconds(), middle.megabytes)
	return middle
}

// project is a folder whose advisories are indexed once, like a peer's ready-made database.
type project struct {
	folder, outfit string
}

func (b *bench) newProject(records int) project {
	p := project{b.TempDir(), b.outfit}
	var feed bytes.Buffer
	imagetest.Feed(&feed, records, b.corpus.sources())
	imagetest.WriteFile(filepath.Join(p.folder, "advisories", "Debian.zip"), feed.Bytes())
	p.declare("", nil)
	indexing := b.measure(p.command("advisories", "update"))
	fmt.Printf("  (indexing %d records beforehand took %.1f s and %.0f MB)\n", records, indexing.wall.Seconds(), indexing.megabytes)
	return p
}

func (p project) command(args ...string) command {
	return append(command{p.outfit, "-C", p.folder}, args...)
}

// declare starts the project afresh, but for its advisories.
func (p project) declare(registry string, references []string) {
	text := "outfit: 1\nname: bench\ngate:\n  advisories: [advisories]\n"
	if registry != "" {
		text += "  registry: " + registry + "\n"
	}
	text += "images:\n"
	for i, reference := range references {
		text += fmt.Sprintf("  app%d: %q\n", i, reference)
	}
	imagetest.WriteFile(filepath.Join(p.folder, "outfit.yaml"), []byte(text))
	for _, path := range append(imagetest.Must(filepath.Glob(filepath.Join(p.folder, ".outfit", "*"))), filepath.Join(p.folder, "outfit.lock")) {
		if filepath.Base(path) != "advisories" {
			imagetest.Check(os.RemoveAll(path))
		}
	}
}
