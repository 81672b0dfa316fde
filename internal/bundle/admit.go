package bundle

import (
	"context"
	"errors"
	"fmt"

	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/module"
	"github.com/outfit/outfit/internal/project"
)

// Admission is this site's verdicts on an imported project's images.
type Admission struct {
	// Project is nil if there is none that can be loaded.
	Project *project.Project
	Images  []gate.Result
	// Warnings say where the project differs from the bundle, or that there is none.
	Warnings []string
}

// Admit judges the imported images by the project in a folder, and promotes those that it accepts.
// The other site's verdicts are no evidence here. It works offline and from the bundle's lock,
// so an error means that `outfit apply --offline` would fail too.
func (i Imported) Admit(ctx context.Context, folder string, options gate.Options) (Admission, error) {
	options.Offline = true
	options.Locked = true
	p, err := module.Load(ctx, folder, module.Options{Offline: true, Locked: true, Progress: options.Progress, Now: options.Now})
	if errors.Is(err, project.ErrNone) {
		warning := fmt.Sprintf("the bundle has no %s; put the project's here, and run `outfit apply --offline`", project.File)
		return Admission{Warnings: []string{warning}}, nil
	}
	if err != nil {
		return Admission{}, err
	}
	g, err := gate.Open(ctx, gate.ConfigOf(p), options)
	if err != nil {
		return Admission{}, err
	}
	defer g.Close()
	brought, err := g.PlatformsBrought(i.manifest.Images)
	if err != nil {
		return Admission{}, err
	}
	_, results, err := g.LockAndMirror(ctx, p, p.Images(), brought)
	admission := Admission{Project: p, Images: results, Warnings: i.departures(p, results)}
	if err != nil {
		return admission, err
	}
	return admission, gate.Refusal(results)
}
