package progress

import (
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
)

// Bars is a Reporter for a terminal. It draws only while something is under way, so
// in between the terminal is free for results and prompts.
type Bars struct {
	mu     sync.Mutex
	out    io.Writer
	style  func(string) string
	screen *mpb.Progress
	active int
}

// NewBars returns a Reporter that draws on the terminal out. style is Printable or Coloured.
func NewBars(out io.Writer, style func(string) string) *Bars { return &Bars{out: out, style: style} }

// Note prints one line above the bars.
func (b *Bars) Note(line string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	out := b.out
	if b.screen != nil {
		out = b.screen
	}
	_, _ = fmt.Fprintln(out, b.style(line)) // lost progress must not stop the work
}

// Warn prints a warning.
func (b *Bars) Warn(line string) { b.Note("warning: " + line) }

// Transfer adds a bar.
func (b *Bars) Transfer(label string, total int64) Transfer {
	return &bar{b, b.add(label, total, mpb.AppendDecorators(decor.CountersKiloByte(" % .1f / % .1f")))}
}

// Steps adds a bar with the step that is running.
func (b *Bars) Steps(label string, total int) Steps {
	s := &steps{}
	s.running.Store(new(string))
	running := decor.Any(func(decor.Statistics) string { return *s.running.Load() })
	drawn := b.add(label, int64(total),
		mpb.BarWidth(stepsWidth),
		mpb.BarRemoveOnComplete(),
		mpb.BarNoPop(),
		mpb.AppendDecorators(decor.CountersNoUnit(" %d/%d "), running),
	)
	s.bar = bar{owner: b, drawn: drawn}
	return s
}

const stepsWidth = 24

type steps struct {
	bar
	running atomic.Pointer[string]
}

func (s *steps) Reach(done int, running string) {
	s.drawn.SetCurrent(int64(done))
	if running != "" {
		s.running.Store(new(Printable(running)))
	}
}

func (b *Bars) add(label string, total int64, options ...mpb.BarOption) *mpb.Bar {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.screen == nil {
		b.screen = mpb.New(mpb.WithOutput(b.out), mpb.PopCompletedMode())
	}
	b.active++
	return b.screen.AddBar(max(total, 1), append(options, mpb.PrependDecorators(decor.Name(Printable(label))))...)
}

type bar struct {
	owner *Bars
	drawn *mpb.Bar
}

func (b *bar) Write(p []byte) (int, error) {
	b.drawn.IncrBy(len(p))
	return len(p), nil
}

func (b *bar) Done() {
	b.drawn.Abort(true) // has no effect on a bar that is full
	b.owner.mu.Lock()
	defer b.owner.mu.Unlock()
	b.owner.active--
	if b.owner.active == 0 {
		b.owner.screen.Wait()
		b.owner.screen = nil
	}
}
