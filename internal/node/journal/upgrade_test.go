package journal

import (
	"testing"

	"github.com/outfit/outfit/internal/node/resource"
)

func TestOnlyAnEntryWithNoRoleHasOneInferred(t *testing.T) {
	ordinary := resource.Role{Kind: resource.Ordinary}
	for _, c := range []struct {
		id           string
		body         resource.Body
		stored, want resource.Role
	}{
		{id: "db.grant-sql:web.shop", body: &resource.File{}, want: resource.Role{Kind: resource.Grant, Grantee: "web"}},
		{id: "db.grants-sql", body: &resource.Directory{}, want: resource.Role{Kind: resource.GrantFolder}},
		{id: "db.received-sql", body: &resource.File{}, want: resource.Role{Kind: resource.ConsumerList}},
		{id: "db.grant-access", body: &resource.File{}, want: ordinary},
		{id: "db.received-mail", body: &resource.File{}, stored: ordinary, want: ordinary},
	} {
		record := newRecord()
		record.Entries["key"] = &Entry{Resource: resource.Resource{ID: c.id, Body: c.body}, Role: c.stored}
		if got := record.Applied()[0].Role; got != c.want {
			t.Errorf("%s: got %+v", c.id, got)
		}
	}
}
