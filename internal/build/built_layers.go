package build

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/build/buildtool"
	"github.com/outfit/outfit/internal/build/layers"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/oci/layer"
	"github.com/outfit/outfit/internal/oci/upstream"
	"github.com/outfit/outfit/internal/project/spec"
)

// builtPrefix starts the memo's key for a layer that a builder has made. The rest is its uncompressed digest.
const builtPrefix = layerPrefix + "built "

// leakyPrefix starts the memo's key for a layer that was refused, whose value is the secret's id. The builder's
// cache takes no notice of a secret's value, so it offers that layer again when a search would be for another.
const leakyPrefix = "leaky "

// exported is an image as the builder wrote it.
type exported struct {
	oci.Runnable
	config     []byte
	repository upstream.Repository
}

// collect takes what the builder has made into the embedded store, and returns its manifest. The base's layers keep
// their upstream digests, and any other is compressed once, so a layer that the builder reused costs nothing from here on.
func (b dockerfileBuild) collect(ctx context.Context, job buildtool.Job, base pinnedBase, scratch string) (v1.Descriptor, error) {
	known := b.knownLayers(base)
	var unwanted []digest.Digest
	for diffID := range known {
		unwanted = append(unwanted, diffID)
	}
	source, err := b.tool.Export(ctx, job.Tag, unwanted, scratch)
	if err != nil {
		return v1.Descriptor{}, err
	}
	pool := upstream.NewPool(upstream.Options{Scratch: b.Copier.Local.Blobs.Scratch})
	defer pool.Close()
	image, err := readExported(ctx, pool, source)
	if err != nil {
		return v1.Descriptor{}, fmt.Errorf("reading what %s built: %w", b.tool.Name, err)
	}
	if image.Platform.OS != job.Platform.OS || image.Platform.Architecture != job.Platform.Architecture {
		return v1.Descriptor{}, invalid(fmt.Errorf("%s built it for %s, and not for %s; see to the --platform of its last FROM",
			b.tool.Name, image.Platform, job.Platform))
	}
	if err := b.secrets.refuseIn("its configuration", func(w io.Writer) error { _, err := w.Write(image.config); return err }); err != nil {
		return v1.Descriptor{}, err
	}
	diffIDs := image.Config.RootFS.DiffIDs
	descriptors, errs := parallel.Try(diffIDs, runtime.GOMAXPROCS(0), func(diffID digest.Digest) (v1.Descriptor, error) {
		if descriptor, isKnown := known[diffID]; isKnown {
			return descriptor, nil
		}
		return b.compress(ctx, image, slices.Index(diffIDs, diffID))
	})
	if err := errors.Join(errs...); err != nil {
		return v1.Descriptor{}, err
	}
	built := layers.Built{Config: image.config, Platform: image.Config.Platform, Layers: descriptors}
	if inherited := base.Config.RootFS.DiffIDs; base.pin != "" && len(inherited) <= len(diffIDs) && slices.Equal(inherited, diffIDs[:len(inherited)]) {
		built.Base = layers.Source{Kind: layers.FromBase, From: base.reference, Digest: base.pin}
		built.BaseLayers = len(inherited)
	}
	return built.Write(b.Copier.Local.Blobs.Create)
}

// knownLayers returns those that the embedded store has, by their uncompressed digests.
func (b dockerfileBuild) knownLayers(base pinnedBase) map[digest.Digest]v1.Descriptor {
	known := map[digest.Digest]v1.Descriptor{}
	for _, key := range b.Copier.Memo.Keys(builtPrefix) {
		earlier := rememberedLayer(b.Copier.Memo, builtPrefix+key)
		if b.Copier.Local.Blobs.Has(earlier.Descriptor) {
			known[earlier.DiffID] = earlier.Descriptor
		}
	}
	if diffIDs := base.Config.RootFS.DiffIDs; len(diffIDs) == len(base.Manifest.Layers) { // the builder has loaded them, and so checked each
		for n, diffID := range diffIDs {
			known[diffID] = base.Manifest.Layers[n]
		}
	}
	return known
}

func readExported(ctx context.Context, pool *upstream.Pool, source oci.Source) (image exported, err error) {
	image.repository, err = pool.Open(ctx, source)
	if err != nil {
		return image, err
	}
	root, err := image.repository.Resolve(ctx, "")
	if err != nil {
		return image, err
	}
	read := func(id digest.Digest, limit int64) ([]byte, error) {
		content, err := image.repository.Manifest(ctx, id) // a layout keeps configurations alike
		if err != nil {
			return nil, err
		}
		defer content.Close()
		return blob.ReadAll(content, id, limit)
	}
	runnables, err := oci.Runnables(read, root)
	if err != nil {
		return image, err
	}
	if len(runnables) != 1 || len(runnables[0].Manifest.Layers) != len(runnables[0].Config.RootFS.DiffIDs) {
		return image, errors.New("it isn't one whole image")
	}
	image.Runnable = runnables[0]
	image.config, err = read(image.Manifest.Config.Digest, oci.MaxConfigBytes)
	return image, err
}

// compress stores one of an exported image's layers, unless it holds a secret.
func (b dockerfileBuild) compress(ctx context.Context, image exported, n int) (v1.Descriptor, error) {
	diffID := image.Config.RootFS.DiffIDs[n]
	where := fmt.Sprintf("its layer %d", n+1)
	leaked := b.Copier.Memo.Get(leakyPrefix + diffID.Encoded())
	if _, isSecret := b.image.Build.Secrets[spec.BuildName(leaked)]; isSecret {
		return v1.Descriptor{}, leakOf(leaked, where)
	}
	content, err := image.repository.Blob(ctx, image.Manifest.Layers[n])
	if err != nil {
		return v1.Descriptor{}, err
	}
	defer content.Close()
	plain, err := layer.Decompress(content)
	if err != nil {
		return v1.Descriptor{}, err
	}
	defer plain.Close()
	written, err := layers.Compress(b.Copier.Local.Blobs.Create, func(packed io.Writer) error {
		return b.secrets.refuseIn(where, func(searched io.Writer) error {
			_, err := io.Copy(io.MultiWriter(searched, packed), blob.Verify(plain, diffID, blob.UnknownSize))
			return err
		})
	})
	if leak, isLeak := errors.AsType[leakError](err); isLeak {
		err = errors.Join(err, b.Copier.Memo.Set(leakyPrefix+diffID.Encoded(), leak.id))
	}
	if err != nil {
		return v1.Descriptor{}, err
	}
	remembered, _ := json.Marshal(written) // it is text and numbers
	return written.Descriptor, b.Copier.Memo.Set(builtPrefix+diffID.Encoded(), string(remembered))
}
