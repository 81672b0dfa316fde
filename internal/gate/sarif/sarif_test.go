package sarif

import (
	"bytes"
	"errors"
	"testing"

	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// written is held to the standard's own schema.
func written(t *testing.T, images ...Image) (*sarif.Run, []byte) {
	t.Helper()
	data := imagetest.Must(Write(images))
	report := imagetest.Must(sarif.FromBytes(data))
	if err := report.Validate(); err != nil {
		t.Fatalf("%v\n%s", err, data)
	}
	return report.Runs[0], data
}

func TestAFindingIsOneResultForAllPlatformsAndItsTextStaysText(t *testing.T) {
	flaw := policy.Finding{ID: "CVE-2024-1", Package: "[a](https://example.com) {0}", Severity: policy.High, Blocking: true, Platform: "linux/amd64"}
	other := flaw
	other.Platform = "linux/arm64"
	run, _ := written(t, Image{Name: "app", At: yamldoc.Start("my shop/outfit.yaml"), Judgement: policy.Judgement{
		Verdict: policy.Rejected, Findings: []policy.Finding{flaw, other}, Warnings: []string{"soon"},
	}})
	if len(run.Results) != 2 || *run.Results[0].RuleID != "outfit/rejected" || !*run.Invocations[0].ExecutionSuccessful {
		t.Fatalf("%d results", len(run.Results))
	}
	const want = `app has CVE-2024-1 (high) in \[a\](https://example.com) {{0}}  at , on linux/amd64, linux/arm64: no fix yet`
	result := run.Results[1]
	if uri := *result.Locations[0].PhysicalLocation.ArtifactLocation.URI; *result.Message.Text != want || uri != "my%20shop/outfit.yaml" {
		t.Errorf("%s at %s", *result.Message.Text, uri)
	}
}

func TestOnlyARunThatJudgedEverythingLooksClean(t *testing.T) {
	if run, data := written(t, Image{Name: "a", Judgement: policy.Judgement{Verdict: policy.Accepted}}); !*run.Invocations[0].ExecutionSuccessful ||
		!bytes.Contains(data, []byte(`"results": []`)) {
		t.Errorf("a clean run:\n%s", data)
	}
	if run, data := written(t, Image{Name: "a", At: yamldoc.Start("a"), Judgement: policy.Failure(errors.New("down"))}); *run.Invocations[0].ExecutionSuccessful ||
		len(run.Results) != 1 {
		t.Errorf("a failed image:\n%s", data)
	}
	waived := policy.Judgement{Verdict: policy.Accepted, UsedWaivers: []policy.Waiver{{ID: policy.UnassessedID, Reason: "static"}}}
	if run, data := written(t, Image{Name: "a", At: yamldoc.Start("a"), Judgement: waived}); len(run.Results) != 1 || len(run.Results[0].Suppressions) != 1 {
		t.Errorf("an image that was never assessed:\n%s", data)
	}
}

func TestAFindingThatDoesNotApplyIsSuppressedOnlyOnItsOwnPlatform(t *testing.T) {
	applies := policy.Finding{ID: "GO-1", Package: "p", CountsAs: policy.High, Blocking: true, Platform: "linux/s390x"}
	ruledOut := policy.Finding{ID: "GO-1", Package: "p", CountsAs: policy.High, NotAffected: "it is for s390x", Platform: "linux/amd64"}
	run, data := written(t, Image{Name: "a", At: yamldoc.Start("a"), Judgement: policy.Judgement{
		Verdict: policy.Rejected, Findings: []policy.Finding{applies, ruledOut},
	}})
	if len(run.Results) != 3 {
		t.Fatalf("%s", data)
	}
	open := run.Results[1]
	suppressed := run.Results[2]
	if len(open.Suppressions) != 0 || *suppressed.Suppressions[0].Justification != "it is for s390x" || suppressed.Level != sarif.LevelNote {
		t.Errorf("%s", data)
	}
	if open.PartialFingerprints["outfit/v1"] == suppressed.PartialFingerprints["outfit/v1"] {
		t.Error("the two are one alert")
	}
	if bytes.Contains(data, []byte("security-severity")) || !bytes.Contains(data, []byte("(unrated, counted as high)")) {
		t.Errorf("an unrated finding has a rating:\n%s", data)
	}
}
