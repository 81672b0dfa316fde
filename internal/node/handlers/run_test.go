package handlers

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/testutil/enginetest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestACommandIsRetriedAndItsErrorHasTheLastOutput(t *testing.T) {
	f := newFixture(t)
	f.scope.Declaration.Modules["m"] = resource.Module{RetryCount: 2}
	failing := &resource.Run{Command: enginetest.Shell("printf x >> tries; cat tries; exit 3")}
	f.fails(f.try(declare("m.run", failing), plan.Step{}), "exit status 3\n  | xxx")
	f.holds("/tries", "xxx")
}

func TestAThrowawayContainerIsRemovedHoweverItEnds(t *testing.T) {
	f := newFixture(t)
	image := f.image(v1.ImageConfig{}, "a=1")
	job := func(script string) resource.Resource {
		return declare("m.job", &resource.Run{Image: image, Command: enginetest.Shell(script)})
	}
	f.engine.Before = func(verb, _ string) error {
		if verb == "remove" {
			return errors.New("the engine went away")
		}
		return nil
	}
	f.fails(f.try(job("exit 0"), plan.Step{}), "the engine went away")
	f.engine.Before = nil
	f.fails(f.try(job("echo no such table; exit 2"), plan.Step{}), "exit status 2\n  | no such table")
	if imagetest.Must(f.engine.Inspect(t.Context(), f.nameOf("m.job"))).Exists {
		t.Error("the container is still there")
	}
}

func TestAPhaseStopsOnlyAtARequiredStep(t *testing.T) {
	f := newFixture(t)
	phase := &resource.Phase{Steps: []resource.PhaseStep{
		{Command: []string{"false"}},
		{Command: enginetest.Shell("touch second; exit 4"), Required: true},
		{Command: []string{"touch", "third"}},
	}}
	f.fails(f.try(declare("m.phase", phase), plan.Step{}), "exit status 4")
	f.holds("/second", "")
	f.holds("/third", absent)
	if len(f.warnings) != 1 {
		t.Errorf("got the warnings %q", f.warnings)
	}
}

func TestStepsOfOneOrderRunAtOnceOnlyIfAllAreParallel(t *testing.T) {
	var sizes []int
	for _, batch := range batches([]resource.PhaseStep{
		{Order: 1, Parallel: true}, {Order: 1, Parallel: true},
		{Order: 2, Parallel: true}, {Order: 2},
		{Order: 3, Parallel: true},
	}) {
		sizes = append(sizes, len(batch))
	}
	if !slices.Equal(sizes, []int{2, 1, 1, 1}) {
		t.Errorf("got %v", sizes)
	}
}

// answers is a node whose checks pass at each '+' and fail at each '-'.
type answers struct {
	machine.Reader
	left string
}

func (a *answers) Check(context.Context, resource.Check, string) error {
	next := a.left[0]
	a.left = a.left[1:]
	if next == '-' {
		return errors.New("no")
	}
	return nil
}

func TestAProbeEndsAtItsThresholds(t *testing.T) {
	f := newFixture(t)
	for _, c := range []struct {
		answers                      string
		retries, successes, failures int
		passes                       bool
	}{
		{"+", 0, 1, 1, true},
		{"-", 0, 1, 1, false},
		{"+-++", 0, 2, 2, true},
		{"+-+", 1, 2, 2, true},
		{"----", 1, 1, 2, false},
	} {
		thresholds := resource.Thresholds{
			Timeout:          resource.Duration(time.Minute),
			Retries:          c.retries,
			SuccessThreshold: c.successes,
			FailureThreshold: c.failures,
		}
		node := &answers{f.reader(), c.answers}
		err := For(declare("m.check", &resource.Probe{Thresholds: thresholds})).(HealthCheck).Probe(t.Context(), node)
		if (err == nil) != c.passes || node.left != "" {
			t.Errorf("%+v: got %v, with %q left", c, err, node.left)
		}
	}
}
