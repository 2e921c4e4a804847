// Package ui_test measures the web UI in Chromium, on a real server.
package ui_test

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/corbel-iac/corbel/internal/server/api"
	"github.com/corbel-iac/corbel/internal/server/servertest"
	"github.com/corbel-iac/corbel/internal/server/web/webtest"
)

// Each figure is the median of so many loads, each in a new browser with an empty cache.
const rounds = 3

// settle lets a browser finish starting, which is no part of the figure.
const settle = 1500 * time.Millisecond

// scrolling moves an element's content by 40 pixels in each of 240 frames, and
// returns how long each took.
const scrolling = `(async (port) => {
	const frame = () => new Promise(requestAnimationFrame), times = [];
	let last = await frame(), by = port.scrollTop > 1000 ? -40 : 40;
	while (times.length < 240) {
		const before = port.scrollTop;
		if ((port.scrollBy(0, by), port.scrollTop === before)) by = -by;
		const now = await frame();
		times.push(now - last);
		last = now;
	}
	return times;
})(document.querySelector(%s))`

// shown returns the time from the request for the page until the frame after the
// one in which an element has a text.
const shown = `(async (selector, text) => {
	const frame = () => new Promise(requestAnimationFrame);
	while (![...document.querySelectorAll(selector)].some((e) => e.textContent.includes(text))) await frame();
	await frame();
	return performance.now();
})(%s, %s)`

// deploy returns a client of a server that has run a request on a project, and that run.
func deploy(b *testing.B, files map[string]string, request api.RunRequest) (servertest.Client, *api.Run) {
	program, err := exec.LookPath("corbel")
	if err != nil {
		b.Fatal("run this as `make bench BENCHES=ui`, which builds corbel")
	}
	site := servertest.New(b, program)
	c := site.Admin(site.Server())
	c.Deploy("bench", api.Settings{GitURL: site.Repo("bench", files).Dir})
	return c, c.Finish("bench", request, api.Succeeded)
}

func measure(b *testing.B, c servertest.Client, path, selector, text, port string) {
	var shows, frames []float64
	for range rounds {
		p := webtest.Open(b)
		p.Visit(c.URL + "/assets/icon.svg")
		p.Allow("favicon.ico")
		webtest.Eval[bool](p, `fetch('/session', { method: 'POST', body: JSON.stringify({ token: %s }) }).then((r) => r.ok)`, c.Token)
		time.Sleep(settle)
		p.Visit(c.URL + path)
		shows = append(shows, webtest.Eval[float64](p, shown, selector, text))
		frames = append(frames, webtest.Eval[[]float64](p, scrolling, port)...)
		p.Close()
	}
	slices.Sort(shows)
	slices.Sort(frames)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(shows[len(shows)/2], "ms-to-show")
	b.ReportMetric(frames[len(frames)/2], "ms/frame")
	b.ReportMetric(frames[len(frames)*95/100], "ms/frame-p95")
}

// stacks writes count stacks, of which all but the first width read two of the width before them.
func stacks(random *rand.Rand, count, width int, first string) string {
	var text strings.Builder
	for i := range count {
		inputs := first
		if before := i - i%width - width; before >= 0 {
			inputs = fmt.Sprintf("a = stack.s%d.id, b = stack.s%d.url", before+random.IntN(width), before+random.IntN(width))
		}
		fmt.Fprintf(&text, "stack \"exec\" \"s%d\" {\n  apply  = [\"true\"]\n  inputs = { %s }\n}\n", i, inputs)
	}
	return text.String()
}

func BenchmarkGraph(b *testing.B) {
	const project = "project \"bench\" {}\nstack \"exec\" \"dns\" { apply = [\"true\"] }\n"
	random := rand.New(rand.NewPCG(1, 1))
	// No two folders have the same shape, so none shares a layout.
	foldered := map[string]string{"corbel.hcl": project}
	for i := range 50 {
		foldered[fmt.Sprintf("team%d/corbel.hcl", i)] = stacks(random, 20, 4, `zone = stack["/dns"].zone`)
	}
	flat := map[string]string{"corbel.hcl": project + stacks(random, 1000, 50, "zone = stack.dns.zone")}
	for _, c := range []struct {
		name, query string
		files       map[string]string
	}{{"folders-closed", "", foldered}, {"folders-open", "?fold=none", foldered}, {"one-folder", "", flat}} {
		b.Run(c.name, func(b *testing.B) {
			client, _ := deploy(b, c.files, api.RunRequest{Action: api.Plan, Select: []string{"dns"}})
			measure(b, client, "/deployments/bench"+c.query, ".node", "Not applied", ".graph-port")
		})
	}
}

func BenchmarkLog(b *testing.B) {
	client, run := deploy(b, map[string]string{
		"corbel.hcl": "project \"bench\" {}\nstack \"exec\" \"loud\" { apply = [\"awk\", \"-f\", \"print.awk\"] }\n",
		"print.awk":  `BEGIN { for (i = 1; i <= 100000; i++) printf "\033[32mok\033[0m module.app.aws_instance.web[%d]: created\n", i }`,
	}, api.RunRequest{Action: api.Apply, AutoApprove: true})
	measure(b, client, "/runs/"+run.ID+"/logs", ".log-text", "web[100000]", ".log-port")
}
