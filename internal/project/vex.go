package project

import (
	"cmp"
	"errors"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/gate/vex"
	"github.com/outfit/outfit/internal/project/spec"
)

func (p *Project) loadVEX(faults *yamldoc.Faults) {
	gate := p.Spec.Gate
	for _, file := range gate.VEX {
		if file == "" { // it has its fault already
			continue
		}
		document, err := p.readVEX(file)
		if err != nil {
			faults.Addf(gate.Source.Where("vex"), "%s: %v", file, err)
			continue
		}
		p.VEX = append(p.VEX, document)
	}
}

func (p *Project) readVEX(path spec.LocalPath) (vex.Document, error) {
	data, err := readUpTo(p.Path(path), vex.MaxBytes)
	if err != nil {
		return vex.Document{}, cmp.Or(errors.Unwrap(err), err)
	}
	return vex.Parse(string(path), data)
}
