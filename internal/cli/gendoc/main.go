// Command gendoc writes the generated docs and the schemas into a checkout, or into any folder.
package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/outfit/outfit/internal/cli"
	"github.com/outfit/outfit/internal/kube/operator"
	"github.com/outfit/outfit/internal/project/schema"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: gendoc FOLDER")
	}
	schemas, err := schema.Files()
	if err != nil {
		log.Fatal(err)
	}
	for name, content := range schemas {
		write("schemas/"+name, content)
	}
	write("docs/formats.md", []byte(schema.Reference()))
	write("docs/commands.md", fmt.Appendf(nil, "%s\n## `outfit-operator`\n\nSee [operator.md](operator.md).\n\n```\n%s```\n", cli.Reference(), operator.Usage()))
}

func write(name string, content []byte) {
	path := filepath.Join(os.Args[1], name)
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		log.Fatal(err)
	} else if err := os.WriteFile(path, content, 0o644); err != nil { //nolint:gosec // a source file
		log.Fatal(err)
	}
}
