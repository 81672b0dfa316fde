package cluster

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/opencontainers/go-digest"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/gate/pin"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/project"
)

// MirroredImages returns an object for each of a project's images that comes from a registry, with its pin,
// policy and waivers.
func MirroredImages(p *project.Project, pins pin.Pins, namespace string, warn func(string)) ([]api.MirroredImage, error) {
	objects := []api.MirroredImage{}
	taken := map[string]string{}
	for _, i := range p.Images() {
		if IsLeftOut(i) {
			warn(fmt.Sprintf("image %s is left out, since no registry has it; publish it, and list what is published", i.Name))
			continue
		}
		if err := pins.Unresolved[i.Origin]; err != nil {
			return nil, fmt.Errorf("image %s: %w", i.Name, err)
		}
		name := objectName(i.Name)
		if taken[name] != "" {
			return nil, fault.Invalid.Errorf("the images %s and %s would both be the MirroredImage %s; rename one", taken[name], i.Name, name)
		}
		taken[name] = i.Name
		objects = append(objects, api.MirroredImage{
			TypeMeta:   metav1.TypeMeta{APIVersion: api.GroupVersion.String(), Kind: "MirroredImage"},
			ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: namespace, Labels: map[string]string{"outfit.dev/project": string(p.Spec.Name)}},
			Spec: api.MirroredImageSpec{
				Upstream: i.From.Location,
				Digests:  []api.Digest{{Digest: pins.Lock.Images[i.Origin].Digest.String(), Tag: i.From.Tag}},
				Policy:   policyOf(p, i),
			},
		})
	}
	if len(p.VEX) > 0 {
		warn("a MirroredImage can't hold VEX statements; give gate.vex and its files to the operator")
	}
	return objects, nil
}

// IsLeftOut reports whether an image can have no MirroredImage, since no registry has it.
func IsLeftOut(i project.Image) bool { return i.From == nil || i.From.Transport != oci.Registry }

// AsYAML returns a document for each object.
func AsYAML(objects []api.MirroredImage) (text string, _ error) {
	for _, object := range objects {
		document, err := yaml.Marshal(object)
		if err != nil {
			return "", err
		}
		text += "---\n" + string(document)
	}
	return text, nil
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

func objectName(gateName string) string {
	const most = 63
	name := strings.Trim(notInName.ReplaceAllString(strings.ToLower(gateName), "-"), "-")
	if len(name) > most {
		return fmt.Sprintf("%.54s-%.8s", name, digest.FromString(gateName).Encoded())
	}
	return name
}

func policyOf(p *project.Project, i project.Image) api.Policy {
	own := p.Spec.Gate
	stated := api.Policy{RejectAtOrAbove: own.RejectAtOrAbove.String(), OnlyFixable: &own.OnlyFixable}
	for _, w := range own.Waivers {
		if policy.Matches(w.Image, i.Name, i.Origin) {
			stated.Waivers = append(stated.Waivers, api.Waiver{ID: w.ID, Package: w.Package, Path: w.Path, Until: w.Until.String(), Reason: w.Reason})
		}
	}
	return stated
}
