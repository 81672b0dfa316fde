package data

import (
	"fmt"
	"testing"
	"time"
)

// seeded is a module that mounts a seed on its own.
func seeded(path string) string {
	seed := fmt.Sprintf("{id: rows, type: file, path: %s, content: default, seed: true}", path)
	return install("plain", seed, container("server", mounts(path+":/data/rows")))
}

func TestAFileThatIsMountedOnItsOwnDoesNotStayBehindInAMove(t *testing.T) {
	for name, c := range map[string]struct {
		body   string
		placed []string
	}{
		"a seed":            {body: seeded("/srv/rows")},
		"an unmanaged file": {install("plain", container("server", mounts("/srv/rows:/data/rows"))), []string{"a", "b"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.Module("db", c.body)
			for _, node := range c.placed {
				s.Write(node+"/srv/rows", "")
			}
			s.Declare("a", "b=db")
			s.apply()
			s.Declare("a=db", "b")
			s.apply()

			s.Write("a/srv/rows", "a row")
			s.Declare("b=db")
			s.refuses("--abandon-data a/db")
			s.Declare("a", "b=db")
			s.refuses("in the file /srv/rows (5B)")
			s.Write("b/srv/rows", "a row")
			s.apply()

			time.Sleep(20 * time.Millisecond) // a file's times go by the kernel's tick
			s.Write("b/srv/rows", "two rows")
			s.Declare("a=db", "b")
			s.refuses("older data, in the file /srv/rows")
		})
	}
}

func TestAFileThatIsMountedOnItsOwnDoesNotStayBehindAtItsOldPath(t *testing.T) {
	s := newSite(t)
	s.Module("db", seeded("/srv/rows"))
	s.Declare("a=db")
	s.apply()
	s.Write("a/srv/rows", "a row")
	s.Module("db", install("plain", container("server", mounts("data:/data"))))
	s.refuses("in the file /srv/rows")
	s.Module("db", seeded("/srv/new"))
	s.refuses("copy /srv/rows on a to /srv/new on a")
	s.Write("a/srv/new", "a row")
	s.apply()
	if got := s.Read("a/srv/new"); got != "a row" {
		t.Errorf("got %q", got)
	}
	s.settled()
}

func TestAMountedFileIsNotTakenForTheDataOfAnythingElse(t *testing.T) {
	managed := "{id: config, type: file, path: /etc/new.conf, content: managed}"
	for name, after := range map[string]string{
		"a managed file in its place": install("plain", managed, container("server", mounts("/etc/new.conf:/app.conf"))),
		"a volume elsewhere":          install("plain", container("server", mounts("cache:/cache"))),
	} {
		for _, nodes := range [][]string{{"a=db", "b"}, {"a", "b=db"}} {
			t.Run(fmt.Sprint(name, nodes), func(t *testing.T) {
				s := newSite(t)
				s.Write("a/etc/old.conf", "the machine's")
				s.Module("db", install("plain", container("server", mounts("/etc/old.conf:/app.conf"))))
				s.Declare("a=db", "b")
				s.apply()
				s.Module("db", after)
				s.Declare(nodes...)
				s.apply()
			})
		}
	}
}

func TestAMoveIsRolledBackOverAFileThatIsTheSameOnBothNodes(t *testing.T) {
	s := newSite(t)
	s.Module("db", install("plain", container("server", mounts("/etc/app.conf:/app.conf"))))
	s.Write("a/etc/app.conf", "the machine's")
	s.Declare("a=db", "b")
	s.apply()
	s.Write("b/etc/app.conf", "the machine's")
	s.Declare("a", "b=db")
	s.apply()
	s.rollBack("")
	s.has("a/db.server:/app.conf")
}

func TestEmptyFilesDoNotStandForAFoldersData(t *testing.T) {
	for name, c := range map[string]struct{ mounts, empty, says string }{
		"a file in its place":        {mounts("/srv/rows:/data/rows"), "a/srv/rows", "the empty file /srv/rows"},
		"a file over a part of it":   {mounts("/srv/old:/data", "/srv/rows:/data/rows"), "a/srv/rows", "the empty file /srv/rows"},
		"a folder with only a blank": {mounts("/srv/new:/data"), "a/srv/new/rows", "the empty folder /srv/new"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.Write("a/srv/old/rows", "a row")
			s.Module("db", install("plain", container("server", mounts("/srv/old:/data"))))
			s.Declare("a=db")
			s.apply()
			s.Write(c.empty, "")
			s.Module("db", install("plain", container("server", c.mounts)))
			s.refuses(c.says)
			s.Write(c.empty, "a row")
			s.apply()
			s.settled()
		})
	}
}

func TestAManagedFileMayCoverOneOfAFolders(t *testing.T) {
	s := newSite(t)
	s.Write("a/srv/old/app.conf", "the image's")
	s.Module("db", install("plain", container("server", mounts("/srv/old:/data"))))
	s.Declare("a=db")
	s.apply()
	managed := "{id: config, type: file, path: /etc/app.conf, content: managed}"
	s.Module("db", install("plain", managed, container("server", mounts("/srv/old:/data", "/etc/app.conf:/data/app.conf"))))
	s.apply()
}
