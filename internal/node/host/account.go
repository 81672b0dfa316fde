package host

import (
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"strconv"
	"strings"
	"syscall"

	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

func ownerOf(info fs.FileInfo) machine.Owner {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return machine.Owner{UID: int(stat.Uid), GID: int(stat.Gid)}
	}
	return machine.Unchanged
}

// CanChangeOwners reports whether the agent runs as root.
func CanChangeOwners() bool { return os.Geteuid() == 0 }

// LookupOwner resolves names on this machine. What isn't stated comes from fallback.
// An agent that isn't root can own files only itself, so it gets Unchanged.
func LookupOwner(stated resource.Ownership, fallback machine.Owner) (machine.Owner, error) {
	if !CanChangeOwners() {
		return machine.Unchanged, nil
	}
	owner := fallback
	var err error
	if stated.Owner != "" {
		owner.UID, err = lookupUser(string(stated.Owner))
		if err != nil {
			return owner, err
		}
	}
	if stated.Group != "" {
		owner.GID, err = lookupGroup(string(stated.Group))
	}
	return owner, err
}

func lookupUser(name string) (int, error) {
	if id, err := parseID(name); err == nil {
		return id, nil
	}
	account, err := user.Lookup(name)
	if err != nil {
		return 0, fmt.Errorf("the node has no user %q", name)
	}
	return parseID(account.Uid)
}

func lookupGroup(name string) (int, error) {
	if id, err := parseID(name); err == nil {
		return id, nil
	}
	group, err := user.LookupGroup(name)
	if err != nil {
		return 0, fmt.Errorf("the node has no group %q", name)
	}
	return parseID(group.Gid)
}

func parseID(text string) (int, error) {
	id, err := strconv.ParseUint(text, 10, 31)
	return int(id), err
}

// credentialsFor returns how to run as USER[:GROUP], and the variables that describe that user.
// A number with no account gets the group of the same number, never root's.
func credentialsFor(who string) (*syscall.Credential, []string, error) {
	name, group, _ := strings.Cut(who, ":")
	uid, err := lookupUser(name)
	if err != nil {
		return nil, nil, err
	}
	gid := uid
	env := []string{"HOME=/"}
	var groups []uint32
	if account, err := user.LookupId(strconv.Itoa(uid)); err == nil {
		env = []string{"HOME=" + account.HomeDir, "USER=" + account.Username, "LOGNAME=" + account.Username}
		gid, groups, err = groupsOf(account)
		if err != nil {
			return nil, nil, err
		}
	}
	if group != "" {
		gid, err = lookupGroup(group)
		if err != nil {
			return nil, nil, err
		}
	}
	if CanChangeOwners() {
		//nolint:gosec // parseID bounds the numbers
		return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid), Groups: groups}, env, nil
	}
	if uid != os.Geteuid() || group != "" && gid != os.Getegid() {
		return nil, nil, fmt.Errorf("only root can run a command as %s", who)
	}
	return nil, env, nil
}

func groupsOf(account *user.User) (primary int, all []uint32, err error) {
	ids, err := account.GroupIds()
	if err != nil {
		return 0, nil, err
	}
	for _, text := range ids {
		if id, err := strconv.ParseUint(text, 10, 32); err == nil {
			all = append(all, uint32(id))
		}
	}
	primary, err = parseID(account.Gid)
	return primary, all, err
}
