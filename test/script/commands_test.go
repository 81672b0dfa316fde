package script

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/text/encoding/unicode"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func usage(ts *testscript.TestScript, neg, valid bool, form string) {
	if neg || !valid {
		ts.Fatalf("usage: %s", form)
	}
}

// exits CODE PROGRAM ARG... runs a program that must end with that very code.
func exits(ts *testscript.TestScript, neg bool, args []string) {
	usage(ts, neg, len(args) >= 2, "exits CODE PROGRAM ARG...")
	code := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

func write(ts *testscript.TestScript, name, content string) {
	imagetest.WriteFile(ts.MkAbs(name), []byte(content))
}

// replace FILE OLD NEW edits a file. \n in either text is a line break.
func replace(ts *testscript.TestScript, neg bool, args []string) {
	usage(ts, neg, len(args) == 3, "replace FILE OLD NEW")
	content, old := ts.ReadFile(args[0]), strings.ReplaceAll(args[1], `\n`, "\n")
	if !strings.Contains(content, old) {
		ts.Fatalf("%s lacks %q", args[0], old)
	}
	write(ts, args[0], strings.ReplaceAll(content, old, strings.ReplaceAll(args[2], `\n`, "\n")))
}

// grow FILE MIB pads a file to one byte more than that many MiB.
func grow(ts *testscript.TestScript, neg bool, args []string) {
	usage(ts, neg, len(args) == 2, "grow FILE MIB")
	ts.Check(os.Truncate(ts.MkAbs(args[0]), imagetest.Must(strconv.ParseInt(args[1], 10, 32))<<20+1))
}

// mode PATH MODE checks a mode, written as ls does.
func mode(ts *testscript.TestScript, neg bool, args []string) {
	usage(ts, neg, len(args) == 2, "mode PATH MODE")
	info, err := os.Lstat(ts.MkAbs(args[0]))
	ts.Check(err)
	if info.Mode().String() != args[1] {
		ts.Fatalf("%s has mode %s, want %s", args[0], info.Mode(), args[1])
	}
}

// points LINK TARGET checks a link.
func points(ts *testscript.TestScript, neg bool, args []string) {
	usage(ts, neg, len(args) == 2, "points LINK TARGET")
	target, err := os.Readlink(ts.MkAbs(args[0]))
	ts.Check(err)
	if target != args[1] {
		ts.Fatalf("%s points to %s, want %s", args[0], target, args[1])
	}
}

// json PATH VALUE checks that standard output is one document, with that compact JSON at a
// dotted path. A last step of "length" is a list's length.
func jsonValue(ts *testscript.TestScript, neg bool, args []string) {
	usage(ts, neg, len(args) == 2, "json PATH VALUE")
	var value json.RawMessage
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &value))
	for step := range strings.SplitSeq(args[0], ".") {
		var object map[string]json.RawMessage
		var list []json.RawMessage
		index, err := strconv.Atoi(step)
		switch {
		case json.Unmarshal(value, &object) == nil && object[step] != nil:
			value = object[step]
		case json.Unmarshal(value, &list) == nil && list != nil && step == "length":
			value = fmt.Append(nil, len(list))
		case err == nil && index < len(list):
			value = list[index]
		default:
			ts.Fatalf("there is no %q in %s", step, value)
		}
	}
	var compact bytes.Buffer
	ts.Check(json.Compact(&compact, value))
	if got := strings.Trim(compact.String(), `"`); got != args[1] {
		ts.Fatalf("%s is %s, want %s", args[0], got, args[1])
	}
}

// resave FORM FILE... writes files again as some editor would.
func resave(ts *testscript.TestScript, neg bool, args []string) {
	usage(ts, neg, len(args) >= 2, "resave crlf|bom|utf16le|utf16be|markers FILE...")
	for _, name := range args[1:] {
		content := ts.ReadFile(name)
		var err error
		switch args[0] {
		case "crlf":
			content = strings.ReplaceAll(content, "\n", "\r\n")
		case "bom":
			content = "\uFEFF" + content
		case "markers":
			content = "---\n" + content + "...\n"
		case "utf16le":
			content, err = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(content)
		case "utf16be":
			content, err = unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(content)
		default:
			ts.Fatalf("unknown form %s", args[0])
		}
		ts.Check(err)
		write(ts, name, content)
	}
}
