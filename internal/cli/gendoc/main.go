// Command gendoc prints docs/commands.md.
package main

import (
	"fmt"

	"github.com/outfit/outfit/internal/cli"
	"github.com/outfit/outfit/internal/operator"
)

func main() {
	fmt.Printf("%s\n## `outfit-operator`\n\nSee [operator.md](operator.md).\n\n```\n%s```\n", cli.Reference(), operator.Usage())
}
