package agent

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/repohost"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/restic"
	"github.com/outfit/outfit/internal/secret/seal"
)

const (
	// resticFolder has the locks, restic's cache, and what the node remembers of its repositories.
	resticFolder = "restic"
	// loginsFolder is on a tmpfs. It has a folder for each open repository, with the secrets that restic reads.
	loginsFolder  = "/run/outfit-restic"
	resticProgram = "/usr/bin/restic"
	// These are paths in restic's container.
	loginMount      = "/login"
	cacheMount      = "/cache"
	repositoryMount = "/repository"

	dialTimeout = 20 * time.Second
)

func (n *node) resticPath(parts ...string) string {
	return filepath.Join(n.Folder, resticFolder, filepath.Join(parts...))
}

// repository is an open one. restic runs in a throwaway container for each call.
type repository struct {
	restic.Client
	place resource.Repository
	node  *node
	spec  engine.Spec
	// login is the folder with its secrets.
	login   string
	closers []io.Closer
}

// openRepository takes restic from a job, and with no origin the repository too.
func (n *node) openRepository(ctx context.Context, job *resource.Job, from *protocol.Origin) (*repository, error) {
	from = cmp.Or(from, &protocol.Origin{Repository: job.Backup.Repository, Secrets: job.Secrets})
	image, err := n.loadedImage(ctx, job.Image)
	if err != nil {
		return nil, err
	}
	r := &repository{place: from.Repository, node: n, login: filepath.Join(loginsFolder, rand.Text())}
	r.Client = restic.Client{Run: r.run, Location: r.place.Location, Hostname: r.place.Owner + ".outfit"}
	r.spec = engine.Spec{
		Container: resource.Container{Entrypoint: []string{resticProgram}, ContainerOptions: resource.ContainerOptions{
			User:    "0:0",
			Network: resource.HostNetwork,
			Logging: resource.Logging{Driver: "none"},
			Env: map[resource.EnvName]string{
				"RESTIC_REPOSITORY":    r.place.Location,
				"RESTIC_PASSWORD_FILE": loginMount + "/password",
				"RESTIC_CACHE_DIR":     cacheMount,
				"TMPDIR":               cacheMount,
			},
			Volumes: []resource.Volume{{Source: r.login, Target: loginMount, Options: "ro"}, {Source: n.resticPath("cache"), Target: cacheMount}},
		}},
		ImageTag:     image.Tag,
		SharedLabels: map[string]string{machine.ModuleLabel: resource.OwnModule},
		OwnLabels:    map[string]string{machine.ImageLabel: job.Image.String(), machine.ThrowawayLabel: resticID},
		Attached:     true,
		Hostname:     r.Hostname,
		Unconfined:   true,
	}
	err = r.logIn(from.Secrets)
	if err == nil {
		err = r.connect(ctx)
	}
	if err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

// resticID stands where a resource's id would, in the names of restic's containers.
const resticID = resource.OwnModule + ".restic"

func (r *repository) close() {
	_ = os.RemoveAll(r.login) // the next to open one sweeps what stays
	for _, closer := range r.closers {
		_ = closer.Close() // a lock or a listener
	}
}

// logIn writes the secrets to files, since an engine would store variables on the disk.
func (r *repository) logIn(secrets []resource.Secret) error {
	values := map[resource.EnvName]string{}
	for _, secret := range secrets {
		value, err := r.node.secrets.open(secret)
		if err != nil {
			return fmt.Errorf("the secret %s: %w", secret.Name, err)
		}
		values[secret.Env] = strings.TrimSpace(value)
	}
	if strings.ContainsAny(values[resource.S3KeyID]+values[resource.S3SecretKey], "\r\n") {
		return errors.New("a secret for S3 has several lines; set it to the key alone")
	}
	sweepLogins()
	if err := errors.Join(os.MkdirAll(r.login, 0o700), os.MkdirAll(r.node.resticPath("cache"), 0o700)); err != nil {
		return err
	}
	claim, err := atomicfile.Lock(filepath.Join(r.login, "claim"))
	if err != nil {
		return err
	}
	r.closers = append(r.closers, claim)
	for name, content := range map[string]string{
		"password":    values[resource.RepositoryPassword],
		"s3":          fmt.Sprintf("[default]\naws_access_key_id = %s\naws_secret_access_key = %s", values[resource.S3KeyID], values[resource.S3SecretKey]),
		"ssh-key":     strings.ReplaceAll(values[resource.SFTPKey], "\r\n", "\n"),
		"known_hosts": "* " + r.place.ServerKey,
	} {
		if err := os.WriteFile(filepath.Join(r.login, name), []byte(content+"\n"), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// sweepLogins removes those that killed agents have left.
func sweepLogins() {
	logins, _ := os.ReadDir(loginsFolder) // there may never have been any
	for _, login := range logins {
		folder := filepath.Join(loginsFolder, login.Name())
		if _, err := os.Stat(filepath.Join(folder, "password")); err != nil { // its agent may be about to claim it
			continue
		}
		if claim, err := atomicfile.TryLock(filepath.Join(folder, "claim")); err == nil {
			_ = os.RemoveAll(folder) // the next sweep tries again
			_ = claim.Close()
		}
	}
}

// connect fails at once for a server that is down, for which restic would wait a quarter of an hour.
func (r *repository) connect(ctx context.Context) error {
	var err error
	switch r.place.Kind {
	case resource.InFolder:
		r.spec.Network = resource.NoNetwork
		r.spec.Env["RESTIC_REPOSITORY"] = repositoryMount
		r.spec.Volumes = append(r.spec.Volumes, resource.Volume{Source: r.place.Location, Target: repositoryMount})
	case resource.OnNode:
		err = r.openTunnel(ctx)
	case resource.OnS3:
		r.spec.Env["AWS_SHARED_CREDENTIALS_FILE"] = loginMount + "/s3"
		r.spec.Env["AWS_DEFAULT_REGION"] = r.place.Region
		err = dialOnce(ctx, r.place.Address)
	case resource.OnSFTP:
		const options = "-i " + loginMount + "/ssh-key -o UserKnownHostsFile=" + loginMount + "/known_hosts " +
			"-o StrictHostKeyChecking=yes -o BatchMode=yes -o ServerAliveInterval=30"
		r.spec.Command = []string{"--option", "sftp.args=" + options}
		err = dialOnce(ctx, r.place.Address)
	}
	if err != nil {
		return fmt.Errorf("the repository at %s can't be reached: %w", r.Location, err)
	}
	return nil
}

func dialOnce(ctx context.Context, address string) error {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	return conn.Close()
}

func (r *repository) openTunnel(ctx context.Context) error {
	key, err := r.node.tlsKey()
	if err != nil {
		return err
	}
	client := repohost.Client{Address: r.place.Address, ServerKey: r.place.ServerKey, Key: key}
	if err := client.Check(ctx); err != nil {
		return fault.WithHint(err, "a node serves its repositories only while another's backups.to names it, and needs that port open")
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", filepath.Join(r.login, "socket"))
	if err != nil {
		return err
	}
	r.closers = append(r.closers, listener)
	r.spec.Network = resource.NoNetwork
	r.spec.Env["RESTIC_REPOSITORY"] = fmt.Sprintf("rest:http+unix://%s/socket:/%s/", loginMount, r.place.Owner)
	go client.Forward(context.WithoutCancel(ctx), listener) // an interrupted restic still removes its lock
	return nil
}

func (n *node) tlsKey() (*ecdsa.PrivateKey, error) {
	if n.secrets.keys == nil {
		return nil, errors.New("the node has no keys")
	}
	text, err := n.secrets.keys.Open(resource.Secret{Key: resource.TLSKey, Public: n.secrets.keys.Public.Fingerprint(resource.TLSKey)})
	if err != nil {
		return nil, err
	}
	return seal.ParseSigningKey(text)
}

func (r *repository) run(ctx context.Context, call restic.Call, stderr io.Writer) (int, error) {
	if _, err := os.Stat(r.place.Location); r.place.Kind == resource.InFolder && errors.Is(err, os.ErrNotExist) {
		return 0, fmt.Errorf("%w at %s", restic.ErrNoRepository, r.Location) // an engine would make the folder
	}
	e, err := r.node.Engine(ctx)
	if err != nil {
		return 0, err
	}
	spec := r.spec
	spec.Command = slices.Concat(spec.Command, call.Args)
	spec.Volumes = slices.Concat(spec.Volumes, call.Mounts)
	streams := engine.Streams{
		Stdin:   cmp.Or[io.Reader](call.Stdin, strings.NewReader("")),
		Stdout:  cmp.Or(call.Stdout, stderr),
		Stderr:  stderr,
		Started: func() {},
	}
	return r.node.runThrowaway(ctx, e, resticID, spec, streams)
}

// serveRepositories is the program of the unit that keeps other nodes' backups.
func serveRepositories(ctx context.Context) error {
	n := newUnitNode()
	defer n.close()
	if err := errors.Join(n.readKeys(), os.MkdirAll(string(resource.BackupServerFolder), 0o700)); err != nil {
		return err
	}
	key, err := n.tlsKey()
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprint(":", resource.BackupServerPort))
	if err != nil {
		return err
	}
	server := &repohost.Server{
		Folder: string(resource.BackupServerFolder),
		Key:    key,
		Clients: func() (string, error) {
			clients, err := os.ReadFile(string(resource.BackupClientsFile))
			return string(clients), err
		},
		HasRoom: func() bool { return host.HasRoom(string(resource.BackupServerFolder)) },
	}
	return server.Serve(ctx, listener)
}
