package protocol

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// recorded is an agent that has already said all that it will.
type recorded struct {
	io.Reader
	io.Writer
}

func (recorded) Close() error { return nil }

func said(replies ...Reply) []byte {
	var out bytes.Buffer
	for _, reply := range replies {
		imagetest.Check(Write(&out, reply))
	}
	return out.Bytes()
}

var hello = Reply{Hello: &Hello{Protocol: Version}}

func TestAnAgentOfAnotherVersionIsRefused(t *testing.T) {
	_, err := Greet(t.Context(), recorded{bytes.NewReader(said(Reply{Hello: &Hello{Protocol: Version + 1}})), io.Discard})
	if err == nil || !strings.Contains(err.Error(), "doesn't speak protocol") {
		t.Errorf("got %v", err)
	}
}

func TestAnAgentThatFallsSilentHasNotSucceeded(t *testing.T) {
	whole := said(hello, Reply{Event: &Event{Done: 1}}, Reply{})
	for length := len(said(hello)); length <= len(whole); length++ {
		client := imagetest.Must(Greet(t.Context(), recorded{bytes.NewReader(whole[:length]), io.Discard}))
		if err := client.Apply(t.Context(), 1, nil); (err == nil) != (length == len(whole)) {
			t.Errorf("after %d of %d bytes: %v", length, len(whole), err)
		}
	}
}

func FuzzReplies(f *testing.F) {
	f.Add(said(hello, Reply{Report: &Report{}}))
	f.Add(said(hello, Reply{Error: "x", Kind: 99}))
	f.Add([]byte("Welcome to the machine\n"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		client, err := Greet(t.Context(), recorded{bytes.NewReader(stream), io.Discard})
		if err != nil {
			return
		}
		report, err := client.Status(t.Context())
		if kind := fault.KindOf(err); kind < fault.Failed || kind > fault.Refused {
			t.Errorf("a node chose the exit code %d", kind)
		}
		for _, applied := range report.Applied {
			if applied.Resource.Key() == "" {
				t.Error("a resource has no key")
			}
		}
	})
}
