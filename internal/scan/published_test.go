package scan

import (
	"archive/zip"
	"encoding/json"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/osv-scalibr/semantic"

	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// almaFeed is a copy of AlmaLinux's whole feed, which is too large to keep here.
const almaFeed = "../../../shared/data/scanner/advisories/AlmaLinux.zip"

var titledStream = regexp.MustCompile(`^\w+: ([\w.+-]+:[\w.]+) security`)

// streamVersions has, by release and stream, each package's oldest and newest fix.
type streamVersions map[[2]string]map[string][2]string

func (v streamVersions) add(record []byte) {
	var bulletin struct {
		Summary  string
		Affected []struct {
			Package struct{ Ecosystem, Name string }
			Ranges  []struct{ Events []struct{ Fixed string } }
		}
	}
	imagetest.Check(json.Unmarshal(record, &bulletin))
	title := titledStream.FindStringSubmatch(bulletin.Summary)
	if title == nil {
		return
	}
	isBefore := func(a, b string) bool { return imagetest.Must(semantic.ParseRedHatVersion(a).CompareStr(b)) < 0 }
	for _, affected := range bulletin.Affected {
		key, fixed := [2]string{affected.Package.Ecosystem, title[1]}, affected.Ranges[0].Events[1].Fixed
		if v[key] == nil {
			v[key] = map[string][2]string{}
		}
		known := v[key][affected.Package.Name]
		if known[0] == "" || isBefore(fixed, known[0]) {
			known[0] = fixed
		}
		if known[1] == "" || isBefore(known[1], fixed) {
			known[1] = fixed
		}
		v[key][affected.Package.Name] = known
	}
}

func TestAlmaLinuxsStreamsAreHeldToTheirOwnBulletins(t *testing.T) {
	feed, err := zip.OpenReader(almaFeed)
	if err != nil {
		t.Skip("there is no copy of AlmaLinux's feed")
	}
	defer feed.Close()
	var records [][]byte
	streams := streamVersions{}
	for _, file := range feed.File {
		if strings.HasSuffix(file.Name, ".json") {
			records = append(records, imagetest.Must(io.ReadAll(imagetest.Must(file.Open()))))
			streams.add(records[len(records)-1])
		}
	}
	db := databaseOf(records...)
	applying := func(key [2]string, name, version string) int {
		pkg := Installed{Package: newPackage(KindRPM, name, version), Ecosystem: key[0]}
		pkg.Module = key[1] + ":1:a"
		findings := Inventory{Release: Release{ID: "almalinux"}, Installed: []Installed{pkg}}.Assess(Target{}, db).Findings
		return len(slices.DeleteFunc(findings, func(f policy.Finding) bool { return f.NotAffected != "" }))
	}
	withoutBuild := func(version string) string { return strings.Split(version, ".module")[0] }
	checked := 0
	for key, packages := range streams {
		module, _, _ := strings.Cut(key[1], ":")
		versions, hasMainPackage := packages[module]
		if !hasMainPackage {
			continue
		}
		checked++
		oldest, newest := versions[0], versions[1]
		if n := applying(key, module, newest); n > 0 {
			t.Errorf("%s is fully patched at %s, and has %d findings", key, newest, n)
		}
		if withoutBuild(oldest) != withoutBuild(newest) && applying(key, module, oldest) == 0 {
			t.Errorf("%s has no finding at %s", key, oldest)
		}
	}
	t.Logf("%d streams", checked)
	if checked < 50 {
		t.Error("too few streams were found")
	}
}
