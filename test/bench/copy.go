package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

const (
	latency       = 30 * time.Millisecond
	corpusImages  = 20
	feedRecords   = 250_000
	mostMegabytes = 150
)

// published is a registry with images of two platforms, each a shared base and a layer of its own.
type published struct {
	*registrytest.Registry
	roots []digest.Digest
	// distinct and all are the bytes of the blobs, with and without sharing.
	distinct, all int64
}

func (b *bench) slowRegistry() *registrytest.Registry {
	registry := registrytest.Docker(b)
	registry.Inject(registrytest.Delay(latency))
	return registry
}

func (b *bench) publish(images, repeats int) *published {
	p := &published{Registry: b.slowRegistry()}
	parts := b.corpus.parts()
	layout := imagetest.Layout(b.TempDir())
	bases := map[string]imagetest.Layer{}
	for i := range images {
		var platforms []v1.Descriptor
		for _, architecture := range []string{"amd64", "arm64"} {
			if i == 0 {
				bases[architecture] = parts[0].layer(repeats, architecture)
				p.distinct += int64(len(bases[architecture].Content))
			}
			own := parts[1+i%appKinds].layer(repeats, fmt.Sprint(architecture, "-", i))
			platforms = append(platforms, layout.Image(architecture, v1.ImageConfig{}, bases[architecture], own))
			config := p.configSize(layout, platforms[len(platforms)-1])
			p.distinct += int64(len(own.Content)) + config
			p.all += int64(len(own.Content)+len(bases[architecture].Content)) + config
		}
		root := layout.Index(platforms...)
		p.Push(layout, root, fmt.Sprint("app", i), "1")
		p.roots = append(p.roots, root.Digest)
		imagetest.Check(os.RemoveAll(string(layout)))
	}
	return p
}

func (*published) configSize(layout imagetest.Layout, described v1.Descriptor) int64 {
	var manifest v1.Manifest
	imagetest.Check(json.Unmarshal(imagetest.Must(os.ReadFile(layout.BlobPath(described.Digest))), &manifest))
	return manifest.Config.Size
}

func (p *published) references(host, prefix string) []string {
	var references []string
	for i := range p.roots {
		references = append(references, fmt.Sprintf("%s/%sapp%d:1", host, prefix, i))
	}
	return references
}

// arrived checks that a copy kept every digest.
func (p *published) arrived(target *registrytest.Registry) {
	for i, root := range p.roots {
		if got := registrytest.Resolve(target.Repository(fmt.Sprint("mirror/app", i)), "1"); got != root {
			panic(fmt.Sprintf("app%d arrived as %q, not %s", i, got, root))
		}
	}
}

// copier returns the commands that copy everything into a registry.
type copier func(b *bench, target *registrytest.Registry) []command

// into times a copy into an empty registry.
func (p *published) into(name string, commands copier) contender {
	return contender{name, func(b *bench) sample {
		target := b.slowRegistry()
		defer p.arrived(target)
		return b.measure(commands(b, target)...)
	}}
}

func (p *published) outfit(pr project) copier {
	return func(_ *bench, target *registrytest.Registry) []command {
		pr.declare(target.Host, p.references(p.Host, ""))
		return []command{pr.command("mirror")}
	}
}

func (p *published) eachImage(scheme string, program ...string) copier {
	return func(_ *bench, target *registrytest.Registry) (commands []command) {
		to := p.references(target.Host, "mirror/")
		for i, from := range p.references(p.Host, "") {
			commands = append(commands, append(append(command{}, program...), scheme+from, scheme+to[i]))
		}
		return commands
	}
}

func (p *published) regsync(b *bench, target *registrytest.Registry) []command {
	const host = "- {registry: %q, tls: disabled, reqConcurrent: 32}\n"
	text := fmt.Sprintf("version: 1\ndefaults: {parallel: %d, skipDockerConfig: true}\ncreds:\n"+host+host+"sync:\n", peersAtOnce, p.Host, target.Host)
	to := p.references(target.Host, "mirror/")
	for i, from := range p.references(p.Host, "") {
		text += fmt.Sprintf("- {source: %q, target: %q, type: image}\n", from, to[i])
	}
	settings := filepath.Join(b.TempDir(), "regsync.yaml")
	imagetest.WriteFile(settings, []byte(text))
	return []command{{"regsync", "once", "-c", settings}}
}

func copyImages(b *bench) {
	p := b.publish(corpusImages, 1)
	heading("Copy %d two-platform images (%d MB distinct, %d MB in all) between registries, at %s a request", corpusImages, p.distinct/1e6, p.all/1e6, latency)
	pr := b.newProject(feedRecords)
	times := b.race(
		p.into("outfit mirror (lock, copy, scan, promote)", p.outfit(pr)),
		p.into("skopeo copy, 8 at once", p.eachImage("docker://", "skopeo", "copy", "--all", "--src-tls-verify=false", "--dest-tls-verify=false")),
		p.into("regsync, 8 in parallel", p.regsync),
		p.into("crane copy, 8 at once", p.eachImage("", "crane", "copy", "--insecure")))
	ratio := min(times[1].wall, times[2].wall, times[3].wall).Seconds() / times[0].wall.Seconds()
	b.target(ratio >= 1.5, "%.2f times as fast as the fastest bare copy; at least 1.5", ratio)
	b.target(times[0].megabytes < mostMegabytes, "%.0f MB of memory; under %d", times[0].megabytes, mostMegabytes)

	target := b.slowRegistry()
	p.Take()
	b.measure(p.outfit(pr)(b, target)...).says("accepted", corpusImages)
	read := p.Take().Matching("^GET .*/blobs/").Sent()
	b.target(read == p.distinct, "%d bytes of blobs read from upstream; the %d distinct ones, once", read, p.distinct)

	heading("The same, with nothing changed")
	target.Take()
	b.measure(pr.command("mirror"))
	upstream := len(p.Take())
	mirror := len(target.Take())
	b.race(contender{"outfit mirror (judges each again)", func(b *bench) sample { return b.measure(pr.command("mirror")).says("accepted", corpusImages) }},
		contender{"regsync", func(b *bench) sample { return b.measure(p.regsync(b, target)...) }})
	b.target(upstream == 0 && mirror <= corpusImages, "%d requests upstream and %d to the mirror; none, and at most one an image", upstream, mirror)
}

func copyTenTimesAsMuch(b *bench) {
	heading("Copy ten times as much, once each")
	pr := b.newProject(feedRecords)
	for _, shape := range []struct{ images, repeats int }{{10 * corpusImages, 1}, {corpusImages, 10}} {
		b.within(func(b *bench) {
			b.rounds = 1
			p := b.publish(shape.images, shape.repeats)
			used := b.race(p.into(fmt.Sprintf("outfit mirror, %d images, %d MB distinct", shape.images, p.distinct/1e6), p.outfit(pr)))[0]
			b.target(used.megabytes < mostMegabytes, "%.0f MB of memory; under %d", used.megabytes, mostMegabytes)
		})
	}
}
