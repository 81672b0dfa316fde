package dockerfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/oci"
)

func planOf(text, target string, args map[string]string) (*Plan, error) {
	file, err := Parse("Dockerfile", []byte(text))
	if err != nil {
		return nil, err
	}
	return file.Plan(Options{Target: target, Args: args, Platform: oci.Linux("arm64"), Native: oci.Linux("amd64")})
}

func describe(p *Plan) string {
	var names []string
	for _, image := range p.Images() {
		names = append(names, strings.TrimPrefix(image.Source.String(), "docker.io/library/")+"/"+image.Platform.Architecture)
	}
	return strings.Join(names, " ")
}

// pinned returns the file with each image as pin:N.
func pinned(p *Plan) (string, error) {
	names := map[Image]string{}
	for n, image := range p.Images() {
		names[image] = fmt.Sprint("pin:", n)
	}
	text, err := p.Rewrite(names, nil)
	return string(text), err
}

var files = []struct{ text, target, images, rewritten string }{
	{"FROM a", "", "a:latest/arm64", "FROM pin:0\n"},
	{"FROM scratch\nCOPY . .", "", "", "FROM scratch\nCOPY . ."},
	{"\uFEFFfrom a:1 as B\r\nRUN x\r\n", "", "a:1/arm64", "FROM pin:0 as B\nRUN x\r\n"},
	{"\xff\xfeF\x00R\x00O\x00M\x00 \x00a\x00", "", "a:latest/arm64", "FROM pin:0\n"},
	{"FROM --platform=linux/x86_64 a", "", "a:latest/amd64", "FROM --platform=linux/amd64 pin:0\n"},
	{"FROM a\r\nCOPY <<-'END' /x\r\n\tFROM b\r\n\tEND\r\n", "", "a:latest/arm64", "FROM pin:0\nCOPY <<-'END' /x\r\n\tFROM b\r\n\tEND\r\n"},
	{"FROM a AS b\nONBUILD COPY --from=c / /", "", "a:latest/arm64", "FROM pin:0 AS b\nONBUILD COPY --from=c / /"},
	{"FROM \\\n# why\n  a:1 \\\n  AS b\nRUN x", "", "a:1/arm64", "FROM pin:0 AS b\n\n\n\nRUN x"},
	{"# escape=`\nFROM `\n a", "", "a:latest/arm64", "# escape=`\nFROM pin:0\n\n"},
	{"ARG V=1 GIVEN=x\nARG N=\"a:${V}\"\nFROM $N-$GIVEN${UNSET:-z}", "", "a:1-yz/arm64", "ARG V=1 GIVEN=x\nARG N=\"a:${V}\"\nFROM pin:0\n"},
	{"FROM a:1$GIVEN", "", "a:1/arm64", "FROM pin:0\n"},
	{"ARG TARGETARCH\nFROM a:$TARGETARCH", "", "a:arm64/arm64", "ARG TARGETARCH\nFROM pin:0\n"},
	{
		"FROM --platform=$BUILDPLATFORM a AS b\nFROM a\nCOPY --from=B / /", "",
		"a:latest/arm64 a:latest/amd64", "FROM --platform=linux/amd64 pin:1 AS b\nFROM --platform=linux/arm64 pin:0\nCOPY --from=B / /",
	},
	{
		"FROM --platform=amd64 a AS b\nFROM b\nFROM scratch\nCOPY --from=1 / /", "",
		"a:latest/amd64", "FROM --platform=linux/amd64 pin:0 AS b\nFROM --platform=linux/amd64 b\nFROM --platform=linux/arm64 scratch\nCOPY --from=1 / /",
	},
	{"FROM a AS b\nFROM b AS c\nFROM d", "C", "a:latest/arm64", "FROM pin:0 AS b\nFROM b AS c\nFROM d"},
	{"FROM node AS node\nFROM node", "", "node:latest/arm64", "FROM pin:0 AS node\nFROM node\n"},
	{"FROM a\nFROM b\nFROM scratch\nCOPY --from=0 / /", "", "a:latest/arm64", "FROM pin:0\nFROM b\nFROM scratch\nCOPY --from=0 / /"},
	{"FROM scratch\nCOPY --link \\\n# --from=a\n --from=\"a\" a a", "", "a:latest/arm64", "FROM scratch\nCOPY --link \\\n# --from=a\n --from=\"pin:0\" a a"},
	{
		"FROM scratch\nRUN --mount=from=ab,dst=/x --mount=type=cache,FROM=a --mount=from=a,dst=/y echo from=a", "",
		"ab:latest/arm64 a:latest/arm64", "FROM scratch\nRUN --mount=from=pin:0,dst=/x --mount=type=cache,FROM=pin:1 --mount=from=pin:1,dst=/y echo from=a",
	},
	{"FROM a\nRUN <<END\nFROM b\nEND\n", "", "a:latest/arm64", "FROM pin:0\nRUN <<END\nFROM b\nEND\n"},
	{"# syntax = docker/dockerfile:1\nFROM scratch", "", "docker.io/docker/dockerfile:1/amd64", "# syntax = pin:0\nFROM scratch\n"},
}

func TestEveryImageThatTheTargetReadsIsFoundAndRenamed(t *testing.T) {
	for _, c := range files {
		plan, err := planOf(c.text, c.target, map[string]string{"GIVEN": "y"})
		if err != nil {
			t.Errorf("%q: %v", c.text, err)
			continue
		}
		if got := describe(plan); got != c.images {
			t.Errorf("%q: got the images %q, want %q", c.text, got, c.images)
		}
		if got, err := pinned(plan); got != c.rewritten || err != nil {
			t.Errorf("%q: got %q, %v; want %q", c.text, got, err, c.rewritten)
		}
	}
}

func TestWhatCannotBePinnedIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":                                       "Dockerfile: ",
		"RUN x":                                  "has no FROM",
		"FROM a AS prd":                          `has no stage "prod"`,
		"FROM a b":                               "Dockerfile:1: FROM takes an image",
		"ARG A\nFROM $A AS prod":                 "Dockerfile:2: $A is empty",
		"FROM oci-archive:/etc/x AS prod":        "is not an image reference",
		"FROM a AS prod\nCOPY --from=$A / /":     "Dockerfile:2: from=$A takes no variable",
		"FROM a AS prod\nCOPY --from=3 / /":      "there is no stage 3",
		"FROM a AS prod\nCOPY --from=b\\\nc / /": "Dockerfile:2: bc can't be pinned as it is written",
		// The builder would pull c.
		"FROM a AS b\nONBUILD COPY --from=c / /\nFROM b AS prod": "Dockerfile:2: what an ONBUILD reads",
		// The command would be changed in place of the flag.
		"FROM a AS prod\nRUN --mount=from=b\\\nc echo ,from=bc": "can't be pinned as it is written",
	} {
		plan, err := planOf(text, "prod", nil)
		if err == nil {
			_, err = pinned(plan)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestABoundPathIsStamped(t *testing.T) {
	plan, err := planOf("FROM scratch\nRUN --mount=type=cache,target=/c --mount=source=go.mod,target=/m x\n", "", nil)
	if err != nil {
		t.Fatal(err)
	}
	got, err := plan.Rewrite(nil, strings.ToUpper)
	if !strings.HasPrefix(string(got), "FROM scratch\nARG OUTFIT_MOUNT_0=GO.MOD\nRUN ") || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestABoundStageIsStampedWithWhatItIsMadeFrom(t *testing.T) {
	const text = "FROM a AS first\nCOPY x /\nFROM a AS other\nADD y /\nFROM first AS bound\nCOPY --from=other /unread /\n" +
		"FROM scratch\nCOPY later /\nRUN --mount=from=bound,target=/b x\n"
	stampAfter := func(changed string) string {
		plan, err := planOf(text, "", map[string]string{"A": fmt.Sprint(changed == "an argument")})
		if err != nil {
			t.Fatal(err)
		}
		names := map[Image]string{plan.Images()[0]: fmt.Sprint("pin:", changed == "the base")}
		got, err := plan.Rewrite(names, func(path string) string { return fmt.Sprint(path == changed) })
		_, stamp, isStamped := strings.Cut(string(got), "ARG OUTFIT_MOUNT_0=")
		if !isStamped || err != nil {
			t.Fatalf("got %q, %v", got, err)
		}
		return stamp
	}
	for changed, counts := range map[string]bool{"x": true, "y": true, "an argument": true, "the base": true, "later": false, "/unread": false} {
		if differs := stampAfter(changed) != stampAfter("nothing"); differs != counts {
			t.Errorf("a change of %s changes the stamp: %t", changed, differs)
		}
	}
}

func TestAHeredocIsStamped(t *testing.T) {
	beforeRun := func(script string) string {
		plan, err := planOf("FROM scratch\nRUN <<END\n"+script+"\nEND\n", "", nil)
		if err != nil {
			t.Fatal(err)
		}
		got, err := plan.Rewrite(nil, strings.ToUpper)
		if err != nil {
			t.Fatal(err)
		}
		before, _, _ := strings.Cut(string(got), "RUN ")
		return before
	}
	if first := beforeRun("a"); first == beforeRun("b") || first != beforeRun("a") {
		t.Errorf("the stamp in %q doesn't follow the script", first)
	}
}

func TestABasesTriggerMayNameNoImage(t *testing.T) {
	plan, err := planOf("FROM base\nCOPY --from=donor / /", "", nil)
	if err != nil {
		t.Fatal(err)
	}
	base := plan.Images()[0]
	donor := plan.Images()[1]
	for trigger, isRefused := range map[string]bool{
		"COPY . /app": false, "RUN --mount=type=cache,target=/c x": false, "copy --from=x / /": true, "RUN --mount=from=x,target=/x y": true,
	} {
		if err := plan.CheckTriggers(base, []string{trigger}); (err != nil) != isRefused {
			t.Errorf("%s: got %v", trigger, err)
		}
		if err := plan.CheckTriggers(donor, []string{trigger}); err != nil {
			t.Errorf("%s in a donor: %v", trigger, err)
		}
	}
}

func FuzzARewrittenFileNamesOnlyPins(f *testing.F) {
	for _, c := range files {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		plan, err := planOf(text, "", nil)
		if err == nil {
			text, err = pinned(plan)
		}
		if err != nil {
			return
		}
		again, err := planOf(text, "", nil)
		if err != nil || strings.Count(describe(again), "pin:") != len(again.Images()) {
			t.Errorf("%q names others: %v", text, err)
		}
	})
}
