//go:build e2e

package kube

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/kubetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

// site is an API server of its own, with a web server for components and a catalogue.
type site struct {
	*testing.T
	*kubetest.Server
	door        kubetest.Door
	folder, web string
}

const catalogue = `{"list": [{"csp": "AWS", "attestationVariant": "aws-sev-snp", "region": "eu-west-1", "reference": "ami-1"},
	{"csp": "AWS", "attestationVariant": "aws-sev-snp", "region": "us-east-2", "reference": "ami-2"}]}`

func newSite(t *testing.T, programs string) *site {
	s := &site{T: t, Server: kubetest.Start(t, repository, filepath.Join(programs, "kube-apiserver")), folder: t.TempDir()}
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/ref/-/stream/stable/v2.3.0/image/info.json":
			_, _ = fmt.Fprint(w, catalogue)
		case strings.HasPrefix(r.URL.Path, "/"+newVersion+"/"), strings.HasPrefix(r.URL.Path, "/v1.36.0/"):
			_, _ = fmt.Fprintln(w, strings.Repeat("c", 64))
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(web.Close)
	s.door, s.web = s.Door(t, ""), web.URL
	s.setKubeadm(clitest.Execute(t, filepath.Join(programs, "kubeadm"), "config", "print", "init-defaults").Exits(0).Stdout)
	return s
}

// setKubeadm stores the last of some documents.
func (s *site) setKubeadm(text string) {
	stored := s.configMap("kubeadm-config")
	documents := strings.Split(text, "---\n")
	if stored.Data = map[string]string{"ClusterConfiguration": documents[len(documents)-1], "other": "kept"}; stored.UID == "" {
		imagetest.Check(s.Create(s.Context(), stored))
	} else {
		imagetest.Check(s.Update(s.Context(), stored))
	}
}

func (s *site) configMap(name string) *corev1.ConfigMap {
	stored := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "kube-system"}}
	imagetest.Check(client.IgnoreNotFound(s.Get(s.Context(), client.ObjectKeyFromObject(stored), stored)))
	return stored
}

func (s *site) addNode(name, kubelet string) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if node.Status.NodeInfo.KubeletVersion = kubelet; strings.HasPrefix(name, "control") {
		node.Labels = map[string]string{"node-role.kubernetes.io/control-plane": ""}
	}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	imagetest.Check(s.Create(s.Context(), node))
}

func (s *site) cluster(args ...string) clitest.Result {
	s.Helper()
	return outfit(s.T, s.folder, []string{"KUBECONFIG=" + s.door.Kubeconfig}, append([]string{"cluster"}, args...)...)
}

// unchanged runs a command that must write nothing.
func (s *site) unchanged(args ...string) clitest.Result {
	s.Helper()
	s.door.Take()
	r := s.cluster(args...)
	if writes := s.door.Take().Matching(kubetest.Writes); len(writes) > 0 {
		s.Errorf("%v wrote %v", args, writes)
	}
	return r
}

func (s *site) nodeVersion() *api.NodeVersion {
	stored := &api.NodeVersion{ObjectMeta: metav1.ObjectMeta{Name: "cluster"}}
	imagetest.Check(client.IgnoreNotFound(s.Get(context.Background(), client.ObjectKeyFromObject(stored), stored)))
	return stored
}

func (s *site) patch(object client.Object, change string) {
	imagetest.Check(s.Patch(context.Background(), object, client.RawPatch(types.MergePatchType, imagetest.Must(yaml.YAMLToJSON([]byte(change))))))
}

// meanwhile has someone else write just before Outfit's next request that matches.
func (s *site) meanwhile(pattern string, write func()) {
	s.door.Inject(registrytest.On(pattern, 1, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		write()
		next.ServeHTTP(w, r)
	}))
}

func (s *site) components() (names []string) {
	var all corev1.ConfigMapList
	imagetest.Check(s.List(s.Context(), &all))
	for _, stored := range all.Items {
		if strings.HasPrefix(stored.Name, "outfit-components-") {
			names = append(names, stored.Name)
		}
	}
	return names
}

func TestTheClusterCommandsValidateAndWriteOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	s := newSite(t, oldTools)
	s.addNode("control", oldVersion)
	s.addNode("worker", oldVersion)
	for _, step := range []struct {
		name string
		run  func(*site)
	}{
		{"refusals", refusalsLeaveTheClusterUnchanged}, {"halves", aValidHalfGoesAheadAlone}, {"conflicts", aConcurrentEditIsKeptAndValidated},
		{"project", theProjectsBlockIsAimedForAndPinned}, {"kubeadm", kubeadmsDocumentsKeepAllElse}, {"attestation", theAttestationKeepsItsBackupAndSalt},
		{"failures", whatCannotPassFailsAtOnce},
	} {
		t.Run(step.name, func(t *testing.T) {
			s.T, s.folder = t, t.TempDir()
			s.door.Inject(nil)
			imagetest.Check(client.IgnoreNotFound(s.Delete(t.Context(), s.nodeVersion())))
			for _, name := range s.components() {
				imagetest.Check(s.Delete(t.Context(), s.configMap(name)))
			}
			step.run(s)
		})
	}
}

func (s *site) upgradeTo(kubernetes string, more ...string) []string {
	return append([]string{"upgrade", "--kubernetes", kubernetes, "--releases", s.web, "--yes", "--no-wait"}, more...)
}

func (s *site) fromCatalogue(version string) []string {
	return []string{"--image", version, "--catalogue", s.web, "--provider", "aws", "--variant", "aws-sev-snp", "--region", "us-east-2"}
}

func refusalsLeaveTheClusterUnchanged(s *site) {
	s.unchanged(s.upgradeTo("v1.36.0")...).Exits(3).Says("more than one minor ahead", "v1.34.x, then v1.35.x, then v1.36.0")
	s.unchanged(s.upgradeTo("v1.33.1")...).Exits(3).Says("isn't newer")
	s.unchanged(s.upgradeTo("v2.0.0")...).Exits(3).Says("another major")
	s.unchanged(s.upgradeTo("v1.34.99", s.fromCatalogue("v2.9.0")...)...).Exits(3).Says("its components can't be found", "the node image v2.9.0 is refused")
	s.unchanged(s.upgradeTo(oldVersion)...).Exits(0).Says("No node needs upgrading.")
	s.unchanged(s.upgradeTo("1.34")...).Exits(2).Says("--kubernetes")
	s.unchanged("upgrade").Exits(2).Says("there is no target")
	s.unchanged("upgrade", "--retry").Exits(2).Says("nothing to retry")
	s.unchanged("upgrade", "--kubernetes", newVersion, "--releases", s.web).Exits(2).Says(oldVersion+" -> "+newVersion, "pass --yes")
	s.unchanged(s.upgradeTo(newVersion, "--skip-kubernetes", "--skip-image", "--image", "v9.9.9", "--catalogue", "http://127.0.0.1:1")...).Exits(0).Says("Kubernetes: skipped", "node image: skipped")
	s.addNode("ancient", "v1.30.3")
	s.unchanged(s.upgradeTo(newVersion)...).Exits(3).Says("ancient would be more than three minors behind")
	imagetest.Check(s.Delete(s.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "ancient"}}))
	if files := imagetest.Must(os.ReadDir(s.folder)); len(files) > 0 {
		s.Errorf("refusals left %v", files)
	}
}

func aValidHalfGoesAheadAlone(s *site) {
	s.cluster(s.upgradeTo("v1.36.0", s.fromCatalogue("v2.3.0")...)...).Exits(3).Says("Kubernetes v1.36.0 is refused, and wasn't written", "reboots into ami-2", "Saved 2 CRDs")
	if spec := s.nodeVersion().Spec; spec.Image != "ami-2" || spec.ImageVersion != "v2.3.0" || spec.KubernetesClusterVersion != oldVersion || len(s.components()) > 0 {
		s.Errorf("got %+v", spec)
	}
	s.unchanged(s.upgradeTo(newVersion)...).Exits(3).Says("an upgrade is under way, on control and worker")
	s.unchanged("upgrade", "--image", "v2.3.0", "--reference", "corrected").Exits(3).Says("pass --force to replace that")
	s.unchanged("upgrade", "--image", "v2.3.1", "--reference", "ami-2", "--force").Exits(3).Says("no node would be switched")
	s.unchanged("status").Exits(0).Says("v2.3.0 ami-2", "under way; no operator has taken it up", "outdated")
	report := clitest.Decode[struct{ Backup string }](s.cluster(s.upgradeTo("v1.36.0", "--force", "--json")...).Exits(0).Says("--force overrides that v1.36.0 is more than one minor", "--force overrides that an upgrade is under way"))
	if spec := s.nodeVersion().Spec; spec.Image != "ami-2" || spec.ForcedFrom != oldVersion || !*s.configMap(spec.KubernetesComponentsReference).Immutable {
		s.Errorf("got %+v", spec)
	}

	imagetest.Check(s.Delete(s.Context(), s.nodeVersion()))
	imagetest.Check(s.Put(s.Context(), string(imagetest.Must(os.ReadFile(filepath.Join(report.Backup, "objects/nodeversions.outfit.dev/cluster.yaml"))))))
	if spec := s.nodeVersion().Spec; spec.Image != "ami-2" || spec.KubernetesClusterVersion != oldVersion || len(imagetest.Must(filepath.Glob(report.Backup+"/crds/*.yaml"))) != 2 {
		s.Errorf("the backup restored %+v", spec)
	}
	s.unchanged("backup", "-o", report.Backup).Exits(2).Says("exists")
}

func aConcurrentEditIsKeptAndValidated(s *site) {
	const idle = "{apiVersion: outfit.dev/v1alpha1, kind: NodeVersion, metadata: {name: cluster}, spec: {}}"
	s.meanwhile("^POST .*/nodeversions", func() {
		imagetest.Check(s.Put(s.Context(), strings.Replace(idle, "{}", "{image: os, imageVersion: v1.0.0}", 1)))
	})
	s.cluster(s.upgradeTo(newVersion)...).Exits(3).Says("an upgrade is under way")
	if spec := s.nodeVersion().Spec; spec.KubernetesClusterVersion != "" || len(s.components()) > 0 {
		s.Errorf("a refusal left %+v and %v", spec, s.components())
	}

	s.patch(s.nodeVersion(), "spec: {image: null}")
	s.meanwhile("^PATCH .*/nodeversions", func() { s.patch(s.nodeVersion(), "spec: {budget: 7, paused: true}") })
	s.cluster(s.upgradeTo(newVersion)...).Exits(0)
	spec := s.nodeVersion().Spec
	if spec.KubernetesClusterVersion != newVersion || spec.Budget != 7 || !spec.Paused {
		s.Errorf("got %+v", spec)
	}
	s.unchanged(s.upgradeTo(newVersion)...).Exits(0).Says("the target is " + newVersion + " already")

	forged := s.configMap(spec.KubernetesComponentsReference)
	imagetest.Check(errors.Join(s.Delete(s.Context(), s.nodeVersion()), s.Delete(s.Context(), forged)))
	forged.ResourceVersion, forged.Data["components"] = "", "[]"
	imagetest.Check(s.Create(s.Context(), forged))
	s.unchanged(s.upgradeTo(newVersion)...).Exits(1).Says("isn't immutable with the content that it is named for")
}

func measurements(expected string, warnOnly bool) []byte {
	return fmt.Appendf(nil, `{"measurements": {"4": {"expected": %q, "warnOnly": %v}}}`, strings.Repeat(expected, 64), warnOnly)
}

func theProjectsBlockIsAimedForAndPinned(s *site) {
	imagetest.WriteFile(filepath.Join(s.folder, "a.json"), measurements("a", false))
	imagetest.WriteFile(filepath.Join(s.folder, "outfit.yaml"), fmt.Appendf(nil, `{outfit: 1, name: p, cluster: {context: test, kubernetes: %s, releases: %q, budget: 3,
  sans: [api.example.com], attestation: a.json, image: {version: stream/lts/v2.3.0, reference: "os:2", command: "switch --now"}}}`, newVersion, s.web))
	s.unchanged("upgrade", "--locked", "--yes").Exits(4).Says("+ component")
	s.unchanged("upgrade", "--image", "v2.4.0").Exits(2).Says("pass --reference")
	s.cluster("upgrade", "--yes", "--no-wait").Exits(0).Says("+ SAN api.example.com", "+ register 4", "certificates still need reissuing")
	outfit(s.T, s.folder, nil, "lock", "--check", "--offline").Exits(0)
	if spec := s.nodeVersion().Spec; spec.Budget != 3 || spec.ImageVersion != "stream/lts/v2.3.0" || strings.Join(spec.ImageCommand, "|") != `sh|-c|switch --now "$@"|outfit` ||
		strings.Count(s.configMap(spec.KubernetesComponentsReference).Data["components"], "sha256:cccc") != 6 {
		s.Errorf("got %+v", spec)
	}
	s.unchanged("upgrade", "--locked", "--no-wait").Exits(0)
	imagetest.Check(s.Delete(s.Context(), s.configMap("join-config")))
}

// kubeadmsDocumentsKeepAllElse also takes any that KUBEADM_DOCUMENTS, a pattern of files, names.
func kubeadmsDocumentsKeepAllElse(s *site) {
	v1beta4 := s.configMap("kubeadm-config").Data["ClusterConfiguration"]
	documents := []string{v1beta4, "apiServer:\n  extraArgs:\n    profiling: \"false\"\n  timeoutForControlPlane: 4m0s\napiVersion: kubeadm.k8s.io/v1beta3\ndns: {}\nkind: ClusterConfiguration\nkubernetesVersion: v1.33.4\n"}
	for _, file := range imagetest.Must(filepath.Glob(os.Getenv("KUBEADM_DOCUMENTS"))) {
		documents = append(documents, string(imagetest.Must(os.ReadFile(file))))
	}
	for _, before := range documents {
		s.setKubeadm(before)
		s.meanwhile("^PATCH ", func() { s.setKubeadm(before + "featureGates: {}\n") })
		s.cluster("sans", "add", "Z.example.com", "", "10.0.0.1", "z.example.com", "on").Exits(0).Says("certificates still need reissuing")
		s.unchanged("sans", "add", "z.example.com").Exits(0).Says("nothing to change")
		s.unchanged("sans", "add", "not_a name").Exits(2)
		s.unchanged("sans", "list").Exits(0).Says("10.0.0.1\n", "on\nz.example.com\n")
		s.unchanged("kubeadm", "--set-arg", "v=2").Exits(2).Says("+ argument --v=2", "pass --yes")
		s.cluster("kubeadm", "--set-arg", "v=2", "--set-arg", "--anonymous-auth=no", "--set-volume", "audit=/a:/b:ro,file", "--yes").Exits(0)
		s.unchanged("kubeadm").Exits(0).Says("argument --anonymous-auth=no", "volume audit=/a:/b:ro,File")
		file := filepath.Join(s.folder, "kubeadm.yaml")
		imagetest.WriteFile(file, []byte(strings.Replace(s.configMap("kubeadm-config").Data["ClusterConfiguration"], "v1.30.3", oldVersion, 1)))
		clitest.Execute(s.T, "env", "-i", filepath.Join(tools, "kubeadm"), "config", "migrate", "--old-config", file).Exits(0).Says("- name: anonymous-auth\n    value: \"no\"", "pathType: File", "- \"on\"")

		s.cluster("kubeadm", "--remove-arg", "v", "--remove-arg", "anonymous-auth", "--remove-volume", "audit", "--yes").Exits(0)
		after := s.configMap("kubeadm-config").Data
		withoutSANs := func(text string) string {
			return regexp.MustCompile(`(?m)^(apiServer:.*|  certSANs:|  - [^:\n]*)\n`).ReplaceAllString(text, "")
		}
		if got := after["ClusterConfiguration"]; withoutSANs(got) != withoutSANs(before)+"featureGates: {}\n" || after["other"] != "kept" {
			s.Errorf("it was\n%s\nand is\n%s", before, got)
		}
	}
}

func theAttestationKeepsItsBackupAndSalt(s *site) {
	for name, content := range map[string][]byte{"a": measurements("a", false), "same": measurements("A", false), "b": measurements("b", false), "lax": measurements("b", true)} {
		imagetest.WriteFile(filepath.Join(s.folder, name), content)
	}
	s.unchanged("attestation", "get").Exits(1).Says("the ConfigMap kube-system/join-config doesn't exist")
	s.unchanged("attestation", "apply", "lax", "--yes").Exits(2).Says("lax:1:", "no register is enforced")
	s.cluster("attestation", "apply", "b", "--yes").Exits(0)
	s.unchanged("attestation", "restore", "--yes").Exits(1).Says("it has no attestationConfig_backup")
	salt := s.configMap("join-config").BinaryData["measurementSalt"]
	s.cluster("attestation", "apply", "a", "--yes").Exits(0).Says("- register 4 bbbb", "+ register 4 aaaa")
	s.unchanged("attestation", "apply", "same", "--yes").Exits(0).Says("nothing to change")
	s.cluster("attestation", "restore", "--yes").Exits(0)
	s.unchanged("attestation", "get", "--json").Exits(0).Says(`"expected": "bbbb`)
	if stored := s.configMap("join-config"); len(salt) != 32 || !bytes.Equal(salt, stored.BinaryData["measurementSalt"]) || !strings.Contains(stored.Data["attestationConfig_backup"], "aaaa") {
		s.Errorf("got %+v", stored)
	}
}

func whatCannotPassFailsAtOnce(s *site) {
	for status, tries := range map[int]int{http.StatusServiceUnavailable: 3, http.StatusForbidden: 1, http.StatusUnprocessableEntity: 1} {
		s.door.Take()
		s.door.Inject(registrytest.On("^PATCH ", 2, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(status) }))
		r := s.cluster("sans", "add", fmt.Sprint("s", status))
		if got := len(s.door.Take().Matching("^PATCH ")); got != tries || (r.Code == 0) != (tries > 1) {
			s.Errorf("%d was tried %d times:\n%s", status, got, r)
		}
	}
	s.door.Inject(registrytest.On("^PATCH ", 1, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { _, _ = fmt.Fprint(w, "{}") }))
	s.cluster("sans", "add", "swallowed").Exits(1).Says("doesn't read back")

	nobody := s.Door(s.T, "nobody")
	s.cluster("sans", "list", "--kubeconfig", nobody.Kubeconfig).Exits(1).Says(`User "nobody" cannot get resource "configmaps"`)
	if asked := nobody.Take(); len(asked) != 1 {
		s.Errorf("a denial took %v", asked)
	}
	imagetest.WriteFile(filepath.Join(s.folder, "down"), kubetest.Kubeconfig("http://127.0.0.1:1"))
	s.cluster("status", "--kubeconfig", "down").Exits(1).Says("can't be reached", "connection refused")
	s.cluster("status", "--context", "other").Exits(2).Says("other")
	imagetest.Check(s.Delete(s.Context(), s.configMap("kubeadm-config")))
	s.unchanged("sans", "add", "a").Exits(1).Says("kube-system/kubeadm-config doesn't exist")
	s.unchanged(s.upgradeTo(newVersion)...).Exits(1).Says("clusters that kubeadm made")
}
