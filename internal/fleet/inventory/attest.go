package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/ssh"
	"github.com/outfit/outfit/internal/node/attestation"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/project/spec"
)

// Attest checks the named nodes, or all that have an attestation file, and enrols the keys of new ones that pass.
func Attest(ctx context.Context, f *fleet.Fleet, names []string) ([]fleet.Attested, error) {
	chosen, err := f.Project.Nodes(names)
	if err != nil {
		return nil, err
	}
	var nodes []spec.Name
	for _, name := range chosen {
		if f.Project.Spec.Nodes[name].Attestation != "" {
			nodes = append(nodes, name)
		} else if len(names) > 0 {
			return nil, fault.WithHint(fault.Invalid.Errorf("the node %s has no attestation", name),
				fmt.Sprintf("start one with `outfit node attest %s --record`", name))
		}
	}
	if len(nodes) == 0 {
		return nil, fault.WithHint(fault.Invalid.Errorf("no node has an attestation"), "start one with `outfit node attest NODE --record`")
	}
	return visitTPMs(ctx, f, nodes, f.Attest)
}

// Recording is a node's present measurements, written as its attestation file.
type Recording struct {
	Node fleet.Attested
	File spec.LocalPath
	// Enforced means that the project already names the file.
	Enforced bool
}

// Record writes a node's attestation file, and enrols its TPM's key if it has none. Only force replaces a file.
func Record(ctx context.Context, f *fleet.Fleet, node string, force bool) (Recording, error) {
	names, err := f.Project.Nodes([]string{node})
	if err != nil {
		return Recording{}, err
	}
	configured := f.Project.Spec.Nodes[names[0]].Attestation
	file := cmp.Or(configured, spec.LocalPath(names[0]+".attestation.json"))
	if _, err := os.Lstat(f.Project.Path(file)); err == nil && !force {
		return Recording{}, fault.WithHint(fault.Invalid.Errorf("%s exists", file), "pass --force to replace it")
	}
	config := attestation.Starting()
	results, err := visitTPMs(ctx, f, names, func(ctx context.Context, client *protocol.Client, a *fleet.Attested) error {
		err := f.Quote(ctx, client, config, a)
		for i, reading := range a.Registers {
			a.Registers[i].Expected = reading.Actual
			config.Measurements[reading.Register] = attestation.Measurement{Expected: reading.Actual, WarnOnly: reading.WarnOnly}
		}
		a.Passed = err == nil
		return err
	})
	if err != nil {
		return Recording{}, err
	}
	recording := Recording{Node: results[0], File: file, Enforced: configured != ""}
	return recording, atomicfile.WriteFile(f.Project.Path(file), config.Encode(), 0o644)
}

type tpmCheck func(context.Context, *protocol.Client, *fleet.Attested) error

func visitTPMs(ctx context.Context, f *fleet.Fleet, names []spec.Name, check tpmCheck) ([]fleet.Attested, error) {
	visit := func(result *fleet.Attested) error {
		client, err := f.Connect(ctx, result.Name, ssh.Options{})
		if err != nil {
			return err
		}
		defer client.Close()
		return check(ctx, client, result)
	}
	results, errs := parallel.Try(names, fleet.ParallelNodes, func(name spec.Name) (fleet.Attested, error) {
		result := fleet.Attested{Name: name, Registers: []attestation.Reading{}}
		err := visit(&result)
		if err != nil {
			result.Error = err.Error()
		}
		result.Enrolled = result.Enrolled && result.Passed
		return result, fleet.NodeError(name, err)
	})
	if slices.ContainsFunc(results, func(result fleet.Attested) bool { return result.Enrolled }) {
		next := f.Project.State.Clone()
		for _, result := range results {
			result.EnrolIn(next)
		}
		errs = append(errs, f.Project.WriteState(next))
	}
	return results, errors.Join(errs...)
}
