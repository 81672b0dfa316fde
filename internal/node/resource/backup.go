package resource

import "strings"

// ResticImage is the gate's name for the image that makes backups.
const ResticImage = OwnModule + "/restic"

const (
	backupPrefix = OwnModule + ".backup-"
	verifyPrefix = OwnModule + ".verify-"
)

// BackupJobID returns the id of the job that backs a module up.
func BackupJobID(module string) string { return backupPrefix + module }

// VerifyJobID returns the id of the job that verifies a module's newest backup.
func VerifyJobID(module string) string { return verifyPrefix + module }

// BackedUpBy is the reverse of BackupJobID.
func BackedUpBy(jobID string) (module string, isBackup bool) {
	return strings.CutPrefix(jobID, backupPrefix)
}

// VerifiedBy is the reverse of VerifyJobID.
func VerifiedBy(jobID string) (module string, verifies bool) {
	return strings.CutPrefix(jobID, verifyPrefix)
}

// Backup is the work of a job that has no command. The job's image has restic, and its secrets open the repository.
type Backup struct {
	Module string `json:"module"`
	// Verifies means that the job tries the newest backup, and makes none.
	Verifies   bool       `json:"verifies,omitempty"`
	Repository Repository `json:"repository"`
	Keep       Retention  `json:"keep"`
	Rules      DataRules  `json:"rules"`
}

// Backup returns nil unless r is one of a module's backup jobs.
func (r Resource) Backup() *Backup {
	if job, isJob := r.Body.(*Job); isJob {
		return job.Backup
	}
	return nil
}

// The Env of each of a backup job's secrets says what it is for.
const (
	RepositoryPassword EnvName = "RESTIC_PASSWORD"
	S3KeyID            EnvName = "AWS_ACCESS_KEY_ID"
	S3SecretKey        EnvName = "AWS_SECRET_ACCESS_KEY" //nolint:gosec // only a name
	SFTPKey            EnvName = "SSH_KEY"
)

// Repository is where one node's backups lie.
type Repository struct {
	Kind RepositoryKind `json:"kind"`
	// Owner is the node that writes there.
	Owner string `json:"owner"`
	// Location is as restic takes it, or node:HOST/OWNER.
	Location string `json:"location"`
	// Address is the server's HOST:PORT.
	Address string `json:"address,omitempty"`
	// ServerKey is an SFTP server's public key as known_hosts has it, or a node's TLS key in base64.
	ServerKey string `json:"server_key,omitempty"`
	Region    string `json:"region,omitempty"`
}

// RepositoryKind is how a repository is reached.
type RepositoryKind string

// The kinds.
const (
	InFolder RepositoryKind = "folder"
	OnNode   RepositoryKind = "node"
	OnSFTP   RepositoryKind = "sftp"
	OnS3     RepositoryKind = "s3"
)

// A node that keeps others' backups runs a server for that.
const (
	BackupServerID       = OwnModule + ".repositories"
	BackupServerArgument = "repositories"
	BackupServerPort     = 7390
	// BackupServerFolder has a repository for each node, under its name.
	BackupServerFolder Path = "/var/lib/outfit-backups"
	// BackupClientsFile has a line for each node that may connect: its name, and its TLS key in base64.
	BackupClientsFile Path = "/etc/outfit/repositories.clients"
)

// Retention is how many backups stay: the newest, and the newest of each of so many hours, days and so on that have one.
type Retention struct {
	Last    int `json:"last,omitempty"`
	Hourly  int `json:"hourly,omitempty"`
	Daily   int `json:"daily,omitempty"`
	Weekly  int `json:"weekly,omitempty"`
	Monthly int `json:"monthly,omitempty"`
	Yearly  int `json:"yearly,omitempty"`
}

// DataRules say how a module's data is saved and brought back. Volumes go by their names, and folders by their paths.
type DataRules struct {
	Dump *DataCommand `json:"dump,omitempty"`
	// Dumped is what the dump stands for. If it is empty, that is the volumes which the container's image declares.
	Dumped  []string     `json:"dumped,omitempty"`
	Restore *DataCommand `json:"restore,omitempty"`
	Verify  *DataCommand `json:"verify,omitempty"`
	// Compatible fails if a new image can't start on the present data.
	Compatible *DataCommand `json:"compatible,omitempty"`
	Include    []string     `json:"include,omitempty"`
	Exclude    []string     `json:"exclude,omitempty"`
	MaxPause   Duration     `json:"max_pause"`
}

// DataCommand runs in one of a module's containers, or in a copy of that.
type DataCommand struct {
	Container string   `json:"container"`
	Command   []string `json:"command"`
	User      string   `json:"user,omitempty"`
	// Offline means that it runs in place of the container's own command, not beside it.
	Offline bool `json:"offline,omitempty"`
}
