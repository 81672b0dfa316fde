package lifecycle

import (
	"testing"

	api "github.com/outfit/outfit/api/v1alpha1"
)

func TestWhatTheRegistryLastSaidStandsUntilItAnswersAgain(t *testing.T) {
	var object api.MirroredImage
	cleanup := &api.Attempt{Phase: api.PhaseSucceeded, WorkflowName: "cleanup"}
	object.Status.Repository = "mirror"
	object.Status.Digests = []api.DigestStatus{{Digest: "sha256:a", Retiring: true, Cleanup: cleanup}}
	expect := func(answers map[Question]Answer, want string) Actions {
		t.Helper()
		status, actions := Next(&object, Observations{Repository: "mirror", Answers: answers})
		object.Status = status
		if got := status.Digests[0].Message; got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
		return actions
	}
	question := expect(nil, "is being cleaned up").Ask[0]
	for want, answer := range map[string]Answer{
		"awaits the registry's garbage collection": {},
		"stays while it is part of sha256:b":       {PartOf: "sha256:b"},
	} {
		expect(map[Question]Answer{question: answer}, want)
		expect(nil, want)
	}
}
