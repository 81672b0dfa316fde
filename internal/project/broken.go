package project

import (
	"slices"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project/spec"
)

// EvenIfBroken is WithState for the commands that go by the state, and are needed most when the project has faults.
// It passes over those that are only about modules or images, and returns them. It still needs to know the nodes and admins.
func EvenIfBroken(folder string) (_ *Project, passedOver yamldoc.Faults, _ error) {
	p, err := Read(folder, &passedOver)
	if err != nil {
		return nil, nil, err
	}
	if p.Spec == nil {
		return nil, nil, passedOver.Err()
	}
	if len(passedOver) > 0 {
		source := p.Spec.Source
		p.Spec = spec.ParseFleet(source, true)
		if p.Spec == nil {
			p.GateIsBroken = true
			p.Spec = spec.ParseFleet(source, false)
		}
		if p.Spec == nil {
			return nil, nil, passedOver.Err()
		}
	}
	var signers, stateFaults yamldoc.Faults
	p.loadSigners(&signers)
	p.GateIsBroken = p.GateIsBroken || len(signers) > 0
	p.loadVEX(&passedOver) // without one, a verdict can only be stricter
	p.ReadState(&stateFaults)
	return p, slices.Concat(passedOver, signers), stateFaults.Err()
}
