package operator

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/outfit/outfit/internal/project/spec"
)

func parse(line string) (*settings, error) {
	s := &settings{}
	flags := s.flags(false)
	if err := flags.Parse(strings.Fields(line)); err != nil {
		return s, err
	}
	return s, s.check(flags)
}

func TestAFlagThatIsMissingOrWouldDoNothingIsRefused(t *testing.T) {
	for line, want := range map[string]string{ //nolint:gosec // these flags name a Secret, and hold none
		"": "",
		"--executor JOB --image i --registry-secret s": "",
		"--executor argo --prepare-template t":         "",
		"--upgrades --image i --drain-timeout 1m":      "",
		"--webhook w --own-namespace n --image i":      "",
		"stray":                "takes no arguments",
		"--executor cron":      "one of inline, job and argo",
		"--executor job":       "Jobs need --image",
		"--upgrades":           "Jobs need --image",
		"--image i":            "--image has no effect",
		"--registry-secret s":  "--registry-secret has no effect without --executor job",
		"--cleanup-template t": "--cleanup-template has no effect without --executor argo",
		"--step-timeout 1m":    "--step-timeout has no effect without --upgrades",
		"--exempt-image i":     "--exempt-image has no effect without --webhook",
		"--own-namespace n":    "--own-namespace has no effect",
		"--poll-interval 0s":   "an interval must be more than 0",
		"--deadline 0s":        "1s at least",
	} {
		if _, err := parse(line); (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %q", line, err, want)
		}
	}
}

func TestJobsAreWatchedOnlyWhereTheyMayRun(t *testing.T) {
	for line, want := range map[string][]string{
		"--executor job":                             nil,
		"--executor job --upgrades":                  nil,
		"--upgrades":                                 {"kube-system"},
		"--upgrades --namespace shop":                {"kube-system"},
		"--executor job --upgrades --namespace shop": {"kube-system", "shop"},
	} {
		s, err := parse(line + " --image i")
		if err != nil {
			t.Fatal(err)
		}
		got := []string{"no entry for Jobs"}
		for object, options := range s.cacheOptions().ByObject {
			if _, isJob := object.(*batchv1.Job); isJob {
				got = slices.Sorted(maps.Keys(options.Namespaces))
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestAProxyWithALoginIsNotGivenToJobs(t *testing.T) {
	t.Setenv("HTTPS_PROXY", "http://me:password@127.0.0.1:3128")
	t.Setenv("HTTP_PROXY", "http://127.0.0.1:3128")
	t.Setenv("NO_PROXY", "")
	if env := new(settings).jobs().Env; len(env) != 1 || env[0].Name != "HTTP_PROXY" {
		t.Errorf("Jobs get %v", env)
	}
}

func TestASignatureMustNameAnUpstreamRepository(t *testing.T) {
	for pattern, valid := range map[string]bool{
		"*": true, "ghcr.io/shop/*": true, "localhost/app": true, "registry:5000/app": true,
		"nginx": false, "shop/app": false, "docker.io/library/nginx:1": false,
	} {
		if err := checkPatterns(spec.Gate{Signatures: []spec.Signature{{Image: pattern}}}); (err == nil) != valid {
			t.Errorf("%s: got %v", pattern, err)
		}
	}
}
