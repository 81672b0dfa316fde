// Command gendoc prints docs/commands.md.
package main

import (
	"fmt"

	"github.com/outfit/outfit/internal/cli"
)

func main() { fmt.Print(cli.Reference()) }
