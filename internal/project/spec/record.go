package spec

import (
	"errors"
	"strings"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project/placeholder"
)

// Record is a provision that something outside the fleet answers.
type Record struct {
	Source   *yamldoc.Node `doc:"source"`
	Provides Name          `json:"provides" doc:"required"`
	Serves   *yamldoc.Node `json:"serves"`
	// Manager is the consumer that obtains the key, and so may run before there is one.
	Manager Provider `json:"manager"`
	Escrow  bool     `json:"escrow"`
}

// Decode fills in the defaults.
func (r *Record) Decode(d *yamldoc.Decoder, n *yamldoc.Node) {
	r.Escrow = true
	yamldoc.DecodeFields(d, n, r)
	if r.Serves != nil && !d.Expect(r.Serves, yamldoc.Map) {
		r.Serves = nil
	}
	if r.Serves != nil {
		r.Serves = r.Serves.Rewrite(d.Faults, func(value *yamldoc.Node) *yamldoc.Node {
			if text, err := placeholder.Fill(value.Text, noPlaceholders); err != nil || text != value.Text {
				return value.Filled(d.Faults, text, err)
			}
			return value
		})
	}
	if r.Manager.Node != "" && r.Manager.Module == "" {
		d.Faults.Addf(r.Manager.At, "a manager is NODE/MODULE")
	}
}

// ManagedBy reports whether an instance is the record's manager.
func (r Record) ManagedBy(i Instance) bool { return i == Instance{r.Manager.Node, r.Manager.Module} }

// Admin is the public key of someone who can open escrowed secrets.
type Admin struct {
	// Key has no comment.
	Key string
	At  yamldoc.Position
}

// Decode checks the key's kind. It never repeats the text, which may be a private key.
func (a *Admin) Decode(d *yamldoc.Decoder, n *yamldoc.Node) {
	a.At = n.At
	if !d.Expect(n, yamldoc.Text) {
		return
	}
	var err error
	a.Key, err = adminKey(n.Text)
	if err != nil {
		d.Faults.Addf(n.At, "%v", err)
	}
}

func adminKey(text string) (string, error) {
	switch fields := strings.Fields(text); {
	case strings.Contains(text, "AGE-SECRET-KEY-") || strings.Contains(text, "PRIVATE KEY"):
		return "", errors.New("this is a private key; remove it, treat it as lost, and list a public key")
	case len(fields) == 1 && strings.HasPrefix(fields[0], "age1"):
		return fields[0], nil
	case len(fields) > 1 && (fields[0] == "ssh-ed25519" || fields[0] == "ssh-rsa"):
		return fields[0] + " " + fields[1], nil
	default:
		return "", errors.New("an admin is a public key: age1…, ssh-ed25519 … or ssh-rsa …")
	}
}

func (p *Project) checkRecordNames(faults *yamldoc.Faults) {
	for name, record := range p.Records {
		if _, taken := p.Nodes[name]; taken {
			faults.Addf(record.Source.At, "a node is named %s too, so `providers` couldn't tell the two apart; rename the record", name)
		}
	}
}
