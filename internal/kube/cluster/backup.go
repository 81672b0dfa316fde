package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/opencontainers/go-digest"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/kube"
	"github.com/outfit/outfit/internal/project"
)

const (
	definitions   = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	parallelKinds = 8
)

// Backup is a folder of CRDs and their objects.
type Backup struct {
	Folder  string `json:"folder"`
	CRDs    int    `json:"crds"`
	Objects int    `json:"objects"`
}

type definition struct {
	Metadata struct{ Name string }
	Spec     struct {
		Group    string
		Names    struct{ Plural string }
		Versions []servedVersion
	}
}

type servedVersion struct {
	Name            string
	Served, Storage bool
}

// DefaultBackupsFolder is in the project's folder.
const DefaultBackupsFolder = "cluster-backups"

// BackupFolder returns the folder that the user named, or for "" one named for the context and the time.
func (c *Cluster) BackupFolder(p *project.Project, named string) string {
	if named != "" {
		return project.FromHere(named)
	}
	contextName := strings.NewReplacer("/", "-", `\`, "-", ":", "-").Replace(c.Context)
	now := time.Now().UTC().Format("20060102T150405.000Z")
	return filepath.Join(p.Folder, DefaultBackupsFolder, fmt.Sprintf("%.100s-%s", contextName, now))
}

// Backup writes every CRD and its objects to a new folder, whole or not at all. Only the owner can read
// it, since objects may hold secrets.
func (c *Cluster) Backup(ctx context.Context, folder string) (*Backup, error) {
	if _, err := os.Lstat(folder); err == nil {
		return nil, fault.Invalid.Errorf("%s exists; name a new folder for the backup", folder)
	}
	crds, err := kube.List[json.RawMessage](ctx, c.Client, definitions)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(folder), 0o700)
	}
	if err != nil {
		return nil, err
	}
	temp, err := os.MkdirTemp(filepath.Dir(folder), atomicfile.TempPrefix)
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(temp) }() // it is gone if all went well
	var objects atomic.Int64
	err = os.WriteFile(filepath.Join(temp, ".gitignore"), []byte("*\n"), 0o600)
	if err == nil {
		err = parallel.Each(crds, parallelKinds, func(crd json.RawMessage) error {
			return c.backUpKind(ctx, temp, crd, &objects)
		})
	}
	if err == nil {
		err = atomicfile.RenameFolder(temp, folder)
	}
	if err != nil {
		return nil, fmt.Errorf("no backup was made: %w", err)
	}
	return &Backup{folder, len(crds), int(objects.Load())}, nil
}

// backUpKind reads the stored version if that is served, which takes no conversion.
func (c *Cluster) backUpKind(ctx context.Context, folder string, crd json.RawMessage, objects *atomic.Int64) error {
	var d definition
	if err := json.Unmarshal(crd, &d); err != nil {
		return err
	}
	name := url.PathEscape(d.Metadata.Name)
	if err := save(filepath.Join(folder, "crds", name+".yaml"), crd, "apiextensions.k8s.io/v1", "CustomResourceDefinition"); err != nil {
		return err
	}
	served := slices.DeleteFunc(d.Spec.Versions, func(v servedVersion) bool { return !v.Served })
	if len(served) == 0 {
		c.Progress.Warn(d.Metadata.Name + " serves no version, so any objects of it can't be read and aren't in the backup")
		return nil
	}
	chosen := served[max(slices.IndexFunc(served, func(v servedVersion) bool { return v.Storage }), 0)]
	err := kube.Each(ctx, c.Client, "/apis/"+d.Spec.Group+"/"+chosen.Name+"/"+d.Spec.Names.Plural, func(object json.RawMessage) error {
		var named metav1.PartialObjectMetadata
		if err := json.Unmarshal(object, &named); err != nil {
			return err
		}
		objects.Add(1)
		return save(filepath.Join(folder, "objects", name, fileName(named.Namespace, named.Name)), object, named.APIVersion, named.Kind)
	})
	if err != nil {
		return fmt.Errorf("%s: %w", d.Metadata.Name, err)
	}
	return nil
}

// fileName fits in 255 bytes, which an object's name alone may not.
func fileName(namespace, name string) string {
	const most = 240
	name = strings.TrimPrefix(url.PathEscape(namespace+"_"+name), "_")
	if len(name) > most {
		name = fmt.Sprintf("%.200s_%.32s", name, digest.FromString(name).Encoded())
	}
	return name + ".yaml"
}

// save leaves out what would keep the object from being created again.
func save(path string, object json.RawMessage, apiVersion, kind string) error {
	patch := fmt.Appendf(nil, `{"apiVersion": %q, "kind": %q, "metadata": {"managedFields": null, "resourceVersion": null}}`, apiVersion, kind)
	data, err := jsonpatch.MergePatch(object, patch)
	if err == nil {
		data, err = yaml.JSONToYAML(data)
	}
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}
