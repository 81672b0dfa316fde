package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	filesPerNode = 10
	// mostOpenNodes is how many an apply may keep its connection to, beside those that it is working on.
	mostOpenNodes = 32 + 8
)

func (b *bench) newLocalFleet(nodes int) folder {
	f := folder(b.TempDir())
	var install, entries strings.Builder
	for i := range filesPerNode {
		fmt.Fprintf(&install, "  - {id: f%d, type: file, path: /etc/app/%[1]d.conf, content: \"${node:name}\"}\n", i)
	}
	for i := range nodes {
		fmt.Fprintf(&entries, "  n%d: {local: true, root: nodes/n%[1]d}\n", i)
	}
	f.write("modules/app/module.yaml", "name: app\nversion: 1.0.0\ninstall:\n%s", &install)
	f.write("outfit.yaml", "outfit: 1\nname: bench\nevery_node: [app]\nnodes:\n%s", &entries)
	return f
}

// watchLocks samples how many nodes are locked at once, which takes a connection each. It returns the most.
func watchLocks(work func()) (most int) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	for tick := time.Tick(50 * time.Millisecond); ; {
		select {
		case <-done:
			return most
		case <-tick:
			most = max(most, openLocks())
		}
	}
}

// openLocks looks twice, or one that ends during the look would count beside the one that follows it.
func openLocks() (count int) {
	files, _ := filepath.Glob("/proc/[0-9]*/fd/*") // the pattern is well formed
	seen := map[string]string{}
	for _, file := range files {
		if target, _ := os.Readlink(file); strings.HasPrefix(target, os.Getenv("LAB_RUN")) && strings.HasSuffix(target, "/var/lib/outfit/lock") {
			seen[file] = target
		}
	}
	for file, target := range seen {
		if still, _ := os.Readlink(file); still == target {
			count++
		}
	}
	return count
}

func applyToManyNodes(b *bench) {
	again := map[int][]sample{}
	locked := map[int]int{}
	var contenders []contender
	for _, nodes := range []int{100, 1000} {
		contenders = append(contenders, contender{fmt.Sprint(nodes, " nodes"), func(b *bench) (first sample) {
			apply := command{b.outfit, "-C", string(b.newLocalFleet(nodes)), "apply", "--yes"}
			locked[nodes] = max(locked[nodes], watchLocks(func() { first = b.measure(apply) }))
			again[nodes] = append(again[nodes], b.measure(apply).says("Nothing to do", 1))
			return first.says(fmt.Sprintf("Applied %d changes on %d nodes", nodes*filesPerNode, nodes), 1)
		}})
	}
	linear := func(small, large sample) {
		perNode := large.wall.Seconds() / small.wall.Seconds() / 10
		b.target(perNode <= mostPerNode, "a node takes %.2f times as long among 1,000 as among 100; at most %.1f", perNode, mostPerNode)
		b.target(large.megabytes < mostFleetMem, "%.0f MB of memory; under %d", large.megabytes, mostFleetMem)
	}
	heading("Apply %d files to each of many fresh local nodes", filesPerNode)
	times := b.race(contenders...)
	linear(times[0], times[1])
	b.target(locked[1000] > 0 && locked[1000] <= mostOpenNodes, "%d of 100 and %d of 1,000 nodes were seen locked at once; at most %d", locked[100], locked[1000], mostOpenNodes)

	heading("The same, with no change")
	linear(median("100 nodes", again[100]), median("1000 nodes", again[1000]))
}
