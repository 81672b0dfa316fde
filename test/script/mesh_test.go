package script

import (
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"filippo.io/age"
	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/crypto/ssh"

	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/secret/ca"
	"github.com/outfit/outfit/internal/secret/seal"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// ids ID... checks that standard output is a declaration of just those resources.
func ids(ts *testscript.TestScript, neg bool, args []string) {
	usage(ts, neg, len(args) > 0, "ids ID...")
	var declaration struct{ Resources []struct{ ID string } }
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &declaration))
	var found []string
	for _, resource := range declaration.Resources {
		found = append(found, resource.ID)
	}
	if !slices.Equal(found, args) {
		ts.Fatalf("the resources are %s", found)
	}
}

// hidden FILE FOLDER... checks that the secret in a file is neither in the last command's output nor in those folders.
func hidden(ts *testscript.TestScript, neg bool, args []string) {
	usage(ts, neg, len(args) > 0, "hidden FILE FOLDER...")
	places := map[string]string{"the output": ts.ReadFile("stdout") + ts.ReadFile("stderr")}
	for _, folder := range args[1:] {
		ts.Check(fs.WalkDir(os.DirFS(ts.MkAbs(".")), folder, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				places[path] = ts.ReadFile(path)
			}
			return err
		}))
	}
	for line := range strings.Lines(ts.ReadFile(args[0])) {
		for place, content := range places {
			if !strings.HasPrefix(line, "-----") && strings.Contains(content, strings.TrimSpace(line)) {
				ts.Fatalf("the secret is in %s", place)
			}
		}
	}
}

// sshkey FILE writes a key pair, and sets $SSH_KEY to the public one.
func sshKey(ts *testscript.TestScript, neg bool, args []string) {
	usage(ts, neg, len(args) == 1, "sshkey FILE")
	public, private, err := ed25519.GenerateKey(nil)
	ts.Check(err)
	line := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(imagetest.Must(ssh.NewPublicKey(public))))) + " a comment"
	write(ts, args[0], string(pem.EncodeToMemory(imagetest.Must(ssh.MarshalPrivateKey(private, "")))))
	write(ts, args[0]+".pub", line)
	ts.Setenv("SSH_KEY", line)
}

// certificate FOLDER NAME checks that tls.crt there is new, goes with tls.key, and is for that name by ca.crt.
func certificate(ts *testscript.TestScript, neg bool, args []string) {
	usage(ts, neg, len(args) == 2, "certificate FOLDER NAME")
	pair, err := tls.LoadX509KeyPair(ts.MkAbs(args[0]+"/tls.crt"), ts.MkAbs(args[0]+"/tls.key"))
	ts.Check(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(ts.ReadFile(args[0] + "/ca.crt")))
	_, err = pair.Leaf.Verify(x509.VerifyOptions{DNSName: args[1], Roots: roots, CurrentTime: time.Now().Add(ca.Lifetime - time.Hour)})
	ts.Check(err)
}

// age-certificate NODE DAYS gives the state a certificate that was issued so long ago.
func ageCertificate(ts *testscript.TestScript, neg bool, args []string) {
	usage(ts, neg, len(args) == 2, "age-certificate NODE DAYS")
	p := imagetest.Must(project.WithState(ts.MkAbs(".")))
	identities := imagetest.Must(age.ParseIdentities(strings.NewReader(ts.ReadFile("home/.config/outfit/admin.key"))))
	issuer := imagetest.Must(ca.Open(p.State.Authority.Certificate, imagetest.Must(seal.Open(p.State.Authority.Key.Sealed, identities...))))
	next := p.State.Clone()
	next.Edit(spec.Name(args[0]), func(node *state.Node) {
		node.Certificate = imagetest.Must(issuer.Issue(spec.Name(args[0]), node.Keys.TLS, time.Now().AddDate(0, 0, -imagetest.Must(strconv.Atoi(args[1])))))
	})
	ts.Check(p.WriteState(next))
}
