package host

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

var systemPath = []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}

// Command is a program to run in the node's root.
type Command struct {
	Args []string
	// User is USER[:GROUP], or empty for the agent's own.
	User  string
	Env   []string
	Input io.Reader
	// Started is told the id of the command's process, which leads its group.
	Started func(pid int)
}

// Run runs a command. When ctx ends, its whole process group is killed.
func (h Host) Run(ctx context.Context, command Command, output io.Writer) error {
	env := os.Environ()
	attributes := &syscall.SysProcAttr{Setsid: true}
	if command.User != "" {
		var err error
		attributes.Credential, env, err = credentialsFor(command.User)
		if err != nil {
			return err
		}
	}
	// The shell finds the program, so that it is the command's own PATH that counts.
	cmd := exec.CommandContext(ctx, "/bin/sh", append([]string{"-c", `exec "$@"`, "outfit"}, command.Args...)...)
	cmd.Env = slices.Concat(env, []string{"PATH=" + searchPath(), "PWD=" + h.Real("/")}, command.Env)
	cmd.Dir = h.Real("/")
	cmd.SysProcAttr = attributes
	cmd.Stdin = command.Input
	cmd.Stdout = output
	cmd.Stderr = output
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	// A child that stays in the background keeps the output open.
	cmd.WaitDelay = time.Second
	err := cmd.Start()
	if err == nil {
		if command.Started != nil {
			command.Started(cmd.Process.Pid)
		}
		err = cmd.Wait()
	}
	if errors.Is(err, exec.ErrWaitDelay) {
		return nil
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// searchPath adds the system's folders, which a login over SSH may lack.
func searchPath() string {
	folders := strings.FieldsFunc(os.Getenv("PATH"), func(r rune) bool { return r == ':' })
	for _, folder := range systemPath {
		if !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	return strings.Join(folders, ":")
}

// HasProgram reports whether Run would find it.
func HasProgram(name string) bool {
	return slices.ContainsFunc(filepath.SplitList(searchPath()), func(folder string) bool {
		_, err := exec.LookPath(filepath.Join(folder, name))
		return err == nil
	})
}
