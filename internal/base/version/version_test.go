package version

import (
	"slices"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestVersionsAreOrderedByPrecedenceAndThenBuild(t *testing.T) {
	var want []Version
	for text := range strings.FieldsSeq("0.9.0 1.2.0-alpha 1.2.0-rc.2 1.2.0-rc.10 1.2.0 1.2.0+a 1.2.0+b v1.10.0") {
		want = append(want, MustParse(text))
	}
	got := slices.Clone(want)
	slices.Reverse(got)
	slices.SortFunc(got, Version.Compare)
	if !slices.Equal(got, want) {
		t.Errorf("sorted: %v", got)
	}
	if MustParse("v1.2.0") != MustParse("1.2.0-rc.1+x").Release() {
		t.Error("one version has two values")
	}
}

func TestWhatIsNoVersionIsRefused(t *testing.T) {
	for _, text := range []string{"", "latest", "1", "1.2", "1.02.0", "1.2.3.4", "vv1.2.3", "1.2.3-", "1.2.3-a/b", "1.2.3+../x"} {
		if v, err := Parse(text); err == nil {
			t.Errorf("%q is read as %s", text, v)
		}
	}
	for _, text := range []string{"", "latest", "^", ">=1.2 <", "1.2.3.4"} {
		if c, err := ParseConstraint(text); err == nil {
			t.Errorf("%q is read as %s", text, c)
		}
	}
}

func TestConstraints(t *testing.T) {
	for _, c := range []struct{ constraint, holds, lacks, names string }{
		{"*", "0.0.0 9.0.0-rc.1", "", ""},
		{"^1.2", "1.2.0 1.10.0 1.3.0-rc.1", "1.1.9 1.2.0-rc.1 2.0.0-rc.1 2.0.0", ""},
		{"^0.2.1", "0.2.9", "0.3.0", ""},
		{">=1, <2", "1.0.0 1.9.0-rc.1", "2.0.0-rc.1", ""},
		{"1.2", "1.2.0 1.2.7", "1.3.0", ""},
		{"v1.2.3", "1.2.3 1.2.3+b", "1.2.4 1.2.3-rc.1", ""},
		{"=1.2.3+a", "1.2.3+a", "1.2.3 1.2.3+b", ""},
		{"2.0.0-rc.1", "2.0.0-rc.1", "2.0.0-rc.2 2.0.0", "2.0.0-rc.1"},
		{"^2.0.0-rc.1", "2.0.0-rc.2 2.0.0 2.1.0-rc.1", "2.0.0-beta", "2.0.0-rc.2"},
		{"1.0.0 - 2.0.0", "1.5.0 1.5.0-rc.1", "2.0.1", ""},
		{"!=2.0.0-rc.1", "2.0.0-rc.2", "2.0.0-rc.1", ""},
		{"~1.2.3 || ^3", "1.2.9 3.1.0", "1.3.0 2.0.0", ""},
	} {
		constraint := imagetest.Must(ParseConstraint(c.constraint))
		for text := range strings.FieldsSeq(c.holds) {
			v := MustParse(text)
			if !constraint.Holds(v) || v.IsPrerelease() && constraint.Names(v) != (text == c.names) {
				t.Errorf("%s holds %s: %t, names it: %t", constraint, v, constraint.Holds(v), constraint.Names(v))
			}
		}
		for text := range strings.FieldsSeq(c.lacks) {
			if constraint.Holds(MustParse(text)) {
				t.Errorf("%s holds %s", constraint, text)
			}
		}
	}
}

func TestOnlyOneWholeVersionIsExact(t *testing.T) {
	for text, want := range map[string]string{"1.2.3": "1.2.3", "= v1.2.3": "1.2.3", "1.2": "", "^1.2.3": "", "=>1.2.3": "", "*": "", "1.2.3 || 1.2.4": ""} {
		if got, _ := imagetest.Must(ParseConstraint(text)).Exact(); got.String() != want {
			t.Errorf("%s is exactly %q, want %q", text, got, want)
		}
	}
}

func FuzzAConstraintMeansTheSameOnceItHasBeenThroughTheLock(f *testing.F) {
	f.Add(" >=1.2, <2.0.0-rc.1 || v3.0.0-a", "v3.0.0-a")
	f.Add("= 1.2.3+b", "1.2.3+c")
	f.Fuzz(func(t *testing.T, text, written string) {
		c, errConstraint := ParseConstraint(text)
		v, errVersion := Parse(written)
		if errConstraint != nil || errVersion != nil {
			return
		}
		if again := imagetest.Must(ParseConstraint(c.String())); again.Holds(MustParse(v.String())) != c.Holds(v) || again.Names(v) != c.Names(v) {
			t.Errorf("%q is written as %q, which says otherwise of %s", text, c, v)
		}
	})
}
