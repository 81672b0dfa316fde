// Command suites runs the tests that need the lab, a suite at a time. `make e2e` runs it from the repository's root.
//
//	suites [-only 'NAME...'] [-changed] [-- FLAGS OF GO TEST]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

func main() {
	only := flag.String("only", "", "run only the suites with these `names`")
	changed := flag.Bool("changed", false, "skip each slow suite that has lately passed with the same inputs")
	flag.Parse()
	if err := run(context.Background(), strings.Fields(*only), *changed, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "suites:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, names []string, changed bool, testFlags []string) error {
	if changed && len(testFlags) > 0 {
		return errors.New("-changed takes no flags for go test, since only a whole suite's pass can be recorded")
	}
	chosen, err := choose(names)
	if err != nil {
		return err
	}
	tests, err := findLabTests(ctx)
	if err != nil {
		return err
	}
	r := runner{test: func(s suite) error {
		return goTest(ctx, s, selectTests(s.name, slowSuites, tests), testFlags)
	}}
	if changed {
		cache, err := os.UserCacheDir()
		if err != nil {
			return err
		}
		r.passes = filepath.Join(cache, "outfit-ci", "passes")
	}
	summary, err := r.runAll(chosen)
	fmt.Print(summary)
	return err
}

func choose(names []string) ([]suite, error) {
	all := append([]suite{everyRun}, slowSuites...)
	if len(names) == 0 {
		return all, nil
	}
	var chosen []suite
	for _, name := range names {
		at := slices.IndexFunc(all, func(s suite) bool { return s.name == name })
		if at < 0 {
			return nil, fmt.Errorf("there is no suite %q; docs/testing.md lists them", name)
		}
		chosen = append(chosen, all[at])
	}
	return chosen, nil
}

type runner struct {
	test func(suite) error
	// passes is the folder of recorded passes. Without one, no suite is skipped.
	passes string
}

// runAll goes on after a failure, and returns a line for each suite.
func (r runner) runAll(suites []suite) (summary string, _ error) {
	var failures []error
	for _, s := range suites {
		began := time.Now()
		result, err := r.runOne(s)
		if err != nil {
			result = "FAILED"
			failures = append(failures, fmt.Errorf("%s: %w", s.name, err))
		}
		seconds := int(time.Since(began).Seconds())
		summary += fmt.Sprintf("suite %-12s %3d:%02d  %s\n", s.name, seconds/60, seconds%60, result)
	}
	return summary, errors.Join(failures...)
}

func (r runner) runOne(s suite) (result string, _ error) {
	if r.passes == "" || s.name == everyRun.name {
		return "passed", r.test(s)
	}
	p, err := passFor(s, r.passes)
	if err != nil {
		return "", err
	}
	if p.valid() {
		return "skipped, since it has passed with these inputs", nil
	}
	if err := r.test(s); err != nil {
		return "", err
	}
	return "passed", p.record()
}

func goTest(ctx context.Context, s suite, selections []selection, testFlags []string) error {
	fmt.Println("== suite", s.name)
	if s.target != "" {
		if err := command(ctx, "make", s.target); err != nil {
			return fmt.Errorf("make %s: %w", s.target, err)
		}
	}
	lab, err := filepath.Abs("test/lab/lab.sh")
	if err != nil {
		return err
	}
	var failures []error
	for _, selected := range selections {
		// Four at once keep two cores busy, since each test spends much of its time waiting. `make lint` vets.
		args := []string{"test", "-tags=e2e", "-count=1", "-vet=off", "-parallel=4", "-timeout=25m"}
		args = append(args, "-exec", "'"+lab+"' with", "-skip", selected.skip, "./"+selected.folder)
		if err := command(ctx, "go", append(args, testFlags...)...); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", selected.folder, err))
		}
	}
	return errors.Join(failures...)
}

func command(ctx context.Context, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	return cmd.Run()
}
