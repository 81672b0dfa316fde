// Command outfit-agent is Outfit's side on a node. Outfit sends it there and speaks to it
// over one SSH connection; it is not meant to be run by hand.
package main

import (
	"fmt"
	"os"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/node/agent"
)

func main() {
	if !agent.Invoked(os.Args) {
		fmt.Fprintln(os.Stderr, "outfit-agent is started by outfit; keep it in the same folder")
		os.Exit(int(fault.Invalid))
	}
	os.Exit(agent.Main())
}
