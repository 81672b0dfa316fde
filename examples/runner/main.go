// Command runner stands for a team's own program: it says which release it is, and hands over to terraform.
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"syscall"
)

// version is set by build.sh.
var version string

func main() {
	fmt.Printf("runner %s, as user %d\n", version, os.Getuid())
	tool, err := exec.LookPath("terraform")
	if err == nil {
		err = syscall.Exec(tool, append([]string{"terraform"}, os.Args[1:]...), os.Environ())
	}
	log.Fatal(err)
}
