package main

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"
)

// passLifetime bounds how long a break can hide when it comes from code that isn't among a suite's inputs.
const passLifetime = 7 * 24 * time.Hour

// pass is a file that says that a suite has passed with certain inputs. Its name is their hash.
type pass string

// passFor returns the pass that s would earn with its inputs as they are now.
func passFor(s suite, folder string) (pass, error) {
	hash := sha256.New()
	_, _ = fmt.Fprintln(hash, runtime.Version()) // writing to a hash can't fail
	repository := os.DirFS(".")
	add := func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(repository, name)
		_, _ = fmt.Fprintf(hash, "%x %q\n", sha256.Sum256(content), name)
		return err
	}
	for _, input := range slices.Concat(sharedInputs, s.files, s.inputs) {
		if err := fs.WalkDir(repository, input, add); err != nil {
			return "", fmt.Errorf("reading the inputs of the suite %s: %w", s.name, err)
		}
	}
	return pass(filepath.Join(folder, fmt.Sprintf("%s-%x", s.name, hash.Sum(nil)))), nil
}

func (p pass) valid() bool {
	info, err := os.Stat(string(p))
	return err == nil && time.Since(info.ModTime()) < passLifetime
}

func (p pass) record() error {
	if err := os.MkdirAll(filepath.Dir(string(p)), 0o750); err != nil {
		return err
	}
	return os.WriteFile(string(p), nil, 0o600)
}
