package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

const (
	filterUnit resource.UnitName = "outfit-filter.service"
	// filterLink is what enabling the unit would make.
	filterLink   resource.Path = "/etc/systemd/system/sysinit.target.wants/" + resource.Path(filterUnit)
	filterDropIn resource.Path = "/etc/systemd/system/nftables.service.d/outfit.conf"

	loadFilter     = "nft -f " + string(resource.FilterPath)
	filterUnitText = `# Written by Outfit.
[Unit]
Description=Load Outfit's nftables table
DefaultDependencies=no
RequiresMountsFor=` + string(resource.FilterPath) + `
After=nftables.service
Wants=network-pre.target
Before=network-pre.target sysinit.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=` + loadFilter + "\n"
	filterDropInText = `# Written by Outfit. This service flushes every table, so Outfit's is put back after it.
[Service]
ExecStartPost=-` + loadFilter + `
ExecReload=-` + loadFilter + `
ExecStopPost=-` + loadFilter + "\n"
)

type filter struct {
	*resource.Filter
	key resource.Key
}

// files returns what keeps the table across boots and reloads.
func (f filter) files(n *node) []file {
	texts := [][2]string{{string(resource.FilterPath), f.Rules}}
	if n.host.HasSystemd() {
		texts = append(texts, [2]string{string(filterUnit.UnitPath()), filterUnitText}, [2]string{string(filterDropIn), filterDropInText})
	}
	var files []file
	for _, text := range texts {
		files = append(files, file{File: &resource.File{Path: resource.Path(text[0]), Content: text[1], Mode: unitMode}})
	}
	return files
}

func (filter) link() link {
	return link{Link: &resource.Link{Path: filterLink, Target: resource.LinkTarget(filterUnit.UnitPath())}}
}

func nft(ctx context.Context, n *node, script string, args ...string) ([]byte, error) {
	var output bytes.Buffer
	if err := n.host.Run(ctx, host.Command{Args: append([]string{"nft"}, args...), Input: strings.NewReader(script)}, &output); err != nil {
		var said tail.Buffer
		_, _ = said.Write(output.Bytes()) // it can't fail
		return nil, said.Explain(fmt.Errorf("nft: %w", err))
	}
	return output.Bytes(), nil
}

// loaded returns the digest of the table as the kernel has it.
func (filter) loaded(ctx context.Context, n *node) (digest.Digest, error) {
	listing, err := nft(ctx, n, "", append([]string{"--stateless", "--numeric", "list", "table"}, strings.Fields(resource.FilterTable)...)...)
	return digest.FromBytes(listing), err
}

func (f filter) observe(ctx context.Context, n *node) (observation plan.Observation, err error) {
	for i, written := range f.files(n) {
		found, err := written.observe(ctx, n)
		if err != nil {
			return observation, err
		} else if i == 0 {
			observation.Exists, observation.Text = found.Exists, found.Text
		}
		for _, difference := range found.Differences {
			observation.Differences = append(observation.Differences, fmt.Sprintf("%s: %s", written.Path, difference))
		}
	}
	if found, err := f.link().observe(ctx, n); n.host.HasSystemd() && (err != nil || len(found.Differences) > 0) {
		observation.Differences = append(observation.Differences, "it would not be loaded at boot")
	}
	if !host.HasProgram("nft") {
		observation.Lacks = "nft, from the package nftables"
	}
	entry := n.record.Entries[f.key]
	switch loaded, err := f.loaded(ctx, n); {
	case ctx.Err() != nil:
		return observation, context.Cause(ctx)
	case err != nil:
		observation.Differences = append(observation.Differences, "the table "+resource.FilterTable+" is not loaded")
	case entry != nil && loaded != entry.Loaded:
		observation.Differences = append(observation.Differences, "the table "+resource.FilterTable+" was changed after it was loaded")
	}
	return observation, nil
}

// apply loads the rules before it writes them, so that none which the kernel refuses are left for the next boot.
func (f filter) apply(ctx context.Context, w *work, step plan.Step) error {
	if _, err := nft(ctx, w.node, f.Rules, "-f", "-"); err != nil {
		return err
	}
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	loaded, err := f.loaded(ctx, w.node)
	if err == nil {
		err = w.amend(f.key, func(e *journal.Entry) { e.Loaded = loaded })
	}
	for _, written := range f.files(w.node) {
		if err == nil {
			err = written.apply(ctx, w, step)
		}
	}
	if err != nil || !w.host.HasSystemd() {
		return err
	}
	if err := f.link().apply(ctx, w, step); err != nil {
		return err
	}
	return w.host.Systemctl(ctx, "daemon-reload")
}

func (f filter) remove(ctx context.Context, w *work) error {
	if w.host.HasSystemd() {
		_ = w.host.Systemctl(ctx, "stop", filterUnit) // it runs only if the node has booted since
	}
	err := w.release(f.key, filterLink, filterUnit.UnitPath(), filterDropIn, resource.FilterPath)
	if err == nil && w.host.HasSystemd() {
		err = w.host.Systemctl(ctx, "daemon-reload")
	}
	if host.HasProgram("nft") {
		_, deleteErr := nft(ctx, w.node, fmt.Sprintf("table %[1]s\ndelete table %[1]s\n", resource.FilterTable), "-f", "-")
		err = errors.Join(err, deleteErr)
	}
	return err
}
