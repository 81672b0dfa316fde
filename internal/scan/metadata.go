package scan

import (
	"bufio"
	"errors"
	"io"
	"strings"
)

var errNoIdentity = errors.New("it lacks the package's name or version")

// readMetadata reads a file that describes packages of a programming language.
func (x *indexer) readMetadata(content *Content, format Format, r io.Reader) error {
	var pkg Package
	var err error
	switch format {
	case Gemspec:
		return x.readGemspec(content, r)
	case ComposerList:
		return x.readComposerList(content, r)
	case DotNetList:
		return x.readDotNetList(content, r)
	case CondaRecord:
		return x.readCondaRecord(content, r)
	case PythonMetadata:
		pkg, err = x.pythonPackage(r)
	case PackageJSON:
		pkg, err = npmPackage(r)
	default:
		pkg, err = x.mavenPackage(r)
	}
	if err != nil {
		return err
	}
	if pkg.Name == "" || pkg.Version == "" {
		return errNoIdentity
	}
	x.add(content, pkg)
	return nil
}

func (x *indexer) pythonPackage(r io.Reader) (Package, error) {
	fields, err := x.readFields(r, ":", "name", "version")
	return newPackage(KindPyPI, fields["name"], fields["version"]), err
}

func npmPackage(r io.Reader) (Package, error) {
	var manifest struct{ Name, Version string }
	err := decodeJSON(r, maxMetadataBytes, &manifest)
	return newPackage(KindNpm, manifest.Name, strings.TrimLeft(manifest.Version, "=v")), err
}

func (x *indexer) mavenPackage(r io.Reader) (Package, error) {
	fields, err := x.readFields(r, "=", "groupid", "artifactid", "version")
	if fields["groupid"] == "" || fields["artifactid"] == "" {
		return Package{}, err
	}
	return newPackage(KindMaven, fields["groupid"]+":"+fields["artifactid"], fields["version"]), err
}

// readFields returns the first value of each wanted key, which it compares in lower case.
// Mail-style headers, whose separator is a colon, end at an empty line.
func (x *indexer) readFields(r io.Reader, separator string, wanted ...string) (map[string]string, error) {
	fields := map[string]string{}
	lines := bufio.NewScanner(io.LimitReader(r, maxMetadataBytes))
	lines.Buffer(x.window, maxMetadataBytes)
	for len(fields) < len(wanted) && lines.Scan() && (len(lines.Bytes()) > 0 || separator != ":") {
		key, value, _ := strings.Cut(strings.TrimPrefix(lines.Text(), "\uFEFF"), separator)
		for _, want := range wanted {
			if fields[want] == "" && strings.EqualFold(strings.TrimRight(key, " "), want) {
				fields[want] = strings.TrimSpace(value)
			}
		}
	}
	return fields, lines.Err()
}
