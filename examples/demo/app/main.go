// Command hello is the program that the demo deploys.
package main

import (
	"fmt"
	"os"
	"strings"

	"example.com/greeting"
)

func main() { fmt.Println(greeting.For(strings.Join(os.Args[1:], " "))) }
