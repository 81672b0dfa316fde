// Command outfit-operator runs Outfit's gate, its pod webhook and its node upgrades on Kubernetes.
package main

import (
	"os"

	"github.com/outfit/outfit/internal/kube/operator"
)

func main() { os.Exit(operator.Main()) }
