package modules

import (
	"fmt"
	"io"
	"net/http"
	"net/http/cgi" //nolint:gosec // the flaw was in Go before 1.6.3
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/module/pack"
	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

func git(t *testing.T, folder string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "git", append([]string{"-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
	cmd.Dir, cmd.Env = folder, []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	return strings.TrimSpace(clitest.Run(t, cmd).Exits(0).Stdout)
}

// push commits a folder by itself, sets some refs to that, and returns the commit.
func (r *repository) push(name, folder string, refs ...string) string {
	t, to := r.world.t, r.served+"/"+name+".git"
	if filepath.IsAbs(to) {
		git(t, folder, "init", "-q", "--bare", to)
	}
	git(t, folder, "init", "-q")
	git(t, folder, "add", ".")
	git(t, folder, "commit", "-q", "-m", "A module")
	for _, ref := range refs {
		git(t, folder, "push", "-q", "--force", to, "HEAD:refs/"+ref)
	}
	return git(t, folder, "rev-parse", "HEAD")
}

func (r *repository) tagsVersions() {
	r.send = func(name, version, folder string) { r.push(name, folder, "heads/main", "tags/v"+version) }
	r.force = r.send
}

var plainGit = kind{"git", func(r *repository) {
	program, err := exec.LookPath("git")
	if err != nil && os.Getenv("CI") == "" {
		r.world.t.Skip("git isn't installed")
	}
	root := r.world.t.TempDir()
	r.Proxy = registrytest.NewProxy(r.world.t, &cgi.Handler{
		Path: imagetest.Must(program, err), Args: []string{"http-backend"}, Stderr: io.Discard, Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1"},
	})
	r.served, r.source = filepath.Join(root, "team"), fmt.Sprintf(`{type: gitea, gitea: {url: "http://%s", organization: team}}`, r.Host)
	r.tagsVersions()
}}

// with adds keys to the source's block.
func (r *repository) with(keys string) { r.source = strings.Replace(r.source, "}}", ", "+keys+"}}", 1) }

func TestAModuleThatAGitServerStopsShowingIsNotTakenFromALowerRepository(t *testing.T) {
	w := newWorld(t, gitKind)
	w.core.publish("app 1.0.0")
	w.add("public", plainGit, "priority: 1").publish("app 9.0.0")
	w.on = "app"
	w.locks("app 1.0.0")
	w.core.source = strings.Replace(w.core.source, "organization: ", "organization: mis", 1)
	w.refuses(1, "lock", "--update").Says("app is locked from repository core, which no longer shows it")
	imagetest.Check(os.Remove(w.path("outfit.lock")))
	w.locks("app 9.0.0")
}

func TestABranchIsLockedToItsCommit(t *testing.T) {
	w := newWorld(t, gitKind)
	commit := func(note string, refs ...string) string {
		_, _, folder := w.core.module("app 0.1.0-dev", note)
		return w.core.push("app", folder, refs...)
	}
	w.core.publish("app 1.0.0")
	first := commit("first", "heads/next", "heads/kept")
	w.on = "app"
	w.locks("app 1.0.0")
	w.core.with("branch: next")
	w.installs("app", "first")
	if pin := w.lock().Modules["app"]; pin.Commit != first || pin.Ref != "next" {
		t.Errorf("the pin is %+v", pin)
	}
	second := commit("second", "heads/next", "tags/v3")
	w.silently(func() { w.installs("app", "first") })
	w.dropCache()
	w.installs("app", "first", "--locked")
	w.refuses(0, "outdated").Says(second[:12])
	w.locks("app 0.1.0-dev", "--update")
	w.installs("app", "second")

	for version, want := range map[string]string{first: "first", first[:10]: "first", "v3": "second", "v1.0.0": "core 1.0.0"} {
		w.core.keys = fmt.Sprintf("version: %q", version)
		w.installs("app", want)
	}
	w.core.keys = "version: v4"
	w.refuses(2, "lock").Says(`app.git has no tag or commit "v4"`)
	w.core.keys, w.core.source = "", strings.Replace(w.core.source, "next", "nxt", 1)
	w.refuses(2, "lock").Says(`has no branch "nxt"`)
}

func TestGitGivesTheBytesThatWereCommittedOrRefuses(t *testing.T) {
	w := newWorld(t, gitKind)
	w.write("home/.gitconfig", "[core]\nautocrlf = true\n")
	w.env = []string{"GIT_DIR=" + w.path("hooked.git")}
	_, _, folder := w.core.module("app 1.0.0", "$Format:%H$\n")
	imagetest.WriteFile(filepath.Join(folder, ".gitattributes"), []byte("files/note export-subst\nrun export-ignore\n"))
	imagetest.Check(os.WriteFile(filepath.Join(folder, "run"), nil, 0o700)) //nolint:gosec // its mode is what is tested
	imagetest.Check(os.Symlink("files/note", filepath.Join(folder, "a link")))
	w.core.push("app", folder, "heads/main", "tags/1.0.0", "tags/nightly", "tags/2.0")
	w.on = "app"
	w.installs("app", "$Format:%H$\n")
	if got, want := w.lock().Modules["app"].Digest, imagetest.Must(pack.Digest(folder)); got != want {
		t.Errorf("the digest is %s, want %s", got, want)
	}
	for want, spoil := range map[string]func(folder string){
		"Git LFS": func(folder string) {
			imagetest.WriteFile(filepath.Join(folder, "large"), []byte("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"))
		},
		"is a submodule": func(folder string) {
			imagetest.WriteFile(filepath.Join(folder, "inner/file"), nil)
			w.core.push("inner", filepath.Join(folder, "inner"))
		},
		"reaches outside its module": func(folder string) { imagetest.Check(os.Symlink("../../outfit.yaml", filepath.Join(folder, "out"))) },
	} {
		_, _, folder := w.core.module("app 2.0.0", "")
		spoil(folder)
		w.core.force("app", "2.0.0", folder)
		w.refuses(2, "lock", "--update").Says("module app 2.0.0 from core", want)
	}
}

func TestAGitTokenGoesOnlyToItsServer(t *testing.T) {
	w := newWorld(t, plainGit)
	w.core.publish("app 1.0.0")
	w.on = "app"
	w.core.Inject(registrytest.Both(registrytest.On("info/refs", 1, registrytest.Refuse(http.StatusServiceUnavailable, "BUSY")), needsPassword("SECRET-1")))
	w.refuses(1, "lock").Says("trying again", "refuses access", "auth_token_path")
	w.core.with("auth_token_path: token")
	w.refuses(2, "lock").Says("auth_token_path can't be read")
	w.write("token", "SECRET-0\n")
	w.refuses(1, "lock").Says("refuses access").Lacks("SECRET")
	w.write("token", "SECRET-1\n")
	w.installs("app", "core 1.0.0")

	elsewhere := w.add("elsewhere", plainGit, "enabled: false")
	w.core.Inject(redirectTo(elsewhere.Host))
	w.refuses(1, "lock", "--update").Says("307")
	if asked := elsewhere.Take(); len(asked) > 0 {
		t.Errorf("the redirect was followed:\n%s", asked)
	}
}
