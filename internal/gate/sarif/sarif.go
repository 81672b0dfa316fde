// Package sarif writes verdicts as SARIF 2.1.0, for code scanning.
package sarif

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"

	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/gate/policy"
)

const home = "https://github.com/outfit/outfit"

// Image is a verdict, and the place that it is reported at.
type Image struct {
	Name   string
	Digest digest.Digest
	At     yamldoc.Position
	policy.Judgement
}

// scores are the middles of the CVSS ranges that code scanning sorts by.
var scores = map[policy.Severity]string{policy.Low: "2.0", policy.Medium: "5.5", policy.High: "8.0", policy.Critical: "9.5"}

// log is a SARIF run that is being written.
type log struct {
	*sarif.Run
	// rules has each rule's index, and worst its highest severity in any image.
	rules map[string]int
	worst map[string]policy.Severity
}

// Write returns a log with a result for each finding, and for each image that isn't accepted. Code scanning
// closes every alert on an empty log, so a caller that failed as a whole must pass an image that failed.
func Write(images []Image) ([]byte, error) {
	l := &log{
		Run:   sarif.NewRunWithInformationURI("Outfit", home),
		rules: map[string]int{},
		worst: map[string]policy.Severity{},
	}
	l.Tool.Driver.WithVersion(version.Outfit)
	invocation := sarif.NewInvocation().WithExecutionSuccessful(true)
	for _, i := range images {
		if i.Verdict == policy.Failed || i.Verdict == policy.Pending {
			invocation.WithExecutionSuccessful(false)
		}
		for _, remark := range slices.Concat(i.NotCovered, i.Warnings) {
			warning := sarif.NewNotification().WithLevel(sarif.LevelWarning).WithMessage(message("%s: %s", i.Name, remark))
			invocation.AddToolExecutionNotification(warning)
		}
		l.addImage(i)
	}
	l.AddInvocation(invocation)
	report := sarif.NewReport()
	report.AddRun(l.Run)
	data, err := json.MarshalIndent(report, "", "  ")
	return append(data, '\n'), err
}

func (l *log) addImage(i Image) {
	if i.Verdict != policy.Accepted {
		l.addVerdict(i, i.Verdict, sarif.LevelError)
	} else {
		l.addWaivedVerdict(i)
	}
	for _, f := range policy.AcrossPlatforms(i.Findings) {
		l.addFinding(i, f)
	}
}

// addWaivedVerdict keeps an image that is accepted only by a waiver for all of it from looking clean.
func (l *log) addWaivedVerdict(i Image) {
	var justifications []string
	for _, id := range []string{policy.EndOfLifeID, policy.UnassessedID} {
		if waiver, waived := i.WaiverWithID(id); waived {
			justifications = append(justifications, justificationOf(waiver))
		}
	}
	if len(justifications) > 0 {
		suppress(l.addVerdict(i, policy.Unassessed, sarif.LevelWarning), strings.Join(justifications, "; "))
	}
}

func (l *log) addFinding(i Image, f policy.Finding) {
	rule := l.rule(f.ID, f.ID+" in "+f.Package, "https://osv.dev/vulnerability/"+url.PathEscape(f.ID))
	l.worst[f.ID] = max(l.worst[f.ID], f.Severity)
	properties := sarif.NewPropertyBag().AddTag("security")
	if score, rated := scores[l.worst[f.ID]]; rated {
		properties.Add("security-severity", score)
	}
	rule.WithProperties(properties)

	where := f.Package + "\n" + f.Path
	text := fmt.Sprintf("%s has %s (%s) in %s %s at %s, on %s: %s",
		i.subject(), f.ID, f.Rating(), f.Package, f.Version, f.Path, f.Platform, f.Remedy())
	if f.NotAffected != "" {
		// The same finding may apply on another platform, and that alert must stay open.
		where += "\nnot affected"
		text += "; it doesn't apply: " + f.NotAffected
	}
	result := l.add(i, f.ID, levelOf(f), where, message("%s", text))
	if f.NotAffected != "" {
		suppress(result, f.NotAffected)
	} else if waiver, waived := i.WaiverOf(f); waived {
		suppress(result, justificationOf(waiver))
	}
}

func (l *log) addVerdict(i Image, verdict policy.Verdict, level string) *sarif.Result {
	id := "outfit/" + string(verdict)
	l.rule(id, "The gate's verdict on an image is "+string(verdict), home+"/blob/main/docs/gate.md")
	return l.add(i, id, level, "", message("%s: %s: %s", i.subject(), verdict, i.Reason))
}

func suppress(result *sarif.Result, justification string) {
	result.AddSuppression(sarif.NewSuppression().WithKind("external").WithStatus("accepted").WithJustification(justification))
}

func justificationOf(w policy.Waiver) string { return fmt.Sprintf("%s (until %s)", w.Reason, w.Until) }

func levelOf(f policy.Finding) string {
	switch {
	case f.Blocking:
		return sarif.LevelError
	case f.NotAffected == "" && f.CountsAs >= policy.Medium:
		return sarif.LevelWarning
	default:
		return sarif.LevelNote
	}
}

func (l *log) rule(id, title, help string) *sarif.ReportingDescriptor {
	if _, has := l.rules[id]; !has {
		l.rules[id] = len(l.Tool.Driver.Rules)
		text := sarif.NewMultiformatMessageString().WithText(escaper.Replace(title))
		l.Tool.Driver.AddRule(sarif.NewReportingDescriptor().WithID(id).WithShortDescription(text).WithHelpURI(help))
	}
	return l.Tool.Driver.Rules[l.rules[id]]
}

// add leaves the digest and the version out of the fingerprint, so that an alert lasts until the vulnerability is gone.
func (l *log) add(i Image, rule, level, where string, text *sarif.Message) *sarif.Result {
	file := url.URL{Path: i.At.File}
	place := sarif.NewPhysicalLocation().
		WithArtifactLocation(sarif.NewArtifactLocation().WithURI(file.String())).
		WithRegion(sarif.NewRegion().WithStartLine(i.At.Line).WithStartColumn(i.At.Column))
	fingerprint := fmt.Sprintf("%x", sha256.Sum256([]byte(i.Name+"\n"+rule+"\n"+where)))
	result := sarif.NewResult().
		WithRuleID(rule).
		WithRuleIndex(l.rules[rule]).
		WithLevel(level).
		WithMessage(text).
		AddLocation(sarif.NewLocation().WithPhysicalLocation(place)).
		WithPartialFingerprints(map[string]string{"outfit/v1": fingerprint})
	l.Results = append(l.Results, result)
	return result
}

func (i Image) subject() string {
	if i.Digest == "" || strings.Contains(i.Name, "@") {
		return i.Name
	}
	return i.Name + "@" + i.Digest.String()
}

// escaper keeps an image's or an advisory's text from being read as a link or a placeholder.
var escaper = strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`, "{", "{{", "}", "}}")

func message(format string, args ...any) *sarif.Message {
	return sarif.NewMessage().WithText(escaper.Replace(fmt.Sprintf(format, args...)))
}
