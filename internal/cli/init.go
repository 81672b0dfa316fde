package cli

import (
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/scaffold"
	"github.com/outfit/outfit/internal/secret/admin"
)

// mostFilesShown keeps a mounted folder from burying what comes after it.
const mostFilesShown = 12

type initReport struct {
	Files []string `json:"files"`
	// AdminKey is the private key's path.
	AdminKey string `json:"admin_key,omitempty"`
	failure
}

func (a *app) initCommand() *cobra.Command {
	var example bool
	var from importFlags
	command := &cobra.Command{
		Use:   "init [--example | --from FILE]",
		Short: "Start a project: an empty one, the quick start, or one from a Compose file",
		Long: "Start a project: an empty one, the quick start, or one from a Compose file. An import lists\n" +
			"all that it can't translate, and makes supplied secrets of passwords and tokens.",
		Example: "  outfit init\n  outfit init --example -C quickstart\n  outfit init --from compose.yaml --ssh web1 --seal-secrets",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			switch flags := command.Flags(); {
			case example && flags.Changed("from"):
				return fault.Invalid.Errorf("--example and --from each make a whole project; give one of them")
			case flags.Changed("from"):
				return a.importCompose(command.Context(), from, flags.Changed("ssh"))
			case flags.Changed("ssh") || from.seal:
				return fault.Invalid.Errorf("--ssh and --seal-secrets go only with --from")
			case example:
				return a.start(scaffold.Example, "Run `outfit apply` there. It needs no network, root or container engine.")
			default:
				return a.start(scaffold.Empty, "Add a module under modules/ and a node to outfit.yaml, then run `outfit check`.")
			}
		},
	}
	command.Flags().BoolVar(&example, "example", false, "write the quick start, which needs no network, root or container engine")
	command.Flags().StringArrayVar(&from.files, "from", nil, "import this Compose `file`; further ones override it")
	command.Flags().StringVar(&from.ssh, "ssh", "", "with --from, the node's SSH alias or `destination` (default this machine)")
	command.Flags().BoolVar(&from.seal, "seal-secrets", false, "with --from, also supply the secrets whose values it finds, as secret set would")
	return command
}

func (a *app) start(kind func(folder string) (scaffold.Draft, error), next string) error {
	draft, err := kind(a.folder)
	if err != nil {
		return err
	}
	written, err := a.writeDraft(draft)
	if err == nil {
		a.print(written.keyText() + next + "\n")
	}
	return err
}

func (a *app) writeDraft(draft scaffold.Draft) (*initReport, error) {
	written := &initReport{}
	files, err := draft.Write(a.folder, func() string {
		public, path, _, err := admin.Own()
		if err != nil {
			a.progress.Warn(fmt.Sprintf("admins is left empty: %v", err))
			return ""
		}
		written.AdminKey = path
		return public
	})
	if err == nil {
		a.showWritten(written, files)
	}
	return written, err
}

func (a *app) showWritten(written *initReport, files []string) {
	a.report = written
	written.Files = files
	for i, file := range files {
		if i == mostFilesShown && len(files) > i+1 {
			a.printf("wrote %s\n", text.Count(len(files)-i, "more file"))
			break
		}
		a.printf("wrote %s\n", filepath.Join(a.folder, file))
	}
}

func (r *initReport) keyText() string {
	if r.AdminKey == "" {
		return ""
	}
	return fmt.Sprintf("Your admin key is %s. Back it up: it opens the project's escrowed secrets.\n", r.AdminKey)
}

func (a *app) schemasCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "schemas",
		Short:   "Write this version's JSON Schemas into the project's .schemas, for editors",
		Example: "  outfit schemas",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			// Faults don't matter, since the schemas help to find them.
			if _, err := project.Read(a.folder, new(yamldoc.Faults)); err != nil {
				return err
			}
			files, err := scaffold.WriteSchemas(a.folder)
			if err == nil {
				a.showWritten(&initReport{}, files)
			}
			return err
		},
	}
}
