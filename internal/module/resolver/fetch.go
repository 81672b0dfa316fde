package resolver

import (
	"context"
	"sync"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/base/version"
)

const parallelQuestions = 64

// fetcher puts each question to the source once, in the background.
type fetcher struct {
	ctx     context.Context
	source  Source
	slots   parallel.Slots
	pending sync.WaitGroup

	mu       sync.Mutex
	listings map[string]*answer[Listing]
	releases map[edition]*answer[Release]
}

type edition struct {
	module  string
	version version.Version
}

type answer[T any] struct {
	done  chan struct{}
	value T
	err   error
}

func (a *answer[T]) wait() (T, error) {
	<-a.done
	return a.value, a.err
}

func (a *answer[T]) isReady() bool {
	select {
	case <-a.done:
		return true
	default:
		return false
	}
}

func newFetcher(ctx context.Context, source Source) *fetcher {
	return &fetcher{
		ctx:      ctx,
		source:   source,
		slots:    make(parallel.Slots, parallelQuestions),
		listings: map[string]*answer[Listing]{},
		releases: map[edition]*answer[Release]{},
	}
}

func (f *fetcher) list(module string) *answer[Listing] {
	return ask(f, f.listings, module, func() (Listing, error) { return f.source.List(f.ctx, module) })
}

// describe also starts to list the dependencies, which weighing a version always takes.
func (f *fetcher) describe(module string, v version.Version) *answer[Release] {
	return ask(f, f.releases, edition{module, v}, func() (Release, error) {
		release, err := f.source.Describe(f.ctx, module, v)
		if err == nil && release.Unusable == "" {
			for dependency := range release.Dependencies {
				f.list(dependency)
			}
		}
		return release, err
	})
}

func (f *fetcher) hasAsked(about edition) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.releases[about] != nil
}

func ask[Key comparable, T any](f *fetcher, answers map[Key]*answer[T], key Key, question func() (T, error)) *answer[T] {
	f.mu.Lock()
	defer f.mu.Unlock()
	if known, asked := answers[key]; asked {
		return known
	}
	a := &answer[T]{done: make(chan struct{})}
	answers[key] = a
	f.pending.Go(func() {
		defer close(a.done)
		defer f.slots.Take()()
		a.err = f.ctx.Err()
		if a.err == nil {
			a.value, a.err = question()
		}
	})
	return a
}
