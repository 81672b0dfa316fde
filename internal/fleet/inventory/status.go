// Package inventory says what a project's nodes have, and changes none of them.
package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/ssh"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/secret/ca"
)

// State sums up a node or resource.
type State string

// The states, from best to worst.
const (
	OK         State = "ok"
	NotApplied State = "not-applied"
	// Outdated lacks what the project has given other nodes, or runs another digest than the lock's.
	Outdated State = "outdated"
	// Deleted has left the project, and still has modules.
	Deleted State = "deleted"
	Drifted State = "drifted"
	// Unfinished was left half done by an apply that stopped.
	Unfinished State = "unfinished"
	// Ahead has a release that the state doesn't.
	Ahead State = "ahead"
	// Behind lacks a release that it once had, or has a secret that has been replaced.
	Behind    State = "behind"
	Unhealthy State = "unhealthy"
	// Unknown could not be looked at.
	Unknown State = "unknown"
)

var statesByRank = []State{OK, NotApplied, Outdated, Deleted, Drifted, Behind, Ahead, Unfinished, Unhealthy, Unknown}

func worse(a, b State) State {
	return statesByRank[max(slices.Index(statesByRank, a), slices.Index(statesByRank, b))]
}

// FleetStatus is what nodes have, against what they were last given.
type FleetStatus struct {
	Nodes []NodeStatus `json:"nodes"`
	// Images judges what the nodes hold by today's advisories and waivers.
	Images []gate.Result `json:"images"`
}

// Problems has a sentence for each node and job that isn't ok, and each image that isn't accepted.
func (s FleetStatus) Problems() []string {
	var problems []string
	for _, node := range s.Nodes {
		if node.State != OK {
			problems = append(problems, fmt.Sprintf("node %s is %s", node.Name, node.State))
		}
		problems = append(problems, node.jobProblems()...)
	}
	problems = append(problems, s.jobsThatNobodyRuns()...)
	for _, image := range s.Images {
		if !image.Accepted() {
			problems = append(problems, image.Summary())
		}
	}
	return problems
}

// NodeStatus is one node's part of a FleetStatus.
type NodeStatus struct {
	Name      spec.Name        `json:"name"`
	State     State            `json:"state"`
	AppliedAt time.Time        `json:"applied_at,omitzero"`
	Resources []ResourceStatus `json:"resources"`
	Images    []resource.Image `json:"images"`
	Tags      state.Tags       `json:"tags,omitempty"`
	Error     string           `json:"error,omitempty"`
	Release   resource.Release `json:"release,omitzero"`
	// Reverted is the last release that it took back, until another is applied.
	Reverted *resource.Reversion `json:"reverted,omitempty"`
	// Certificates are those of its resources, and Unmanaged the running containers that Outfit didn't make.
	Certificates []Certificate        `json:"certificates,omitempty"`
	Unmanaged    []protocol.Unmanaged `json:"unmanaged,omitempty"`
	Volumes      []VolumeStatus       `json:"volumes,omitempty"`
	Jobs         []protocol.Job       `json:"jobs,omitempty"`
	Notes        []string             `json:"notes,omitempty"`
}

// Certificate is one that a node has.
type Certificate struct {
	ID   string    `json:"id"`
	Ends time.Time `json:"ends"`
	// Due means that it is in its last third, when an apply renews it.
	Due bool `json:"due"`
}

// ResourceStatus is one resource's part of a NodeStatus.
type ResourceStatus struct {
	ID       string   `json:"id"`
	Type     string   `json:"type"`
	State    State    `json:"state"`
	Problems []string `json:"problems,omitempty"`
	// Replicas is set for a container that is to have several.
	Replicas int `json:"replicas,omitempty"`
}

// Status looks at the named nodes, or at all. With an error for nodes that are unknown,
// it still returns the rest.
func Status(ctx context.Context, f *fleet.Fleet, names []string) (FleetStatus, error) {
	targets, err := f.Project.Nodes(names)
	if err != nil {
		return FleetStatus{}, err
	}
	var status FleetStatus
	expected := expectationOf(f.Project)
	expected.rebuilt = f.Gate.Pinner(f.Project).Rebuilt(ctx)
	status.Nodes = parallel.Map(targets, fleet.ParallelNodes, func(name spec.Name) NodeStatus { return nodeStatus(ctx, f, name, expected) })
	if len(names) == 0 {
		status.Nodes = append(status.Nodes, deletedStatuses(f.Project)...)
	}
	var held []resource.Image
	var errs []error
	platforms := gate.NodePlatforms{}
	tags := f.Project.Tags()
	for i, node := range status.Nodes {
		status.Nodes[i].Tags = tags.Of(node.Images)
		held = append(held, node.Images...)
		for _, image := range node.Images {
			platforms.Add(image, f.Gate.ArchitectureOf(f.Project, node.Name))
		}
		if node.State == Unknown {
			errs = append(errs, fmt.Errorf("node %s: %s", node.Name, node.Error))
		}
	}
	if f.Project.GateIsBroken && len(held) > 0 {
		status.Images = []gate.Result{}
		return status, errors.Join(append(errs, fault.Invalid.Errorf("the nodes' images can't be judged until the gate's faults are fixed"))...)
	}
	status.Images, err = f.Gate.Review(ctx, fleet.SortedImages(held), platforms)
	for i, result := range status.Images {
		status.Images[i].Tag = tags[resource.Image{Name: result.Name, Digest: result.Digest}]
	}
	if err == nil {
		err = f.Gate.WarnOfSuperseded(ctx, f.Project, targets, status.Images)
	}
	return status, errors.Join(append(errs, err)...)
}

func nodeStatus(ctx context.Context, f *fleet.Fleet, name spec.Name, expected expectation) NodeStatus {
	status := NodeStatus{Name: name, State: NotApplied, Resources: []ResourceStatus{}, Images: []resource.Image{}}
	listsNone := len(f.Project.Spec.EveryNode)+len(f.Project.Spec.Nodes[name].Modules) == 0
	if listsNone && len(f.Project.Placement.Nodes[name]) == 0 {
		status.State = OK // there is nothing to apply
	}
	hello, report, err := askStatus(ctx, f, name)
	switch {
	case errors.Is(err, ssh.ErrFresh) && f.Project.State.Nodes[name].Enrolled():
		status.State = Unknown
		status.Error = f.CheckKeys(name, hello).Error()
		return status
	case errors.Is(err, ssh.ErrFresh):
		return status
	case err != nil:
		status.State = Unknown
		status.Error = err.Error()
		return status
	}
	status.AppliedAt = report.AppliedAt
	if !report.AppliedAt.IsZero() {
		status.State = OK
	}
	var resources []resource.Resource
	for _, applied := range report.Applied {
		resource := resourceStatus(applied, report)
		if resource.State == Unknown && status.Error == "" {
			status.Error = fmt.Sprintf("%s %s: %s", resource.Type, resource.ID, resource.Problems[0])
		}
		status.State = worse(status.State, resource.State)
		status.Resources = append(status.Resources, resource)
		resources = append(resources, applied.Resource)
	}
	status.Images = append(status.Images, resource.Images(resources)...)
	status.Unmanaged = report.Unmanaged
	status.Notes = slices.Concat(report.FullDisks, report.Notes)
	status.noteJobs(report.Jobs, f.Project.Spec.Nodes)
	status.Volumes = volumeStatuses(report)
	status.noteCutOffMoves(report.Volumes)
	status.noteSecondWriters(expected, report.Volumes, resources)
	if len(report.FullDisks) > 0 {
		status.State = worse(status.State, Unhealthy)
	}
	status.noteRelease(hello, f.CheckRelease(name, hello))
	status.noteOnce(hello.Once)
	status.compareWith(f.Project.State)
	if f.CheckRelease(name, hello) == nil { // or else it is the state that has the old ones
		status.noteReplacedSecrets(report.Applied, f.Project.State)
	}
	if !report.AppliedAt.IsZero() || f.Project.State.Nodes[name].Enrolled() {
		status.compareWithProject(expected, resources)
	}
	status.noteCertificates(report.Applied, f.Vault.Now())
	return status
}

func (s *NodeStatus) noteRelease(hello protocol.Hello, unknown error) {
	s.Release = hello.Release
	s.Reverted = hello.Reverted
	if s.Release.Unsettled() || s.Release.Stage == resource.Stopped {
		s.State = worse(s.State, Unfinished)
	}
	if remark := fleet.ReleaseNote(hello); remark != "" {
		s.Notes = append(s.Notes, remark)
	}
	if unknown != nil {
		s.State = worse(s.State, Ahead)
		s.Notes = append(s.Notes, unknown.Error())
	}
}

func (s *NodeStatus) compareWith(known state.State) {
	if later := known.Nodes[s.Name].Later(s.Release); later.Release != "" {
		s.State = worse(s.State, Behind)
		s.Notes = append(s.Notes, fmt.Sprintf("it once had release %d, as if it has been restored from a backup; apply it", later.Number))
	} else if known.Releases[s.Release.ID].Outcome == state.Stopped && s.Release.Stage == resource.Applied {
		s.Notes = append(s.Notes, fmt.Sprintf("it has release %d, which stopped before every node had it", s.Release.Number))
	}
}

// noteCertificates reads those that the node really has, which after a revert aren't the state's.
func (s *NodeStatus) noteCertificates(applied []plan.Applied, now time.Time) {
	for _, a := range applied {
		r := a.Resource
		file, isFile := r.Body.(*resource.File)
		if !isFile || a.Role.Kind != resource.Certificate {
			continue
		}
		term, valid := ca.Span(file.Content)
		if !valid {
			continue
		}
		s.Certificates = append(s.Certificates, Certificate{r.ID, term.End, now.After(term.Renew)})
		if now.After(term.End) {
			s.State = worse(s.State, Unhealthy)
		}
	}
}

func askStatus(ctx context.Context, f *fleet.Fleet, name spec.Name) (protocol.Hello, protocol.Report, error) {
	client, err := f.Connect(ctx, name, ssh.Options{UnlessFresh: true})
	if err != nil {
		return protocol.Hello{}, protocol.Report{}, err
	}
	defer client.Close()
	report, err := client.Status(ctx)
	return client.Hello, report, err
}

func resourceStatus(applied plan.Applied, report protocol.Report) ResourceStatus {
	key := applied.Resource.Key()
	status := ResourceStatus{ID: applied.Resource.ID, Type: applied.Resource.Body.Type(), State: OK}
	if container, isContainer := applied.Resource.Body.(*resource.Container); isContainer {
		status.Replicas = container.Replicas
	}
	add := func(found State, problem string) {
		status.State = worse(status.State, found)
		if !slices.Contains(status.Problems, problem) {
			status.Problems = append(status.Problems, problem)
		}
	}
	observation, observed := report.Observed[key]
	if !observed || observation.Obstacle != "" {
		add(Unknown, cmp.Or(observation.Obstacle, "the agent didn't report on it"))
	}
	if applied.Pending {
		add(Unfinished, "an apply left it unfinished, or is still running")
	}
	for _, difference := range observation.Differences {
		add(Drifted, difference)
	}
	if failing := report.Failing[key]; failing != "" {
		add(Unhealthy, failing)
	}
	return status
}
