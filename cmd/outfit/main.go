// Command outfit takes software from upstream registries to Linux machines, and deploys
// no image until it has been pinned, scanned and admitted.
package main

import (
	"os"

	"github.com/outfit/outfit/internal/cli"
)

func main() { os.Exit(cli.Main()) }
