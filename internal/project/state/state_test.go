package state

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func version1() map[string][]byte {
	files := map[string][]byte{}
	for _, file := range imagetest.Must(txtar.ParseFile("testdata/version-1.txtar")).Files {
		files[file.Name] = file.Data
	}
	return files
}

func TestTheFirstFormatOpensWhole(t *testing.T) {
	var faults yamldoc.Faults
	written := imagetest.Must(Parse(version1(), &faults).Encode())
	want := version1()
	for name, content := range want {
		want[name] = bytes.Replace(content, []byte(`"state": 1,`), []byte(`"state": 2,`), 1)
	}
	if diff := cmp.Diff(want, written); diff != "" || len(faults) > 0 {
		t.Errorf("%v\n%s", faults.Err(), diff)
	}
}

func TestWhatAMergeOrAnEditBreaksIsRefused(t *testing.T) {
	for edit, want := range map[[2]string]string{
		{"10.213.0.2", "10.213.0.1"}:            "the nodes db and web both have the overlay address 10.213.0.1",
		{`"53/udp": 5432`, `"53": 5432`}:        "both have the port 5432",
		{`"web_shop"`, `"x'; drop"`}:            "the login",
		{`"10.0.0.5",`, `"fe80::1%x\naccept",`}: "of the wrong kind",
		{`"forgotten"`, `"forgoten"`}:           "unknown field",
		{`"leaving"`, `"gone"`}:                 "a binding is incomplete",
		{`"state": 1,`, ""}:                     `it has no "state"`,
		{"AAAA=", "="}:                          "damaged",
	} {
		var faults yamldoc.Faults
		files := version1()
		for name, content := range files {
			files[name] = []byte(strings.ReplaceAll(string(content), edit[0], edit[1]))
		}
		Parse(files, &faults)
		if len(faults) == 0 || !strings.Contains(faults.Err().Error(), want) {
			t.Errorf("%q: got %v, want %s", edit, faults.Err(), want)
		}
	}
}

func FuzzWhatIsReadIsWrittenTheSame(f *testing.F) {
	for _, name := range slices.Sorted(maps.Keys(version1())) {
		f.Add(version1()[name])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var faults yamldoc.Faults
		read := Parse(map[string][]byte{"nodes/a.json": data}, &faults)
		if len(faults) > 0 {
			return
		}
		once := imagetest.Must(read.Encode())
		twice := imagetest.Must(Parse(once, &faults).Encode())
		if len(faults) > 0 || len(twice) > 0 && !cmp.Equal(once, twice) {
			t.Errorf("%v\n%s", faults.Err(), cmp.Diff(once, twice))
		}
	})
}
