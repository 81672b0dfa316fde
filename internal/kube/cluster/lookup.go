package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/kube/upgrade"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
)

func (u *Upgrade) findComponents(ctx context.Context) error {
	u.Components = u.target.Components.Plain()
	if u.Components == nil {
		if err := u.pinOfficial(ctx); err != nil {
			return err
		}
	}
	if u.target.Gate.Offline { // every node fetches them before any is cordoned
		return nil
	}
	return parallel.Each(u.Components, len(u.Components), func(c upgrade.Component) error {
		_, err := u.target.Gate.Session().Downloader.StartOf(ctx, spec.DownloadURL(c.URL), 1)
		return err
	})
}

// pinOfficial takes the components' hashes from the lock. New ones go into the lock if they are for the
// version that outfit.yaml names.
func (u *Upgrade) pinOfficial(ctx context.Context) error {
	u.Components = u.target.Official()
	locked, err := u.target.Project.ReadLock()
	if err != nil {
		return err
	}
	unpinned := slices.ContainsFunc(u.Components, func(c upgrade.Component) bool { return locked.Components[c.URL] == "" })
	if unpinned && u.target.Gate.Locked {
		return fault.WithHint(fault.Differs.Errorf("%s doesn't pin the components of %s", project.LockFile, u.Kubernetes.To),
			"set cluster.kubernetes, and run `outfit lock`")
	}
	pins, err := u.target.Gate.Pinner(u.target.Project).Components(ctx, u.Components, locked.Components)
	if slices.Equal(u.Components, u.target.Project.Spec.Cluster.Official()) && !maps.Equal(pins, locked.Components) {
		u.pins = pins
	}
	for i, c := range u.Components {
		u.Components[i].Hash = pins[c.URL]
	}
	return err
}

func (u *Upgrade) findImage(ctx context.Context) error {
	wanted := u.target.Image
	u.Reference = wanted.Reference
	if u.Reference != "" {
		return nil
	}
	const mostBytes = 8 << 20
	url := spec.DownloadURL(wanted.Version.URL(string(wanted.Catalogue)))
	answer, err := u.target.Gate.Session().Downloader.StartOf(ctx, url, mostBytes)
	if err != nil {
		return err
	}
	u.Reference, err = upgrade.ChooseImage(answer, upgrade.ImageEntry{Provider: wanted.Provider, Variant: wanted.Variant, Region: wanted.Region})
	if err != nil {
		return fmt.Errorf("%s: %w", url.Public(), err)
	}
	return nil
}
