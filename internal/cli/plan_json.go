package cli

import (
	"github.com/outfit/outfit/internal/fleet/rollout"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/volume"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/secret"
)

// rolloutReport is the document of plan, apply and rollback.
type rolloutReport struct {
	Images    []gate.Result         `json:"images"`
	Nodes     []rolloutNode         `json:"nodes"`
	Bindings  []rolloutBinding      `json:"bindings"`
	Minted    []string              `json:"minted"`
	Issued    []string              `json:"issued"`
	Admins    secret.AdminChanges   `json:"admins"`
	Behind    []spec.Name           `json:"behind"`
	Order     []rollout.Sequence    `json:"order,omitempty"`
	Once      []rollout.OnceRun     `json:"once,omitempty"`
	Abandoned []spec.Instance       `json:"abandoned,omitempty"`
	Moves     []rollout.DataMove    `json:"moves,omitempty"`
	Backups   []spec.Instance       `json:"backups,omitempty"`
	Release   *state.Release        `json:"release,omitempty"`
	Restores  int                   `json:"restores,omitempty"`
	Undoes    []int                 `json:"undoes,omitempty"`
	Deleted   []project.DeletedNode `json:"deleted,omitempty"`
	failure
}

type rolloutNode struct {
	Name spec.Name `json:"name"`
	// Steps is null if the node was never inspected.
	Steps    []rolloutStep       `json:"steps"`
	Volumes  []volume.Change     `json:"volumes,omitempty"`
	Notes    []string            `json:"notes,omitempty"`
	Outcome  rollout.Outcome     `json:"outcome,omitempty"`
	Done     int                 `json:"done,omitempty"`
	Error    string              `json:"error,omitempty"`
	FailedAt string              `json:"failed_at,omitempty"`
	Faults   []string            `json:"faults,omitempty"`
	Held     []rollout.Hold      `json:"held,omitempty"`
	Reverted *resource.Reversion `json:"reverted,omitempty"`
	// PassedOver are the failures of the commands that a rollback went on past.
	PassedOver []string `json:"passed_over,omitempty"`
}

type rolloutStep struct {
	Action  plan.Action  `json:"action"`
	ID      string       `json:"id"`
	Type    string       `json:"type"`
	Key     resource.Key `json:"key"`
	Subject string       `json:"subject"`
	Reasons []string     `json:"reasons,omitempty"`
	Notices []string     `json:"notices,omitempty"`
	Diff    string       `json:"diff,omitempty"`
	Restart bool         `json:"restart,omitempty"`
	Last    bool         `json:"last,omitempty"`
	// Once marks a `once` step, whose command runs only where Runs is set.
	Once bool `json:"once,omitempty"`
	Runs bool `json:"runs,omitempty"`
	// Update is set if the step replaces or restarts a running container.
	Update *rolloutUpdate `json:"update,omitempty"`
}

type rolloutBinding struct {
	Action    string        `json:"action"`
	Consumer  spec.Instance `json:"consumer"`
	Provision spec.Name     `json:"provision"`
	Provider  spec.Instance `json:"provider"`
	Login     spec.Login    `json:"login"`
}

func planReport(p rollout.Plan) *rolloutReport {
	report := &rolloutReport{
		Images:    orEmpty(p.Images),
		Nodes:     []rolloutNode{},
		Bindings:  []rolloutBinding{},
		Minted:    orEmpty(p.Minted),
		Issued:    orEmpty(p.Issued),
		Admins:    secret.AdminChanges{Added: orEmpty(p.Admins.Added), Removed: orEmpty(p.Admins.Removed)},
		Behind:    orEmpty(p.Behind),
		Order:     p.Order,
		Once:      p.Once,
		Restores:  p.Restores,
		Abandoned: p.Abandoned,
		Moves:     p.Moves,
		Backups:   p.Backups,
		Undoes:    p.Undoes,
		Deleted:   p.Deleted,
	}
	for _, change := range p.Bindings {
		report.Bindings = append(report.Bindings, rolloutBinding(change))
	}
	for _, node := range p.Nodes {
		report.Nodes = append(report.Nodes, plannedNode(node))
	}
	return report
}

func plannedNode(planned rollout.NodePlan) rolloutNode {
	node := rolloutNode{Name: planned.Name, Notes: planned.Notes, Volumes: planned.Volumes}
	if planned.Steps != nil {
		node.Steps = []rolloutStep{}
	}
	for _, step := range planned.Steps {
		node.Steps = append(node.Steps, rolloutStep{
			Action:  step.Action,
			ID:      step.ID,
			Type:    step.Type,
			Key:     step.Key,
			Subject: step.Subject,
			Reasons: step.Reasons,
			Notices: step.Notices,
			Diff:    step.Diff,
			Restart: step.Restart,
			Last:    step.Last,
			Once:    step.Once,
			Runs:    step.Runs,
			Update:  updateReport(step.Replacement),
		})
	}
	if planned.Err != nil {
		node.Error = planned.Err.Error()
	}
	return node
}

func applyReport(p rollout.Plan, result rollout.Result) *rolloutReport {
	report := planReport(p)
	report.Images = orEmpty(result.Images)
	report.Release = result.Release
	report.Once = result.Once
	for i, applied := range result.Nodes {
		node := plannedNode(applied.NodePlan)
		node.Outcome = applied.Outcome
		node.Done = applied.Done
		node.Faults = applied.Faults
		node.Held = applied.Held
		node.Reverted = applied.Reverted
		node.PassedOver = applied.PassedOver
		if applied.FailedAt != nil {
			node.FailedAt = applied.FailedAt.ID
		}
		report.Nodes[i] = node
	}
	return report
}
