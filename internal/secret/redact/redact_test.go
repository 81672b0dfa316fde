package redact

import "testing"

func TestASecretIsHiddenInItsPartsAndEncodings(t *testing.T) {
	const env = "USER=shop_admin\nexport TOKEN=\"t0k en\"\nKEY='k3y-k3y' # the old one\nPIN=9731 # of the door\r\nDEBUG=true\n"
	for _, c := range []struct{ secret, output, want string }{
		{"hunter2", "with hunter2.", "with [secret]."},
		{"abc", "abc", "abc"},
		{"TOKEN=s3cr3t==", "bad token s3cr3t==", "bad token [secret]"},
		{env, "shop_admin, t0k en, k3y-k3y, 9731", "[secret], [secret], [secret], [secret]"},
		{env, "USER=shop_admin is true", "[secret] is true"},
		{"password: two words", "two words", "[secret]"},
		{`{"id":"client-7","key":"a\"b\\cd"}`, `client-7 a"b\cd`, "[secret] [secret]"},
		{"Server=db01;Password=pa55;Pooling=false", "pa55 false", "[secret] false"},
		{"postgres://app:p%40ss@db/shop", "p@ss or p%40ss", "[secret] or [secret]"},
		{"admin:letmein", "letmein", "[secret]"},
		{"first line\nsecond line\n", "  | second line", "  | [secret]"},
		{"first line\nsecond line\n", `"first line\nsecond line"`, `"[secret]"`},
		{"p@ss w/rd&", "db://u:p%40ss%20w%2Frd%26@h?p=p%40ss+w%2Frd%26", "db://u:[secret]@h?p=[secret]"},
		{`a"b<c/d`, `"a\"b<c/d" "a\"b\u003cc/d" "a\"b<c\/d"`, `"[secret]" "[secret]" "[secret]"`},
		{"hunter2", "aHVudGVyMg== aHVudGVyMgo=", "[secret]== [secret]="},
		{"correct-horse", "Basic bWU6Y29ycmVjdC1ob3JzZQ==", "Basic bWU6[secret]=="},
		{"correct-horse", "Basic YXBwOmNvcnJlY3QtaG9yc2U=", "Basic YXBwOm[secret]U="},
		{"correct-horse", "Basic c2hvcDpjb3JyZWN0LWhvcnNl", "Basic c2hvcDp[secret]"},
	} {
		if got := New(PartsOf(c.secret)).Replace(c.output); got != c.want {
			t.Errorf("%q in %q: got %q, want %q", c.secret, c.output, got, c.want)
		}
	}
}

func TestOfAPrivateFileOnlyLinesAndSecretValuesAreHidden(t *testing.T) {
	redactor := New(PartsOfFile("app.conf", "[main]\nuser = postgres\npassword = hunter2\n"))
	const output, want = "[main] postgres hunter2, user = postgres", "[main] postgres [secret], [secret]"
	if got := redactor.Replace(output); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
