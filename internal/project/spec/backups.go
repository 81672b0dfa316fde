package spec

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
)

const (
	defaultBackupSchedule = "0 2 * * *"
	defaultResticImage    = "docker.io/restic/restic:0.18.1"
	// defaultKeepLast keeps a backup of damaged data from replacing the same day's good one.
	defaultKeepLast = 3
)

// Backups is the project's `backups`.
type Backups struct {
	Source   *yamldoc.Node `doc:"source"`
	To       BackupTarget  `json:"to" doc:"required"`
	HostKey  HostKey       `json:"host_key"`
	Region   Region        `json:"region"`
	Schedule Schedule      `json:"schedule"`
	TimeZone TimeZone      `json:"timezone"`
	Keep     Keep          `json:"keep"`
	Verify   Schedule      `json:"verify"`
	Image    Image         `json:"image"`
	// OwnCredentials is a node's.
	OwnCredentials bool
}

// Keep is how many backups stay.
type Keep resource.Retention

// NodeBackups is a node's `backups`.
type NodeBackups struct {
	Source         *yamldoc.Node `doc:"source"`
	To             BackupTarget  `json:"to"`
	HostKey        HostKey       `json:"host_key"`
	Region         Region        `json:"region"`
	OwnCredentials bool          `json:"own_credentials"`
}

// Validate also fills in the defaults.
func (b *Backups) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	b.To.checkKeys(n, faults)
	b.Schedule = cmp.Or(b.Schedule, defaultBackupSchedule)
	switch {
	case !n.Has("keep"):
		b.Keep = Keep{Daily: 7, Weekly: 4, Monthly: 6}
	case b.Keep == Keep{}:
		faults.Addf(n.Where("keep"), "this would keep no backup; give a count, such as daily: 7")
	}
	b.Keep.Last = cmp.Or(b.Keep.Last, defaultKeepLast)
	if !n.Has("image") {
		b.Image.Decode(&yamldoc.Decoder{Faults: faults}, &yamldoc.Node{Kind: yamldoc.Text, At: n.At, Text: defaultResticImage})
	} else if len(b.Image.Matrix) > 0 {
		faults.Addf(n.Where("image"), "restic's image can't be a matrix")
	}
}

// Validate checks the keys that go with the node's own target.
func (b *NodeBackups) Validate(n *yamldoc.Node, faults *yamldoc.Faults) { b.To.checkKeys(n, faults) }

// For returns the backups of a node, or nil if it has none.
func (b *Backups) For(node Node) *Backups {
	own := node.Backups
	if b == nil || node.Root != "" {
		return nil
	} else if own == nil {
		return b
	}
	merged := *b
	merged.OwnCredentials = own.OwnCredentials
	if own.To.Kind != "" {
		merged.Source = own.Source
		merged.To = own.To
		merged.HostKey = own.HostKey
		merged.Region = own.Region
	}
	return &merged
}

func (p *Project) checkBackups(faults *yamldoc.Faults) {
	for _, node := range p.Nodes {
		backups := p.Backups.For(node)
		switch {
		case node.Backups != nil && node.Root != "":
			faults.Addf(node.Source.Where("backups"), "a node with a root has no backups, since it runs no jobs")
		case node.Backups != nil && backups == nil:
			faults.Addf(node.Source.Where("backups"), "this would do nothing: the project has no backups")
		case backups != nil && backups.OwnCredentials && !backups.To.NeedsCredentials():
			faults.Addf(node.Backups.Source.Where("own_credentials"), "this would do nothing: only SFTP and S3 take credentials")
		case backups != nil && backups.To.Kind == resource.OnNode:
			if host, exists := p.Nodes[backups.To.Node]; !exists || host.Root != "" {
				faults.Addf(backups.Source.Where("to"), "the project has no node %s that can keep backups", backups.To.Node)
			}
		}
	}
}

// BackupTarget is where the nodes' repositories lie, each under its node's name.
type BackupTarget struct {
	Kind resource.RepositoryKind
	// Text is as it was written, less a final slash.
	Text string
	// Node is set for node:NAME, and Address for SFTP and S3.
	Node    Name
	Address string
}

var (
	// No user or host starts with a dash, which ssh would take for an option.
	shortSFTP = regexp.MustCompile(`^sftp:\w[\w.-]*@(\w[\w.-]*):(\S+)$`)
	longSFTP  = regexp.MustCompile(`^sftp://\w[\w.-]*@(\w[\w.-]*|\[[0-9a-fA-F:]+\])(?::(\d{1,5}))?/[^\s?#%]+$`)
)

// UnmarshalText validates the target.
func (t *BackupTarget) UnmarshalText(text []byte) error {
	written := string(text)
	*t = BackupTarget{Text: strings.TrimRight(written, "/")}
	scheme, rest, _ := strings.Cut(t.Text, ":")
	switch {
	case strings.HasPrefix(written, "/"):
		return t.readFolder(written)
	case scheme == "node":
		t.Kind = resource.OnNode
		return t.Node.UnmarshalText([]byte(rest))
	case scheme == "sftp":
		return t.readSFTP()
	case scheme == "s3":
		return t.readS3(rest)
	default:
		return fmt.Errorf("backups go to /FOLDER, node:NAME, sftp:USER@HOST:/FOLDER or s3:https://HOST/BUCKET, and this begins with %q", scheme)
	}
}

func (t *BackupTarget) readFolder(written string) error {
	var folder resource.Path
	if err := folder.UnmarshalText([]byte(written)); err != nil {
		return err
	}
	if strings.Contains(written, ":") {
		return fmt.Errorf("the folder %q has a colon, so it can't be mounted", written)
	}
	*t = BackupTarget{Kind: resource.InFolder, Text: string(folder)}
	return nil
}

// readSFTP doesn't repeat what it refuses, which may hold a password.
func (t *BackupTarget) readSFTP() error {
	t.Kind = resource.OnSFTP
	if parts := shortSFTP.FindStringSubmatch(t.Text); parts != nil {
		t.Address = net.JoinHostPort(parts[1], "22")
	} else if parts := longSFTP.FindStringSubmatch(t.Text); parts != nil {
		t.Address = net.JoinHostPort(strings.Trim(parts[1], "[]"), cmp.Or(parts[2], "22"))
	} else {
		return fmt.Errorf("an SFTP target is sftp:USER@HOST:/FOLDER or sftp://USER@HOST:PORT//FOLDER, and logs in with the secret %s/backup-ssh-key", resource.OwnModule)
	}
	return nil
}

func (t *BackupTarget) readS3(rest string) error {
	t.Kind = resource.OnS3
	if !strings.Contains(rest, "://") {
		rest = "https://" + rest
	}
	parsed, err := url.Parse(rest)
	ports := map[string]string{"http": "80", "https": "443"}
	if err != nil || ports[parsed.Scheme] == "" || parsed.Hostname() == "" || len(parsed.Path) < 2 || parsed.User != nil || strings.ContainsAny(rest, "?# ") {
		return fmt.Errorf("an S3 target is s3:https://HOST/BUCKET, and logs in with the secrets %[1]s/backup-key-id and %[1]s/backup-secret-key", resource.OwnModule)
	}
	t.Address = net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), ports[parsed.Scheme]))
	return nil
}

// NeedsCredentials reports whether the user supplies a login.
func (t BackupTarget) NeedsCredentials() bool {
	return t.Kind == resource.OnSFTP || t.Kind == resource.OnS3
}

// checkKeys is for the keys beside the target, in a map.
func (t BackupTarget) checkKeys(n *yamldoc.Node, faults *yamldoc.Faults) {
	if t.Kind == "" && n.Has("to") { // it has been refused
		return
	}
	if n.Has("region") && t.Kind != resource.OnS3 {
		faults.Addf(n.Where("region"), "this would do nothing: region goes with a `to` that is S3")
	}
	switch {
	case n.Has("host_key") && t.Kind != resource.OnSFTP:
		faults.Addf(n.Where("host_key"), "this would do nothing: host_key goes with a `to` that is SFTP")
	case !n.Has("host_key") && t.Kind == resource.OnSFTP:
		host, port, _ := net.SplitHostPort(t.Address) // an invalid target has none
		faults.Addf(n.Where("to"), "SFTP needs the server's host_key, which `ssh-keyscan -t ed25519 -p %s %s` prints", port, host)
	}
}

// HostKey is an SSH server's public key, as TYPE BASE64.
type HostKey string

// UnmarshalText takes a line of known_hosts too.
func (k *HostKey) UnmarshalText(text []byte) error {
	key, _, _, _, err := ssh.ParseAuthorizedKey(text)
	if err != nil {
		return fmt.Errorf("%.20q is not a public key such as `ssh-ed25519 AAAA...`", text)
	}
	*k = HostKey(strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))))
	return nil
}

// Region is an S3 bucket's.
type Region string

var regionPattern = regexp.MustCompile(`^[\w-]{1,64}$`)

// UnmarshalText validates the name.
func (r *Region) UnmarshalText(text []byte) error {
	if !regionPattern.Match(text) {
		return fmt.Errorf("%q is not a region such as eu-central-1", text)
	}
	*r = Region(text)
	return nil
}
