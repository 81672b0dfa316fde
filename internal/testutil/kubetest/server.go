// Package kubetest starts a real API server and etcd, and the built operator with the chart's own rights. It runs inside the lab.
package kubetest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

// LabAddress is the controller's on the lab's bridge.
const LabAddress = "10.177.0.1"

// Server has Outfit's CRDs, and no controller or kubelet.
type Server struct {
	client.Client
	Config *rest.Config
	// Repository is Outfit's own, with the programs built.
	Repository string
}

// Tool returns the path of one of the newer Kubernetes' programs, or of Helm or Argo.
func Tool(name string) string { return filepath.Join(os.Getenv("LAB_KUBERNETES"), "new/bin", name) }

// Start runs the API server at a path.
func Start(owner registrytest.Owner, repository, program string) *Server {
	ctrllog.SetLogger(logr.Discard())
	env := &envtest.Environment{
		CRDDirectoryPaths: []string{filepath.Join(repository, "deploy/crds")}, ErrorIfCRDPathMissing: true, UseExistingCluster: new(false),
		ControlPlaneStartTimeout: 3 * time.Minute, ControlPlaneStopTimeout: time.Minute, CRDInstallOptions: envtest.CRDInstallOptions{MaxTime: time.Minute},
		ControlPlane: envtest.ControlPlane{Etcd: &envtest.Etcd{Path: Tool("etcd")}, APIServer: &envtest.APIServer{Path: program}, KubectlPath: Tool("kubectl")},
	}
	env.ControlPlane.APIServer.Configure().Set("advertise-address", LabAddress).Set("shutdown-watch-termination-grace-period", "1s")
	s := &Server{Config: imagetest.Must(env.Start()), Repository: repository}
	owner.Cleanup(func() { _ = env.Stop() }) // the lab ends what is left
	types := runtime.NewScheme()
	imagetest.Check(errors.Join(scheme.AddToScheme(types), api.AddToScheme(types)))
	s.Client = imagetest.Must(client.New(s.Config, client.Options{Scheme: types}))
	return s
}

// Door is a way to a server that counts requests and injects faults.
type Door struct {
	*registrytest.Proxy
	Kubeconfig string
}

// Door opens one for a user, or with "" for the admin.
func (s *Server) Door(owner registrytest.Owner, user string) Door {
	config := rest.CopyConfig(s.Config)
	config.Impersonate.UserName = user
	forward := httputil.NewSingleHostReverseProxy(imagetest.Must(url.Parse(config.Host)))
	forward.Transport = imagetest.Must(rest.TransportFor(config))
	forward.FlushInterval = -1
	forward.ErrorLog = log.New(io.Discard, "", 0)
	d := Door{registrytest.NewProxy(owner, forward), filepath.Join(owner.TempDir(), "kubeconfig")}
	imagetest.WriteFile(d.Kubeconfig, Kubeconfig("http://"+d.Host))
	return d
}

// Kubeconfig returns one with the context test, and no login.
func Kubeconfig(server string) []byte {
	return fmt.Appendf(nil, "{apiVersion: v1, kind: Config, current-context: test, contexts: [{name: test, context: {cluster: test}}], clusters: [{name: test, cluster: {server: %q}}]}", server)
}

// Objects reads YAML documents.
func Objects(text []byte) (objects []*unstructured.Unstructured) {
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(text)); ; {
		var document json.RawMessage
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return objects
		}
		imagetest.Check(err)
		if len(document) > 0 && string(document) != "null" {
			object := &unstructured.Unstructured{}
			imagetest.Check(object.UnmarshalJSON(document))
			objects = append(objects, object)
		}
	}
}

// Put creates the objects in YAML documents, up to the first that is refused.
func (s *Server) Put(ctx context.Context, text string) error {
	for _, object := range Objects([]byte(text)) {
		if err := s.Create(ctx, object); err != nil {
			return err
		}
	}
	return nil
}

// Chart returns the chart's objects for a release in a namespace of the same name.
func (s *Server) Chart(ctx context.Context, release, values string) []byte {
	cmd := exec.CommandContext(ctx, Tool("helm"), "template", release, filepath.Join(s.Repository, "deploy/chart"), "--namespace", release, "--values", "-")
	cmd.Stdin = strings.NewReader(values)
	cmd.Stderr = os.Stderr
	return imagetest.Must(cmd.Output())
}
