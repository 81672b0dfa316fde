package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/outfit/outfit/internal/kube/kubeadm"
)

// Kubeadm returns the cluster's configuration.
func (c *Cluster) Kubeadm(ctx context.Context) (found *kubeadm.Configuration, _ error) {
	_, err := c.Plan(ctx, editKubeadm(func(read *kubeadm.Configuration) []string {
		found = read
		return nil
	}))
	return found, err
}

func editKubeadm(change func(*kubeadm.Configuration) []string) Edit {
	return Edit{name: kubeadm.ConfigMap, apply: func(stored *corev1.ConfigMap) ([]string, error) {
		configuration, err := kubeadm.Parse(stored.Data[kubeadm.Key])
		if err != nil {
			return nil, err
		}
		lines := change(configuration)
		stored.Data[kubeadm.Key], err = configuration.Encode()
		return lines, err
	}}
}

// AddSANs returns an edit that adds SANs to the API server's certificate. It removes none.
func AddSANs(sans []kubeadm.SAN) Edit {
	return editKubeadm(func(configuration *kubeadm.Configuration) (lines []string) {
		for _, added := range configuration.AddSANs(sans) {
			lines = append(lines, "+ SAN "+added)
		}
		return lines
	})
}

// APIServerChange sets and removes extra arguments and volumes.
type APIServerChange struct {
	SetArgs                   []kubeadm.Arg
	SetVolumes                []kubeadm.Volume
	RemoveArgs, RemoveVolumes []string
}

// Edit returns the change as an edit of kubeadm's ConfigMap.
func (change APIServerChange) Edit() Edit {
	return editKubeadm(func(configuration *kubeadm.Configuration) []string {
		args := configuration.Args()
		volumes := configuration.Volumes()
		for _, name := range change.RemoveArgs {
			configuration.RemoveArg(name)
		}
		for _, name := range change.RemoveVolumes {
			configuration.RemoveVolume(name)
		}
		for _, arg := range change.SetArgs {
			configuration.SetArg(arg)
		}
		for _, volume := range change.SetVolumes {
			configuration.SetVolume(volume)
		}
		return slices.Concat(difference("argument", args, configuration.Args()), difference("volume", volumes, configuration.Volumes()))
	})
}

// Read parses the arguments and volumes to set, and refuses a name that is given twice.
func (change *APIServerChange) Read(args, volumes []string) error {
	var names []string
	for i, name := range change.RemoveArgs {
		change.RemoveArgs[i] = strings.TrimLeft(name, "-")
		if strings.Contains(name, "=") {
			return fmt.Errorf("an argument is removed by its name alone, not %q", name)
		}
		names = append(names, "the argument "+change.RemoveArgs[i])
	}
	for _, name := range change.RemoveVolumes {
		names = append(names, "the volume "+name)
	}
	for _, written := range args {
		arg, err := kubeadm.ParseArg(written)
		change.SetArgs = append(change.SetArgs, arg)
		names = append(names, "the argument "+arg.Name)
		if err != nil {
			return err
		}
	}
	for _, written := range volumes {
		volume, err := kubeadm.ParseVolume(written)
		change.SetVolumes = append(change.SetVolumes, volume)
		names = append(names, "the volume "+volume.Name)
		if err != nil {
			return err
		}
	}
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			return fmt.Errorf("%s is named twice", name)
		}
	}
	return nil
}
