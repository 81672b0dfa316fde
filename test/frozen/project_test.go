package frozen

import (
	"os"
	"testing"

	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content/oci"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestProjectsAreValidAndTheirLocksStayAsTheyAre(t *testing.T) {
	eachVersion(t, func(_ *testing.T, s *site) {
		s.outfit("every-key/alternatives", "check").Exits(0)
		for project, counts := range map[string]string{"shop": "2 nodes, 4 modules, 3 images", "every-key": "3 nodes, 6 modules, 4 images"} {
			locked := s.read(project + "/outfit.lock")
			s.outfit(project, "check").Exits(0).Says("is valid: " + counts)
			s.outfit(project, "lock", "--check").Exits(0)
			s.outfit(project, "lock").Exits(0)
			s.holds(map[string]string{project + "/outfit.lock": locked})
		}
	})
}

func TestPublishedModulesResolveToTheirLockedDigests(t *testing.T) {
	eachVersion(t, func(t *testing.T, s *site) {
		layout := imagetest.Must(oci.NewFromFS(t.Context(), os.DirFS(s.path("registry"))))
		imagetest.Must(oras.Copy(t.Context(), layout, issueTag, s.serve().Repository(issueRepository), issueTag, oras.DefaultCopyOptions))
		locked := s.read("shop/outfit.lock")
		s.remove("shop/.outfit/modules")
		s.shop("lock", "--update", "motd", "issue")
		s.holds(map[string]string{"shop/outfit.lock": locked})
		s.shop("check").Says("is valid: 2 nodes, 4 modules")
	})
}
