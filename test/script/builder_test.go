package script

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// standInBuilder is the scripts' buildah. Whatever the Dockerfile says, its image has Debian's package "lib"
// and the context at /app. As with a real one, no two builds have the same digest. The lab has the real ones.
// It appends each Dockerfile to $WORK/builds, and fails if that has the word FAIL.
func standInBuilder() {
	args := os.Args[1:]
	flag := func(name string) string { return args[slices.Index(args, name)+1] }
	last := args[len(args)-1]
	result := filepath.Join(os.Getenv("WORK"), "builder")
	switch args[0] {
	case "inspect":
		os.Exit(1)
	case "push":
		layout := strings.TrimPrefix(last, "oci:")
		imagetest.Check(os.RemoveAll(layout))
		imagetest.Check(os.CopyFS(layout, os.DirFS(result)))
	case "build":
		dockerfile := string(imagetest.Must(os.ReadFile(flag("--file"))))
		log := filepath.Join(os.Getenv("WORK"), "builds")
		earlier, _ := os.ReadFile(log) // there is none before the first
		imagetest.WriteFile(log, append(earlier, dockerfile...))
		if strings.Contains(dockerfile, "FAIL") {
			fmt.Println("no access with", os.Getenv("TOKEN"))
			os.Exit(1)
		}
		imagetest.Check(os.RemoveAll(result))
		layout := imagetest.Layout(result)
		config := v1.ImageConfig{Labels: map[string]string{"build": fmt.Sprint(len(earlier))}}
		base := imagetest.Plain(imagetest.Tar(imagetest.Debian("lib 1")...))
		layout.Tag("built", layout.Image(strings.TrimPrefix(flag("--platform"), "linux/"), config, base, layerOfContext(last)))
	}
}

func layerOfContext(folder string) imagetest.Layer {
	entries := []string{"app/"}
	imagetest.Check(fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			entries = append(entries, "app/"+name+"="+string(imagetest.Must(os.ReadFile(filepath.Join(folder, name)))))
		}
		return err
	}))
	return imagetest.Plain(imagetest.Tar(entries...))
}
