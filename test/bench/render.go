package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/module"
	files "github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/secret"
	"github.com/outfit/outfit/internal/secret/admin"
	"github.com/outfit/outfit/internal/secret/seal"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const (
	modulesPerNode = 10
	// mostPerNode is what a node may cost in a fleet ten times as large, and still be flat.
	mostPerNode  = 1.3
	mostFleetMem = 500

	benchProvider = `provides: [database]
listens: [{port: 5432, from: consumers}]
grants: {database: /etc/db/grants}
receives: {database: /etc/db/consumers.json}
install: [{id: logins, type: run, command: "true", restart_on: [received-database]}]
`
	benchConsumer = `requires: [database]
images: {app: app}
settings: {workers: 4}
listens: [{port: 8080}]
contributes: {database: {workers: "${setting:workers}"}}
binds: {database: "/etc/${module:name}/db.json"}
secrets: {database: "/etc/${module:name}/db.secret"}
install:
  - {id: conf, type: file, path: "/etc/${module:name}/conf", content: "${bound:database:at}:${bound:database:port} ${secret:database}"}
  - {id: app, type: container, image: app, command: "serve ${setting:workers}", ports: ["8080"], volumes: ["/etc/${module:name}:/conf"], restart_on: [conf]}
`
)

func load(folder string) *files.Project {
	return imagetest.Must(module.Load(context.Background(), folder, module.Options{Progress: progress.NewLines(io.Discard), Now: time.Now}))
}

// renderAll holds every declaration at once, as an apply does.
func renderAll(p *files.Project) map[spec.Name]render.Rendered {
	var faults yamldoc.Faults
	wiring := render.New(p.Inputs(), &faults)
	rendered := map[spec.Name]render.Rendered{}
	for name := range p.Spec.Nodes {
		rendered[name] = wiring.Node(name, &faults)
	}
	imagetest.Check(faults.Err())
	return rendered
}

// newFleet writes a project in which every app on every node consumes from one provider, and its state as an apply would leave it.
func (b *bench) newFleet(nodes int, everyNode ...string) string {
	folder := b.TempDir()
	write := func(name, content string) { imagetest.WriteFile(filepath.Join(folder, name), []byte(content)) }
	write("modules/db/module.yaml", "name: db\nversion: 1.0.0\n"+benchProvider)
	for len(everyNode) < modulesPerNode {
		name := fmt.Sprint("app", len(everyNode))
		write("modules/"+name+"/module.yaml", "name: "+name+"\nversion: 1.0.0\n"+benchConsumer)
		everyNode = append(everyNode, name)
	}
	text := fmt.Sprintf("outfit: 1\nname: bench\nevery_node: [%s]\nnodes:\n  n0: {ssh: n0, address: 10.1.0.0, modules: [db]}\n", strings.Join(everyNode, ", "))
	for i := 1; i < nodes; i++ {
		text += fmt.Sprintf("  n%d: {ssh: n%[1]d, address: 10.1.%d.%d}\n", i, i/256, i%256)
	}
	write("outfit.yaml", text)

	p := load(folder)
	next, _ := p.Wiring(new(yamldoc.Faults)).Record(imagetest.Must(p.Nodes(nil)))
	for name := range p.Spec.Nodes {
		next.Edit(name, func(node *state.Node) {
			node.Keys = imagetest.Must(seal.ParseNodeKeys(imagetest.Must(seal.NewNodeKeys()))).Public
		})
	}
	secrets := &secret.Vault{Project: p, Keys: &admin.Keyring{}, Now: time.Now}
	work := imagetest.Must(secrets.Survey(next, p.Wants, func(spec.Name) bool { return false }))
	imagetest.Check(p.WriteState(imagetest.Must(work.Do(next))))
	return folder
}

func renderFleets(b *bench) {
	self := imagetest.Must(os.Executable())
	for _, everyNode := range [][]string{nil, {"overlay", "firewall"}} {
		heading("Load, validate and render nodes of %d modules, with %s", modulesPerNode, map[bool]string{true: "no overlay", false: "all at one site of the overlay"}[everyNode == nil])
		var contenders []contender
		for _, nodes := range []int{100, 1000} {
			folder := b.newFleet(nodes, everyNode...)
			contenders = append(contenders, contender{fmt.Sprint(nodes, " nodes"), func(b *bench) sample {
				return b.measure(command{self, "-render", folder}).says(fmt.Sprint(nodes, " nodes rendered"), 1)
			}})
		}
		times := b.race(contenders...)
		perNode := times[1].wall.Seconds() / times[0].wall.Seconds() / 10
		if everyNode == nil {
			b.target(perNode <= mostPerNode, "a node takes %.2f times as long among 1,000 as among 100; at most %.1f", perNode, mostPerNode)
		} else {
			fmt.Printf("  (a node takes %.2f times as long among 1,000, where it lists ten times the peers)\n", perNode)
		}
		b.target(times[1].megabytes < mostFleetMem, "%.0f MB of memory; under %d", times[1].megabytes, mostFleetMem)
	}
}
