package placeholder

import (
	"flag"
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func always(value string) Lookup { return func(Ref) (string, error) { return value, nil } }

func parsed(t rapid.TB, text string) Template {
	template, err := Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return template
}

func TestOnlyPlaceholdersAreFilledAndValuesAreNotReadAgain(t *testing.T) {
	for text, want := range map[string]string{
		"${a:b} and ${a:1.c}":             "<${x:y}> and <${x:y}>",
		"$${a:b} $$${a:b}":                "${a:b} $${a:b}",
		"${HOME} ${port:-80} $$ $${A} ${": "${HOME} ${port:-80} $$ $${A} ${",
		"${X:-${a:b}}":                    "${X:-<${x:y}>}",
	} {
		if got, err := Fill(text, always("<${x:y}>")); got != want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", text, got, err, want)
		}
	}
	if _, err := Parse("${a:b\n}"); err == nil {
		t.Error("a placeholder with no end was taken")
	}
}

func TestARealShellSeesAnyValueAsOneWordOfData(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	// Each prints the value between < and >.
	const script = `show() { printf '%s' "$#$1"; }; near=
show \<${v:x}\>
show "<$near${v:x}>"
show '<${v:x}>'
show "$(show \<${v:x}\> | sed 1s/1//)"
show "` + "`show '<${v:x}>' | sed 1s/1//`" + `"
show "<${unset:-${v:x}}>"
show \<${unset:-${v:x}}\> # ${v:x}
printf 1; cat <<END
<${v:x}>
END`
	pieces := []string{"'", `"`, `\`, "`", "$", "$(exit 1)", "${near}", " ", "\t", "\n", "END", ";", "&", "*", "#", "~", "(", "}", "a", "é"}
	rapid.Check(t, func(t *rapid.T) {
		value := strings.Join(rapid.SliceOf(rapid.SampledFrom(pieces)).Draw(t, "pieces"), "")
		filled, err := parsed(t, script).FillShell(always(value))
		if err != nil {
			t.Fatal(err)
		}
		got, err := exec.CommandContext(t.Context(), "sh", "-ec", filled).CombinedOutput()
		if want := strings.Repeat("1<"+value+">", 8) + "\n"; string(got) != want || err != nil {
			t.Fatalf("got %q, %v; want %q from\n%s", got, err, want, filled)
		}
	})
}

func TestAPlaceWhereAValueCouldNotStayDataIsRefused(t *testing.T) {
	for script, want := range map[string]string{
		"cat <<'END'\n${v:x}\nEND": "expands nothing",
		"cat <<\\END\n${v:x}\nEND": "expands nothing",
		`echo \${v:x}`:             "follows a backslash",
		"echo $((${v:x} + 1))":     "not a whole number",
		"echo '${v:x}":             "not valid shell",
	} {
		if _, err := parsed(t, script).FillShell(always("a[$(id)]")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", script, err, want)
		}
	}
	if got, err := parsed(t, "echo $((${v:x} + 1))").FillShell(always("2")); got != "outfit1_x='2'; echo $((${outfit1_x} + 1))" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAValueInAUnitAddsNoDirectiveSpecifierOrWord(t *testing.T) {
	for _, c := range []struct{ unit, value, want string }{
		{"Description=${v:x}", "100% a b", "Description=100%% a b"},
		{"ExecStart=/bin/x ${v:x}", `a "b"; $c\`, `ExecStart=/bin/x a\x20\x22b\x22\x3b\x20$$c\\`},
		{"ExecStart=/bin/x \\\n  ${v:x}", "a b", "ExecStart=/bin/x \\\n  a\\x20b"},
		{`ExecStart=/bin/x ${v:x} "a ${v:x}"`, "", `ExecStart=/bin/x "" "a "`},
		{"Environment=A=${v:x}", "1 B=$2", `Environment=A=1\x20B=$2`},
		{"User=${v:x}", "a\nExecStart=/bin/evil", ""},
		{"User=${v:x}\nGroup=a", `a\`, ""},
		{"[Service]\n${v:x}", "ExecStart=/bin/evil", ""},
	} {
		if got, err := parsed(t, c.unit).FillUnit(always(c.value)); got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%q with %q: got %q, %v; want %q", c.unit, c.value, got, err, c.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"a ${b:c} '${d:e}'", "$${a:b}", "${a:b", "cat <<E\n${a:b}\nE", "ExecStart=${a:b}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		template, err := Parse(text)
		if err != nil {
			return
		}
		same, err := template.Fill(func(ref Ref) (string, error) { return ref.String(), nil })
		if err != nil || same != text && !strings.Contains(text, "$${") {
			t.Errorf("putting the placeholders back gave %q, %v", same, err)
		}
		const value = "\x01value\x01"
		if script, _ := template.FillShell(always(value)); strings.Count(script, value) != strings.Count(script, "='"+value+"'; ") && !strings.Contains(text, value) {
			t.Errorf("the value is outside its assignment in %q", script)
		}
		if unit, _ := template.FillUnit(always("a b")); strings.Count(unit, "\n") > strings.Count(text, "\n") {
			t.Errorf("the unit gained a line: %q", unit)
		}
	})
}
