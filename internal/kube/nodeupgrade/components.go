package nodeupgrade

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/httpx"
	"github.com/outfit/outfit/internal/kube/upgrade"
)

const (
	stagingFolder = persistentFolder + "/components"
	maxUnpacked   = 8 << 30
)

// staged is a verified file, and where it goes.
type staged struct {
	from, to string
	mode     fs.FileMode
	// link is a symbolic link's target.
	link string
}

// stage fetches, verifies and unpacks every component, and installs none.
func (n Node) stage(ctx context.Context, components []upgrade.Component) (files []staged, _ error) {
	unpacked := n.Real(stagingFolder + "/unpacked")
	if err := errors.Join(os.RemoveAll(unpacked), os.MkdirAll(unpacked, 0o700)); err != nil {
		return nil, err
	}
	for i, c := range components {
		if !c.IsFor(runtime.GOARCH) {
			continue
		} else if len(c.Check()) > 0 {
			return nil, fmt.Errorf("the component for %s is malformed", c.InstallPath)
		}
		file, err := n.fetch(ctx, c)
		found := []staged{{from: file, to: n.Real(c.InstallPath), mode: 0o755}}
		if err == nil && c.Extract {
			found, err = unpack(file, filepath.Join(unpacked, strconv.Itoa(i)+"-"), n.Real(c.InstallPath))
		}
		if err != nil {
			return nil, fmt.Errorf("the component %s: %w", httpx.Redact(c.URL), err)
		}
		files = append(files, found...)
	}
	for _, f := range files {
		if err := f.checkDestination(); err != nil {
			return nil, err
		}
	}
	return files, nil
}

func (f staged) checkDestination() error {
	if info, err := os.Lstat(f.to); err == nil && info.IsDir() {
		return fmt.Errorf("a component would replace the folder %s; install_path is the file's own, unless it is extracted", f.to)
	}
	for folder := filepath.Dir(f.to); ; folder = filepath.Dir(folder) {
		if err := unix.Access(folder+"/.", unix.W_OK); err == nil {
			return nil
		} else if !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s can't be installed: %w; where /usr is the image's, the kubelet's service must run one from a writable install_path",
				f.to, err)
		}
	}
}

// fetch verifies a file that an earlier check left, too.
func (n Node) fetch(ctx context.Context, c upgrade.Component) (string, error) {
	path := filepath.Join(n.Real(stagingFolder), c.Hash.Encoded(), filepath.Base(c.InstallPath))
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	verify := func(into io.Writer, content io.Reader) error {
		got, err := c.Hash.Algorithm().FromReader(io.TeeReader(content, into))
		if err == nil && got != c.Hash {
			return fmt.Errorf("its hash is %s, not %s", got, c.Hash)
		}
		return err
	}
	if kept, err := os.Open(path); err == nil && errors.Join(verify(io.Discard, kept), kept.Close()) == nil {
		return path, nil
	}
	n.say("fetching " + httpx.Redact(c.URL))
	address, _ := url.Parse(c.URL) // it has been checked
	transport, err := httpx.NewTransport(address.Host, httpx.Options{Say: n.say})
	if err != nil {
		return "", err
	}
	return path, transport.Download(ctx, c.URL, func(content httpx.Content) error {
		return atomicfile.Write(path, 0o700, func(file io.Writer) error { return verify(file, content) })
	})
}

// unpack numbers an archive's files, so that no name in it decides where anything is written before it is installed.
func unpack(archive, prefix, folder string) (files []staged, _ error) {
	file, err := os.Open(archive)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	buffered := bufio.NewReader(file)
	var content io.Reader = buffered
	if start, _ := buffered.Peek(2); string(start) == "\x1f\x8b" { // a shorter file is no tar either
		content, err = gzip.NewReader(buffered)
		if err != nil {
			return nil, err
		}
	}
	for entries := tar.NewReader(io.LimitReader(content, maxUnpacked)); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) && len(files) > 0 {
			return files, nil
		} else if err != nil {
			return nil, fmt.Errorf("it isn't a tar archive with files, plain or gzipped: %w", err)
		}
		f := staged{
			from: fmt.Sprintf("%s%d-%.100s", prefix, len(files), filepath.Base(header.Name)),
			to:   filepath.Join(folder, filepath.Clean("/"+header.Name)),
			mode: header.FileInfo().Mode() & (fs.ModeType | 0o755),
			link: header.Linkname,
		}
		switch {
		case header.Typeflag == tar.TypeDir || header.Typeflag == tar.TypeXGlobalHeader:
			continue
		case !filepath.IsLocal(header.Name) || header.Typeflag == tar.TypeSymlink && !filepath.IsLocal(header.Linkname):
			return nil, fmt.Errorf("its entry %s leads out of its folder", header.Name)
		case header.Typeflag == tar.TypeReg:
			err = atomicfile.Write(f.from, 0o700, copier(entries))
		case header.Typeflag != tar.TypeSymlink:
			err = fmt.Errorf("its entry %s is neither a file, a folder nor a symbolic link", header.Name)
		}
		files = append(files, f)
		if err != nil {
			return nil, err
		}
	}
}

func copier(from io.Reader) func(io.Writer) error {
	return func(to io.Writer) error {
		_, err := io.Copy(to, from)
		return err
	}
}

// install replaces the file in one step, which a running program doesn't mind.
func (f staged) install() error {
	if err := os.MkdirAll(filepath.Dir(f.to), 0o755); err != nil { //nolint:gosec // programs are for everyone
		return err
	}
	if !f.mode.IsRegular() {
		temp := filepath.Join(filepath.Dir(f.to), atomicfile.TempPrefix+"link")
		return errors.Join(os.RemoveAll(temp), os.Symlink(f.link, temp), os.Rename(temp, f.to))
	}
	content, err := os.Open(f.from)
	if err != nil {
		return err
	}
	defer content.Close()
	return atomicfile.Write(f.to, f.mode, copier(content))
}
