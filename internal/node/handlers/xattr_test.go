package handlers

import (
	"encoding/binary"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/pkg/xattr"

	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const aclName = "system.posix_acl_access"

// acl lets the user 1234 write, and the group only read. So its mode is 0660, which without it would let the group write.
func acl() []byte {
	data := binary.LittleEndian.AppendUint32(nil, 2)
	for _, entry := range [][2]uint16{{0x01, 6}, {0x02, 6}, {0x04, 4}, {0x10, 6}, {0x20, 0}} {
		data = binary.LittleEndian.AppendUint16(data, entry[0])
		data = binary.LittleEndian.AppendUint16(data, entry[1])
		data = binary.LittleEndian.AppendUint32(data, 1234)
	}
	return data
}

// mark gives a path an ACL and an attribute of a user's. As root, it gives it a capability too, and a label unless SELinux does that.
func (f *fixture) mark(p resource.Path) host.Xattrs {
	f.Helper()
	path := f.real(string(p))
	if err := xattr.Set(path, aclName, acl()); err != nil && os.Getenv("CI") == "" {
		f.Skipf("the temporary folder takes no ACL: %v", err)
	}
	imagetest.Check(xattr.Set(path, "user.origin", []byte("theirs")))
	if os.Geteuid() == 0 {
		netBindService := append([]byte{1, 0, 0, 2, 0, 4}, make([]byte, 14)...)
		imagetest.Check(xattr.Set(path, "security.capability", netBindService))
		if _, err := xattr.Get(path, "security.selinux"); err != nil {
			imagetest.Check(xattr.Set(path, "security.selinux", []byte("system_u:object_r:etc_t:s0\x00")))
		}
	}
	marked := imagetest.Must(f.node.Host.Xattrs(p, false))
	if marked[aclName] == nil {
		f.Fatalf("%s has only %v", p, marked)
	}
	return marked
}

func (f *fixture) hasXattrs(p resource.Path, want host.Xattrs) {
	f.Helper()
	if diff := cmp.Diff(want, imagetest.Must(f.node.Host.Xattrs(p, false))); diff != "" {
		f.Errorf("%s: %s", p, diff)
	}
}

func (f *fixture) nextRelease() {
	imagetest.Check(f.node.Write(journal.Change{Release: &journal.Release{Release: resource.Release{ID: "next"}}}))
}

func TestAFileThatIsPutBackHasItsExtendedAttributes(t *testing.T) {
	f := newFixture(t)
	tree := f.image(v1.ImageConfig{}, "conf=ours")
	for _, body := range []resource.Body{
		&resource.File{Path: "/etc/conf", Content: "ours", Mode: 0o640},
		&resource.Link{Path: "/etc/conf", Target: "elsewhere"},
		&resource.Extract{Path: "/etc", Image: tree, Src: "/"},
	} {
		f.write("/etc/conf", "theirs")
		marked := f.mark("/etc/conf")
		f.apply(declare("m.conf", body))
		if _, isLink := body.(*resource.Link); !isLink {
			f.hasXattrs("/etc/conf", marked.WithoutGrants())
		}
		f.remove(declare("m.conf", body))
		f.hasXattrs("/etc/conf", marked)
	}
}

func TestAnUpdateKeepsTheExtendedAttributesThatAManagedFileWasGiven(t *testing.T) {
	f := newFixture(t)
	f.apply(declare("m.conf", &resource.File{Path: "/conf", Content: "one", Mode: 0o660}))
	marked := f.mark("/conf")
	f.apply(declare("m.conf", &resource.File{Path: "/conf", Content: "two", Mode: 0o660}))
	f.hasXattrs("/conf", marked)
}

func TestARevertBringsBackTheExtendedAttributesOfWhatWasRemoved(t *testing.T) {
	for _, body := range []resource.Body{
		&resource.File{Path: "/managed", Mode: 0o660},
		&resource.Directory{Path: "/managed", Mode: new(resource.Mode(0o660))},
	} {
		f := newFixture(t)
		f.apply(declare("m.it", body))
		marked := f.mark("/managed")
		f.nextRelease()
		f.remove(declare("m.it", body))
		f.holds("/managed", absent)
		f.scope.Reverting = true
		f.apply(declare("m.it", body))
		f.hasXattrs("/managed", marked)
	}
}

func TestAFileThatIsPutBackGainsNoACLFromItsFolder(t *testing.T) {
	f := newFixture(t)
	f.write("/etc/conf", "theirs")
	plain := imagetest.Must(f.node.Host.Xattrs("/etc/conf", false))
	f.write("/probe", "")
	f.mark("/probe")
	imagetest.Check(xattr.Set(f.real("/etc"), "system.posix_acl_default", acl()))
	conf := declare("m.conf", &resource.File{Path: "/etc/conf", Mode: 0o644})
	f.apply(conf)
	f.remove(conf)
	f.hasXattrs("/etc/conf", plain)
}

func TestNewNamesKeepTheHostsFilesExtendedAttributes(t *testing.T) {
	f := newFixture(t)
	f.write("/etc/hosts", "127.0.0.1 localhost\n")
	marked := f.mark("/etc/hosts")
	f.apply(declare(resource.NamesID, &resource.Names{Hosts: "10.0.0.1 a.internal\n"}))
	f.hasXattrs("/etc/hosts", marked)
}
