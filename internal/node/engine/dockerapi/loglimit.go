package dockerapi

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/outfit/outfit/internal/node/engine"
)

const maxSize = "max-size"

// logLimits come to the same on both engines. Docker rotates its files, and Podman empties its only one.
var logLimits = map[string]map[string]string{
	engine.Docker: {maxSize: "10m", "max-file": "3"},
	engine.Podman: {maxSize: "30m"},
}

var (
	// podmanConfigs are patterns, of which later ones override earlier ones.
	podmanConfigs = []string{
		"/usr/share/containers/containers.conf",
		"/etc/containers/containers.conf",
		"/etc/containers/containers.conf.d/*.conf",
	}
	podmanLogLimit = regexp.MustCompile(`(?m)^\s*log_size_max\s*=\s*([-+\d_]+)`)
)

// createWithLogLimit makes a container, and makes it again with a limit if its log file would have none.
// Docker tells its own log options only by giving them to a container.
func (e *Client) createWithLogLimit(ctx context.Context, options client.ContainerCreateOptions) error {
	stated := options.HostConfig.LogConfig
	isDefault := stated.Type == "" && len(stated.Config) == 0
	limited := container.LogConfig{Type: stated.Type, Config: maps.Clone(logLimits[e.name])}
	if !isDefault || !e.defaultLogIsEndless.Load() {
		if err := e.createContainer(ctx, options); err != nil || stated.Config[maxSize] != "" {
			return err
		}
		given, err := e.logConfig(ctx, options.Name)
		if err == nil && !e.isEndless(given) {
			return nil
		}
		if err := errors.Join(err, e.Remove(ctx, options.Name)); err != nil {
			return err
		}
		maps.Copy(limited.Config, given.Config)
		maps.Copy(limited.Config, stated.Config)
		if isDefault && len(given.Config) == 0 {
			e.defaultLogIsEndless.Store(true)
		}
	}
	options.HostConfig.LogConfig = limited
	return e.createContainer(ctx, options)
}

func (e *Client) logConfig(ctx context.Context, name string) (container.LogConfig, error) {
	result, err := e.api.ContainerInspect(ctx, name, client.ContainerInspectOptions{})
	if err != nil || result.Container.HostConfig == nil {
		return container.LogConfig{}, err
	}
	return result.Container.HostConfig.LogConfig, nil
}

func (e *Client) isEndless(log container.LogConfig) bool {
	if !slices.Contains([]string{"json-file", "k8s-file"}, log.Type) || log.Config[maxSize] != "" {
		return false
	}
	return e.name != engine.Podman || !podmanLimitsLogs(podmanConfigs)
}

// podmanLimitsLogs reads Podman's configuration, since its API doesn't tell.
func podmanLimitsLogs(patterns []string) bool {
	var limit int64
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(pattern) // the pattern is valid
		for _, path := range paths {
			text, _ := os.ReadFile(path) // Podman can't have read it either
			if match := podmanLogLimit.FindSubmatch(text); match != nil {
				limit, _ = strconv.ParseInt(string(match[1]), 0, 64)
			}
		}
	}
	return limit > 0
}
