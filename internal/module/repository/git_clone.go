package repository

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/outfit/outfit/internal/base/fault"
)

const (
	lfsPointer = "version https://git-lfs.github.com/spec/v1\n"
	// maxPeek is the longest link target, and more than the longest pointer.
	maxPeek = 4096
)

// clone is one commit in a temporary repository, which its user removes.
type clone struct{ folder, commit string }

// fetch clones the first of these refs or commits that the server has. With none, it returns errGone.
func (g *gitProgram) fetch(ctx context.Context, address string, wanted []string) (c clone, err error) {
	c.folder, err = os.MkdirTemp("", "outfit-git-")
	if err != nil {
		return clone{}, err
	}
	_, err = g.run(ctx, c.folder, "init", "--quiet", "--bare", "--template=")
	if err == nil {
		for _, ref := range wanted {
			c.commit, err = g.fetchOne(ctx, c.folder, address, ref)
			if !errors.Is(err, errGone) {
				break
			}
		}
	}
	if err != nil {
		return clone{}, errors.Join(err, os.RemoveAll(c.folder))
	}
	return c, nil
}

func (g *gitProgram) fetchOne(ctx context.Context, folder, address, ref string) (string, error) {
	fetch := []string{"fetch", "--quiet", "--no-tags", "--no-recurse-submodules"}
	fetched := "FETCH_HEAD"
	_, err := g.runRemote(ctx, folder, append(fetch, "--depth=1", address, ref)...)
	switch {
	case err != nil && strings.Contains(err.Error(), "does not support shallow"): // a plain web server
		_, err = g.runRemote(ctx, folder, append(fetch, address, ref)...)
	case errors.Is(err, errGone) && commitPattern.MatchString(ref): // it is cut short, or the server hands out only tips
		_, err = g.runRemote(ctx, folder, append(fetch, address, "refs/heads/*:refs/heads/*", "refs/tags/*:refs/tags/*")...)
		fetched = ref
	}
	if err != nil {
		return "", err
	}
	commit, err := g.run(ctx, folder, "rev-parse", "--verify", "--quiet", fetched+"^{commit}")
	if err != nil {
		return "", cmp.Or(ctx.Err(), errGone)
	}
	return strings.TrimSpace(commit), nil
}

// pack writes a commit's files as a tar. `git archive` would let attributes and the user's settings change them.
func (g *gitProgram) pack(ctx context.Context, c clone, to io.Writer) error {
	tree, err := g.run(ctx, c.folder, "ls-tree", "-r", "-z", c.commit)
	if err != nil {
		return err
	}
	headers, objects, err := parseTree(tree)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cmd := g.command(ctx, c.folder, "cat-file", "--batch=%(objectsize)")
	cmd.Stdin = strings.NewReader(objects)
	output, err := cmd.StdoutPipe()
	if err = cmp.Or(err, cmd.Start()); err != nil {
		return err
	}
	files := tar.NewWriter(to)
	blobs := bufio.NewReaderSize(output, maxPeek)
	for _, header := range headers {
		if err := copyBlob(files, header, blobs); err != nil {
			cancel()
			_ = cmd.Wait() // it was killed
			return fmt.Errorf("%q: %w", header.Name, err)
		}
	}
	return errors.Join(cmd.Wait(), files.Close())
}

// parseTree returns a header for each file, and a line with its object.
func parseTree(tree string) (headers []*tar.Header, objects string, err error) {
	var lines strings.Builder
	for entry := range strings.FieldsFuncSeq(tree, func(r rune) bool { return r == 0 }) {
		about, name, _ := strings.Cut(entry, "\t")
		header := &tar.Header{Name: name, Mode: 0o644}
		switch mode, _, _ := strings.Cut(about, " "); mode {
		case "160000":
			return nil, "", fault.Invalid.Errorf("%q is a submodule, which Outfit doesn't fetch; commit the files themselves", name)
		case "120000":
			header.Typeflag = tar.TypeSymlink
		case "100755":
			header.Mode = 0o755
		}
		headers = append(headers, header)
		lines.WriteString(about[strings.LastIndexByte(about, ' ')+1:] + "\n")
	}
	return headers, lines.String(), nil
}

// copyBlob reads a size, a line break, the content and another line break.
func copyBlob(files *tar.Writer, header *tar.Header, blobs *bufio.Reader) error {
	var size int64
	if _, err := fmt.Fscanf(blobs, "%d\n", &size); err != nil {
		return fmt.Errorf("git can't read it: %w", err)
	}
	start, err := blobs.Peek(int(min(size, maxPeek)))
	switch {
	case err != nil:
		return err
	case size < maxPeek && bytes.HasPrefix(start, []byte(lfsPointer)):
		return fault.Invalid.Errorf("it is kept in Git LFS, which Outfit doesn't fetch; commit the file itself")
	case header.Typeflag == tar.TypeSymlink:
		header.Linkname = string(start)
	default:
		header.Size = size
	}
	if err := files.WriteHeader(header); err != nil {
		return err
	}
	if _, err := io.CopyN(files, blobs, header.Size); err != nil {
		return err
	}
	_, err = blobs.Discard(int(size-header.Size) + 1)
	return err
}
