package build

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/ignore"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/build/layers"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/layer"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
)

// copyInput is what a copy entry reads.
type copyInput struct {
	files  layers.FileSet
	source layers.Source
	// donor is nil for local files and for a download that is no archive.
	donor *donor
	// earlier are the sources of the donor's layers, if that was composed.
	earlier []layers.Source
}

// StatedPin returns the digest that an input's own text gives it, if any.
func StatedPin(in spec.Input) digest.Digest { return cmp.Or(in.Image.Digest, digest.Digest(in.SHA256)) }

// pinOf returns the digest of an input that isn't local or the project's own.
func (c composer) pinOf(in spec.Input) (digest.Digest, error) {
	id := cmp.Or(StatedPin(in), c.pins.Lock.Images[c.image.Origin].Inputs[in.String()])
	if id == "" {
		return "", errors.New("it isn't in the lock; run `outfit lock`")
	}
	return id, nil
}

func (c composer) readInput(ctx context.Context, entry spec.Copy, platform oci.Platform) (input copyInput, err error) {
	switch in := entry.Input(); {
	case in.File != "":
		input, err = c.readLocal(in.File)
	case in.URL != "":
		input, err = c.readDownload(ctx, entry, platform)
	default:
		input, err = c.readImage(ctx, in, platform)
	}
	if err != nil || input.donor == nil {
		return input, err
	}
	from := input.donor
	input.source.Src = string(entry.Src)
	input.files, err = layers.FromTree(from.tree, input.source.Src, func(origin layer.Origin) layers.Content {
		return from.content(ctx, origin)
	})
	return input, invalid(err)
}

func (c composer) readLocal(written string) (copyInput, error) {
	path := project.Resolve(c.image.Folder, written)
	files, err := c.localFiles.Get(path, func() (layers.FileSet, error) {
		omitted, err := ignore.FromImage(path)
		if err != nil {
			return layers.FileSet{}, err
		}
		if len(omitted) > 0 {
			c.Copier.Progress.Note(fmt.Sprintf("copying %s: left out %s", written, text.Some(omitted)))
		}
		return fromDisk(path, omitted)
	})
	if err != nil {
		return copyInput{}, invalid(err)
	}
	return copyInput{files: files, source: layers.Source{Kind: layers.FromLocal, From: written, Digest: files.Digest()}}, nil
}

func fromDisk(path string, omitted ignore.Omitted) (layers.FileSet, error) {
	return layers.FromDisk(os.DirFS(filepath.Dir(path)), filepath.Base(path), omitted.Has)
}

func (c composer) readDownload(ctx context.Context, entry spec.Copy, platform oci.Platform) (copyInput, error) {
	in := entry.Input()
	id, err := c.pinOf(in)
	if err != nil {
		return copyInput{}, err
	}
	if err := c.downloads.require(ctx, in, id); err != nil {
		return copyInput{}, err
	}
	input := copyInput{source: layers.Source{Kind: layers.FromURL, From: in.URL.Public(), Digest: id}}
	if entry.Src == "" {
		size, _ := c.blobs().Size(id) // opening it reports its absence
		open := func() (io.ReadCloser, error) { return c.blobs().Open(id) }
		input.files = layers.FromFile(in.URL.FileName(), size, layers.Content{ID: id.String(), Open: open})
		return input, nil
	}
	files, err := c.filesystemOfArchive(ctx, id)
	if err != nil {
		return copyInput{}, err
	}
	input.donor = c.donorOf(in, platform, files)
	return input, nil
}

func (c composer) readImage(ctx context.Context, in spec.Input, platform oci.Platform) (copyInput, error) {
	from, err := c.part(ctx, in)
	if err != nil {
		return copyInput{}, err
	}
	files, err := c.filesystemOf(ctx, from, platform, false)
	if err != nil {
		return copyInput{}, err
	}
	return copyInput{
		source:  layers.Source{Kind: layers.FromImage, From: from.Reference, Digest: from.Digest},
		donor:   c.donorOf(in, platform, files),
		earlier: from.provenance.Of(files.Runnable),
	}, nil
}
