package gate

import (
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/fault"
	"github.com/outfit/outfit/internal/policy"
	"github.com/outfit/outfit/internal/spec"
)

// Result is the verdict on one image.
type Result struct {
	Name string `json:"name"`
	// Digest is empty if the image could not be resolved or composed.
	Digest  digest.Digest `json:"digest"`
	Scanner spec.Scanner  `json:"scanner"`
	policy.Judgement

	job *job
	// err is why there was no scan to judge, or no promotion.
	err error
}

// Accepted reports whether the image may be promoted and reach new nodes.
func (r Result) Accepted() bool { return r.Verdict == policy.Accepted }

// Summary returns the verdict and its reason in a sentence.
func (r Result) Summary() string {
	if r.Verdict == policy.Failed {
		return fmt.Sprintf("image %s failed: %s", r.Name, r.Reason)
	}
	return fmt.Sprintf("image %s is %s: %s", r.Name, r.Verdict, r.Reason)
}

// Refusal returns an error that names each image that isn't accepted, or nil. It is a
// refusal by policy if any is rejected or unassessed.
func Refusal(results []Result) error {
	kind := fault.Failed
	var lines []string
	for _, r := range results {
		if r.Accepted() {
			continue
		}
		lines = append(lines, r.Summary())
		if r.Verdict == policy.Rejected || r.Verdict == policy.Unassessed {
			kind = fault.Refused
		} else if r.err != nil && kind == fault.Failed {
			kind = fault.KindOf(r.err)
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return kind.Errorf("%s", strings.Join(lines, "\n"))
}
