package handlers

import "testing"

func TestOnlyTheSecretIsReplacedInAChangedSeed(t *testing.T) {
	const long = "0123456789abcdef"
	for name, c := range map[string]struct{ old, value, text, want string }{
		"a long value anywhere":        {long, "new", "a " + long + " b " + long, "a new b new"},
		"one that the new value holds": {long, long + "2", long + " " + long + "2", long + "2 " + long + "2"},
		"a short value in its place":   {"admin", "new", "user=admin\npass=admin", "user=admin\npass=new"},
		"but not elsewhere":            {"admin", "new", "pass: admin\n", ""},
		"nor as a part of another":     {"admin", "new", "pass=admin2\n", ""},
		"nor if two places fit":        {"admin", "new", "pass=admin\nold_pass=admin\n", ""},
		"nor in a binary file":         {long, "new", "\x00" + long, ""},
	} {
		got, found := seededSecret{value: c.value, former: []string{c.old}, lead: "pass=", trail: "\n"}.replaceIn(c.text)
		if found != (c.want != "") || found && got != c.want || !found && got != c.text {
			t.Errorf("%s: got %q, %t", name, got, found)
		}
	}
}
