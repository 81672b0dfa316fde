package volume

import (
	"testing"

	"github.com/outfit/outfit/internal/node/resource"
)

func defaultName(module, name string) string { return "outfit_" + module + "_" + name }

func server(module string, folder resource.Directory) []resource.Resource {
	return []resource.Resource{{ID: module + ".files", Body: &folder}, {ID: module + ".unit", Body: &resource.Service{Name: "db.service"}}}
}

func TestAServicesDirectoryHoldsDataIfItLooksSo(t *testing.T) {
	for folder, want := range map[resource.Directory]int{
		{Path: "/var/lib/db"}:         1,
		{Path: "/opt/db", Keep: true}: 1,
		{Path: "/opt/db-1.2"}:         0,
		{Path: "/etc/db"}:             0,
		{Path: "/run/db", Keep: true}: 0,
	} {
		if got := Used(server("db", folder), nil, defaultName); len(got) != want {
			t.Errorf("%s: got %+v", folder.Path, got)
		}
	}
	if got := Used(server("db", resource.Directory{Path: "/var/lib/db"})[:1], nil, defaultName); len(got) > 0 {
		t.Errorf("with no service: got %+v", got)
	}
}

func TestARenamedServiceDoesNotStartOnAnEmptyDirectory(t *testing.T) {
	before := Used(server("db", resource.Directory{Path: "/var/lib/db"}), nil, defaultName)[0]
	inventory := Inventory{Held: []Held{{Volume: before, InUse: true, Known: true, Exists: true, Size: Size{Files: 1}}}}
	renames := Renames{Modules: map[string][]string{"store": {"db"}}}
	for path, want := range map[resource.Path]int{"/var/lib/store": 1, "/var/lib/db": 0} {
		got := Assign(server("store", resource.Directory{Path: path}), inventory, renames, defaultName).Losses(Context{})
		if len(got) != want {
			t.Errorf("%s: got %+v", path, got)
		}
	}
}

func TestAVolumeThatCannotBeReadCountsAsData(t *testing.T) {
	mounting := func(name string) []resource.Resource {
		options := resource.ContainerOptions{Volumes: []resource.Volume{{Source: name, Target: "/data"}}}
		return []resource.Resource{{ID: "db.server", Body: &resource.Container{ContainerOptions: options}}}
	}
	before := Used(mounting("data"), nil, defaultName)[0]
	inventory := Inventory{Held: []Held{{Volume: before, InUse: true, Known: true, Exists: true, Size: Size{Partial: true}}}}
	if got := Assign(mounting("rows"), inventory, Renames{}, defaultName).Losses(Context{}); len(got) != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestAToolThatMountsAllVolumesIsNoSecondWriter(t *testing.T) {
	own := Assigned{Volume: Volume{Source: "outfit_db_data"}, Found: Held{Path: "/var/lib/docker/volumes/outfit_db_data/_data"}}
	for path, want := range map[string]bool{"/": false, "/var/lib/docker/volumes": false, own.Found.Path: true, own.Found.Path + "/base": true} {
		if got := (Writer{Path: path}).overlaps(own); got != want {
			t.Errorf("%s: got %v", path, got)
		}
	}
}
