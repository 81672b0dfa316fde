package cli

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/module"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/composeimport"
	"github.com/outfit/outfit/internal/project/placeholder"
	"github.com/outfit/outfit/internal/project/scaffold"
	"github.com/outfit/outfit/internal/project/spec"
)

type importFlags struct {
	files []string
	ssh   string
	seal  bool
}

type composeReport struct {
	*initReport
	Module       spec.Name            `json:"module"`
	Secrets      []importedSecret     `json:"secrets"`
	Untranslated []composeimport.Note `json:"untranslated"`
}

type importedSecret struct {
	composeimport.Secret
	Sealed bool `json:"sealed"`
}

func (a *app) importCompose(ctx context.Context, flags importFlags, hasSSH bool) error {
	var destination spec.Destination
	if err := destination.UnmarshalText([]byte(flags.ssh)); hasSSH && err != nil {
		return fault.Invalid.Errorf("--ssh: %w", err)
	}
	m, err := composeimport.Read(ctx, flags.files, filepath.Join(project.FromHere(a.folder), project.ModulesFolder))
	if err != nil {
		return err
	}
	draft, err := scaffold.Imported(m, destination)
	if err != nil {
		return err
	}
	written, err := a.writeDraft(draft)
	if err != nil {
		return err
	}
	imported := &composeReport{written, m.Name, []importedSecret{}, m.Notes}
	for _, secret := range m.Secrets {
		imported.Secrets = append(imported.Secrets, importedSecret{Secret: secret})
	}
	a.report = imported
	a.print(written.keyText() + notesText(m.Notes))
	p, err := module.Check(ctx, a.folder, a.moduleOptions())
	if err != nil {
		err = fmt.Errorf("%w\nthe project was written, but needs these mended", err)
	} else if flags.seal {
		err = a.sealFound(ctx, p, imported.Secrets)
	}
	a.print(a.secretsText(imported.Secrets))
	if err == nil {
		a.print(a.nextText(m.Name, destination))
	}
	return err
}

func (a *app) sealFound(ctx context.Context, p *project.Project, secrets []importedSecret) error {
	v := a.vaultOf(ctx, p)
	for i, secret := range secrets {
		if strings.TrimSpace(secret.Value) == "" {
			continue
		}
		if _, err := v.Set(secret.Name, secret.Value); err != nil {
			return fmt.Errorf("sealing %s: %w", secret.Name, err)
		}
		secrets[i].Sealed = true
	}
	return nil
}

func notesText(notes []composeimport.Note) string {
	if len(notes) == 0 {
		return ""
	}
	text := "\nNot translated, or not the same as under Compose:\n"
	for _, note := range notes {
		text += "  " + note.String() + "\n"
	}
	return text
}

func (a *app) secretsText(secrets []importedSecret) (text string) {
	var sealed, wanted []string
	for _, secret := range secrets {
		if secret.Sealed {
			sealed = append(sealed, fmt.Sprintf("  %s\tfrom %s\n", secret.Name, secret.From))
		} else {
			wanted = append(wanted, fmt.Sprintf("  %s secret set %s\t# %s\n", a.invocation(), secret.Name, secret.From))
		}
	}
	if len(sealed) > 0 {
		text += "\nSealed to your admin key:\n" + aligned(sealed)
	}
	if len(wanted) > 0 {
		text += "\nThe project has no value for these secrets. Each command reads one from standard input:\n" + aligned(wanted)
	}
	return text
}

func (a *app) nextText(module spec.Name, destination spec.Destination) string {
	where := string(destination)
	if where == "" {
		where = "this machine; for another, give the node an `ssh` in " + project.File
	}
	modules := filepath.Join(a.folder, project.ModulesFolder)
	return fmt.Sprintf("\nRead %s/%s/module.yaml. Then `%s apply` runs it on %s.\n", modules, module, a.invocation(), where)
}

// invocation is how to call Outfit for this project.
func (a *app) invocation() string {
	switch {
	case a.folder == ".":
		return "outfit"
	case strings.Trim(strings.ToLower(a.folder), "abcdefghijklmnopqrstuvwxyz0123456789_./-") == "":
		return "outfit -C " + a.folder
	default:
		return "outfit -C " + placeholder.ShellQuote(a.folder)
	}
}
