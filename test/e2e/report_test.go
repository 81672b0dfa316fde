//go:build e2e

package e2e

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const auditedShop = `outfit: 1
name: shop
gate:
  advisories: [advisories]
  waivers: [{image: postgres/server, id: SAMPLE-2026-0002, until: 2999-03-01, reason: XML is not used}]
records: {mail: {provides: mail, serves: {host: mail.example.com}}}
nodes:
  edge: {local: true, root: edge, modules: [proxy]}
  db1: {local: true, root: db1, modules: [postgres, redis]}
  web1: {local: true, root: web1, modules: [shop]}
  web2: {local: true, root: web2, modules: [shop, {name: outlet, module: shop}]}
`

// audited is an applied fleet, of which a new advisory rejects one image.
func audited(t *testing.T) *project {
	p := newProject(t)
	p.write("outfit.yaml", auditedShop)
	for name, keys := range map[string][2]string{
		"postgres": {"libxml2 2.9.13", "provides: [database]\nlistens: [{port: 5432}]"},
		"redis":    {"redis 7.0.15", "provides: [cache]\nlistens: [{port: 6379}]"},
		"proxy":    {"libssl3 3.0.11", "provides: [route]\nlistens: [{port: 443, from: anywhere}]"},
		"shop":     {"python3 3.11.2", "requires: [database, cache, route, mail]"},
	} {
		layout := imagetest.Layout(filepath.Join(p.folder, "images", name))
		layout.Tag("1", layout.Image(runtime.GOARCH, v1.ImageConfig{}, imagetest.Gzip(imagetest.Tar(append(imagetest.Debian("libc6 2.36", keys[0]), "program=")...))))
		p.module(name, fmt.Sprintf("%s\nimages: {server: 'oci:../../images/%s:1'}\ninstall: [{id: a, type: extract, image: server, src: /program, path: '/${module:name}'}]", keys[1], name))
	}
	p.write("advisories/2.json", string(imagetest.Advisory("SAMPLE-2026-0002", "Debian:12", "libxml2", "2.9.14", "high")))
	p.apply().Exits(0)
	p.write("advisories/1.json", string(imagetest.Advisory("SAMPLE-2026-0001", "Debian:12", "libssl3", "3.0.13", "critical")))
	return p
}

// browser is headless Chromium.
type browser struct {
	t        *testing.T
	ctx      context.Context
	requests atomic.Int32
}

func newBrowser(t *testing.T) *browser {
	ctx, stop := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath("chromium"), chromedp.NoSandbox)...)
	t.Cleanup(stop)
	b := &browser{t: t}
	b.ctx, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	run(b, chromedp.EmulateViewport(1180, 1040))
	requests := chromedp.Events(b.ctx, network.RequestWillBeSent)
	go func() {
		for _, err := range requests {
			if err == nil {
				b.requests.Add(1)
			}
		}
	}()
	return b
}

func run[Result any](b *browser, action chromedp.Action[Result]) Result {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, action)
	if err != nil {
		b.t.Fatal(err)
	}
	return result
}

func (b *browser) bypassPolicy(enabled bool) {
	imagetest.Must(chromedp.Call(b.ctx, page.SetBypassCSP, page.SetBypassCSPParams{Enabled: enabled}))
}

func (b *browser) open(p *project) {
	b.t.Helper()
	file := filepath.Join(b.t.TempDir(), "report.html")
	p.outfit("report", "-o", file).Exits(0)
	b.requests.Store(0)
	run(b, chromedp.Navigate("file://"+file))
	clitest.Await(b.t, "the page is the only request", func() bool { return b.requests.Load() == 1 })
}

func (b *browser) expect(expression, want string) {
	b.t.Helper()
	if got := run(b, chromedp.Evaluate[string]("String("+expression+")")); got != want {
		b.t.Errorf("%s is %q, want %q", expression, got, want)
	}
}

// shows checks the first words of the elements that can be seen.
func (b *browser) shows(selector, want string) {
	b.t.Helper()
	b.expect(fmt.Sprintf(`[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.textContent.trim()).join(", ")`, selector), want)
}

func (b *browser) search(words string) {
	b.t.Helper()
	b.expect(`(input => (input.focus(), input.select(), input.checkVisibility()))(document.getElementById("search"))`, "true")
	run(b, chromedp.KeyEvent("\b"+words))
}

// picture keeps a screenshot in the folder E2E_PICTURES, if that is set. docs/report.png is one.
func (b *browser) picture(name string) {
	b.t.Helper()
	if folder := os.Getenv("E2E_PICTURES"); folder != "" {
		imagetest.WriteFile(filepath.Join(folder, name), run(b, chromedp.CaptureScreenshot()))
	}
}

func (b *browser) printed() string {
	b.t.Helper()
	file := filepath.Join(cmp.Or(os.Getenv("E2E_PICTURES"), b.t.TempDir()), "report.pdf")
	imagetest.WriteFile(file, run(b, chromedp.PrintToPDF()))
	return clitest.Execute(b.t, "pdftotext", file, "-").Exits(0).Stdout
}

const overlappingBoxes = `(boxes => boxes.filter(a => boxes.some(b => a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom)).length)
	([...document.querySelectorAll(".box rect:last-of-type")].map(e => e.getBoundingClientRect()))`

func TestTheReportInABrowser(t *testing.T) {
	t.Parallel()
	p, b := audited(t), newBrowser(t)
	b.open(p)
	b.picture("report.png")
	b.shows(".tiles dd", "4, 4, 1, 1, 3")
	b.shows(".refused text:first-of-type", "✕ proxy")
	b.expect(`document.querySelectorAll(".arrow").length`, "12")
	b.expect(overlappingBoxes, "0")

	t.Log("paper has what is folded on the screen")
	for printed, want := b.printed(), []string{"SAMPLE-2026-0002", "oci:../../images/proxy:1", "web2/outlet"}; len(want) > 0; want = want[1:] {
		if !strings.Contains(printed, want[0]) || strings.Contains(printed, "Search for") {
			t.Errorf("want %q and no search box in:\n%s", want[0], printed)
		}
	}
	b.shows("#images td:first-child:has(small)", "SAMPLE-2026-0001")

	t.Log("a search unfolds what it finds, and hides the rest")
	b.search("LIBXML2 waived")
	b.shows("h3", "accepted postgres/server")
	b.shows("#images td:first-child", "SAMPLE-2026-0002")
	b.search("6379")
	b.shows("#ports td:first-child", "db1")
	b.search("no such thing")
	b.shows("h2, #filtered", "Nothing matches: no such thing")
	b.search("")
	b.shows("#nodes td:first-child", "db1, edge, web1, web2")

	t.Log("text stays text, even in a browser that ignores the page's policy")
	const markup = `</script></title><img src=x onerror=document.title=1><!--`
	p.edit("outfit.yaml", "XML is not used", "'"+markup+"'")
	p.write("advisories/3.json", strings.Replace(string(imagetest.Advisory("SAMPLE-3", "Debian:12", "python3", "3.12"+markup, "low")), "{", `{"aliases": ["`+markup+`"],`, 1))
	b.bypassPolicy(true)
	b.open(p)
	b.expect(fmt.Sprintf(`[document.title, document.images.length, document.scripts.length, document.body.textContent.split(%q).length - 1]`, markup), "shop: Outfit report,0,1,5")
	b.bypassPolicy(false)

	t.Log("1,000 nodes make a few boxes, and one of them can be found")
	nodes := auditedShop
	for n := range 996 {
		nodes += fmt.Sprintf("  app-%03d: {ssh: app-%03[1]d, modules: [shop]}\n", n)
	}
	p.write("outfit.yaml", nodes)
	b.open(p)
	b.picture("thousand.png")
	b.shows(".box .name", "app-000 and 995 more, db1, edge, web1, web2, outside the fleet")
	b.expect("document.documentElement.scrollHeight < 3000", "true")
	b.search("app-777")
	b.shows("#nodes td:first-child", "app-777")
	b.shows("h3", "accepted shop/server")

	t.Log("so can one of 1,000 that all differ")
	p.write("outfit.yaml", regexp.MustCompile(`(app-\d+), modules: \[shop\]`).ReplaceAllString(nodes, "$1, modules: [{name: $1, module: shop}]"))
	b.open(p)
	b.picture("different.png")
	b.expect(overlappingBoxes, "0")
	b.expect(`document.querySelector("figcaption").textContent.includes("Not drawn: 980 nodes")`, "true")
	b.expect("document.documentElement.scrollHeight < 4000", "true")
	b.search("app-777")
	b.shows("#nodes td:first-child", "app-777")
}
