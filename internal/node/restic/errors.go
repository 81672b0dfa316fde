package restic

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/outfit/outfit/internal/base/tail"
)

// The failures that callers act on.
var (
	ErrNoRepository = errors.New("there is no repository")
	ErrLocked       = errors.New("another restic has locked the repository")
	ErrIncomplete   = errors.New("some files couldn't be read")
	ErrFull         = errors.New("there is no room left")
)

// restic's exit statuses, since its version 0.17.1.
const (
	incomplete    = 3
	noRepository  = 10
	locked        = 11
	wrongPassword = 12
)

func (c Client) failure(command string, status int, said string) error {
	says := func(phrases ...string) bool {
		for _, phrase := range phrases {
			if strings.Contains(strings.ToLower(said), phrase) {
				return true
			}
		}
		return false
	}
	switch {
	case status == incomplete && command == "backup":
		return ErrIncomplete
	case status == noRepository, says("bucket does not exist"):
		return fmt.Errorf("%w at %s", ErrNoRepository, c.Location)
	case status == locked:
		return fmt.Errorf("%w at %s", ErrLocked, c.Location)
	case status == wrongPassword:
		return fmt.Errorf("the repository at %s has another password: some other project or node has made it, or its key is damaged", c.Location)
	case says("no space left", "insufficient storage", "quota exceeded") && command != "restore":
		return fmt.Errorf("%w for the repository at %s", ErrFull, c.Location)
	case says("ciphertext verification failed", "not found in", "invalid data returned", "damaged", "does not exist", "no such file", "too short"):
		return fmt.Errorf("the repository at %s is damaged; `restic check --read-data` says how much of it", c.Location)
	default:
		return fmt.Errorf("restic %s failed on the repository at %s", command, c.Location)
	}
}

var errRetries = errors.New("restic keeps retrying")

// complaints is restic's standard error.
type complaints struct {
	tail.Buffer
	// onRetries, if set, is called once a few tries have failed.
	onRetries func()
}

func (c *complaints) Write(p []byte) (int, error) {
	const mostRetries = 4
	n, err := c.Buffer.Write(p)
	if c.onRetries != nil && strings.Count(c.String(), "retrying after") >= mostRetries {
		c.onRetries()
	}
	return n, err
}

var retryPrefix = regexp.MustCompile(`returned error, retrying after \S+ `)

// explain adds them to an error, each once, with those that are JSON as their messages. It leaves out what restic says of being stopped.
func (c *complaints) explain(err error) error {
	var plain tail.Buffer
	for line := range strings.Lines(c.String()) {
		var decoded struct {
			Message string `json:"message"`
			Error   struct {
				Message string `json:"message"`
			} `json:"error"`
		}
		_ = json.Unmarshal([]byte(line), &decoded) // any other line stays as it is
		said := strings.TrimSpace(retryPrefix.ReplaceAllString(cmp.Or(decoded.Message, decoded.Error.Message, line), ""))
		if !strings.Contains(said, "cleaning up") && !strings.Contains(said, "context canceled") && !strings.Contains(plain.String(), said) {
			_, _ = fmt.Fprintln(&plain, said) // which can't fail
		}
	}
	return plain.Explain(err)
}
