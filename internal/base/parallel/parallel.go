// Package parallel runs independent work at once. One item's failure stops no other.
package parallel

import (
	"cmp"

	"golang.org/x/sync/errgroup"
)

// Map calls work for each item, at most limit at a time, and returns the results in
// the items' order.
func Map[Item, Result any](items []Item, limit int, work func(Item) Result) []Result {
	results := make([]Result, len(items))
	var group errgroup.Group
	group.SetLimit(limit)
	for i, item := range items {
		group.Go(func() error {
			results[i] = work(item)
			return nil
		})
	}
	_ = group.Wait() // nothing above returns an error
	return results
}

// Try is Map for work that may fail. It returns an error, or nil, for each result.
func Try[Item, Result any](items []Item, limit int, work func(Item) (Result, error)) ([]Result, []error) {
	results := make([]Result, len(items))
	errs := make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(limit)
	for i, item := range items {
		group.Go(func() error {
			results[i], errs[i] = work(item)
			return nil
		})
	}
	_ = group.Wait() // the errors are in errs
	return results, errs
}

// Each is Map for work that can only fail. It returns the first item's error that isn't nil.
func Each[Item any](items []Item, limit int, work func(Item) error) error {
	return cmp.Or(Map(items, limit, work)...)
}

// All runs some different pieces of work at once, and returns the first one's error that isn't nil.
func All(work ...func() error) error {
	return Each(work, len(work), func(piece func() error) error { return piece() })
}
