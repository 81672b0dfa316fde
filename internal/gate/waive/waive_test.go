package waive

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const original = "outfit: 1\nname: p\n"

func prepared(t *testing.T, w policy.Waiver) (change *Change, file string, err error) {
	t.Helper()
	folder := t.TempDir()
	file = filepath.Join(folder, "outfit.yaml")
	imagetest.WriteFile(file, []byte(original))
	w.Image = "app"
	w.Until = policy.DayOf(time.Now())
	w.Reason = "not used"
	change = &Change{Waivers: []policy.Waiver{w}, layout: imagetest.Must(project.LayoutOf(folder))}
	return change, file, change.edit()
}

func TestAnEditMadeWhileTheQuestionWasOpenIsNotLost(t *testing.T) {
	change, file, err := prepared(t, policy.Waiver{ID: "CVE-1"})
	imagetest.Check(err)
	const edited = original + "# mine\n"
	imagetest.WriteFile(file, []byte(edited))
	if err := change.Write(); err == nil || string(imagetest.Must(os.ReadFile(file))) != edited {
		t.Errorf("the file was replaced; the error is %v", err)
	}
}

func TestAPackageNameThatWouldBreakTheProjectIsRefused(t *testing.T) {
	if _, _, err := prepared(t, policy.Waiver{ID: "CVE-1", Package: "${env:HOME}"}); err == nil || !strings.Contains(err.Error(), "would not be valid") {
		t.Errorf("got %v", err)
	}
}

func TestAWaiverMayEndTodayButNotYesterday(t *testing.T) {
	now := time.Date(2027, 3, 1, 23, 59, 59, 0, time.UTC)
	for until, valid := range map[string]bool{"2027-03-01": true, "2027-02-28": false, "2027-02-30": false, "": false} {
		if _, err := ParseTerms(until, "not used", now); (err == nil) != valid {
			t.Errorf("%q: %v", until, err)
		}
	}
}
