package gate

import (
	"net/http"
	"os"
	"testing"

	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

// neighbour returns another project with the same upstream and gate registry.
func (w *world) neighbour(name string) *world {
	other := *w
	other.project = name
	other.folder = w.t.TempDir()
	other.images = map[string]string{}
	other.advise("SAMPLE-1", "flawed")
	return &other
}

func TestAPruneLeavesWhatAnotherProjectUses(t *testing.T) {
	onEachRegistry(t, func(w *world) {
		billing := w.neighbour("billing")
		child := w.image(debian("a 1"))
		theirs := billing.update("app", w.layout.Index(child))
		ours := w.update("app", w.layout.Index(child, w.image(debian("a 2"))))
		w.update("app", w.image(debian("a 3")))

		w.remove(".outfit") // claims need no cache
		w.outfit("prune", "--yes").Exits(0).Says("removed ", "Left 1 image in use by project billing.")
		w.gone("app", ours)
		w.whole("mirror/app", theirs)
		w.whole("candidates/app", theirs)
	})
}

func TestTheLastProjectToLeaveAnImageRemovesIt(t *testing.T) {
	onEachRegistry(t, func(w *world) {
		billing := w.neighbour("billing")
		shared := w.update("app", w.image(debian("a 1")))
		billing.update("app", shared)

		next := w.update("app", w.image(debian("a 2")))
		w.outfit("prune", "--yes", "--json").Exits(0).Says(`"billing"`).Lacks("removed")
		w.whole("mirror/app", shared)

		billing.update("app", next)
		billing.outfit("prune", "--yes").Exits(0).Says("removed ").Lacks("Left")
		w.gone("app", shared)
		w.admitted("app", next)
		for _, project := range []string{"shop", "billing"} {
			if w.tagged("candidates/app", "claim-"+shared.Digest.Encoded()[:32]+"-"+project) != "" {
				w.t.Errorf("%s's claim outlived the image", project)
			}
		}
	})
}

// Neither 0.1.0 nor a login that can't write them leaves claims.
func TestAnUnclaimedImageIsRemovedOnlyByACheckoutThatUsedIt(t *testing.T) {
	onEachRegistry(t, func(w *world) {
		w.registry.Inject(registrytest.On("^PUT .*/manifests/claim-", 1000, registrytest.Refuse(http.StatusForbidden, "DENIED")))
		billing := w.neighbour("billing")
		theirs := billing.publish("app", w.image(debian("a 1")))
		billing.outfit("mirror").Exits(0).Says("refuses this project's claims")
		ours := w.update("app", w.image(debian("a 2")))
		w.update("app", w.image(debian("a 3")))

		w.outfit("prune", "--yes").Exits(0).Says("Left 1 image that no project claims")
		w.gone("app", ours)
		w.whole("mirror/app", theirs)
	})
}

// A project is copied for staging, with its name and its cache.
func TestAPruneLeavesWhatACopyOfTheProjectUses(t *testing.T) {
	onEachRegistry(t, func(w *world) {
		w.rest = "nodes: {web: {local: true, root: production}}\n"
		shared := w.update("app", w.image(debian("a 1")))
		staging := w.neighbour("shop")
		staging.rest = "nodes: {web: {local: true, root: staging}}\n"
		imagetest.Check(os.CopyFS(staging.path(".outfit"), os.DirFS(w.path(".outfit"))))
		staging.update("app", shared)

		next := staging.update("app", w.image(debian("a 2")))
		staging.outfit("prune", "--yes").Exits(0).Says("Left 1 image in use by project shop with other nodes.")
		w.whole("mirror/app", shared)

		w.rest = "nodes: {web: {local: true, root: production}, db: {local: true, root: added}}\n"
		w.update("app", next)
		w.outfit("prune", "--yes").Exits(0).Says("removed ").Lacks("Left")
		w.gone("app", shared)
	})
}

func TestClaimsFromBeforeAProjectHadNodesAreItsOwn(t *testing.T) {
	onEachRegistry(t, func(w *world) {
		old := w.update("app", w.image(debian("a 1")))
		w.rest = "nodes: {web: {local: true, root: node}}\n"
		w.update("app", w.image(debian("a 2")))

		w.outfit("prune", "--yes").Exits(0).Says("removed ").Lacks("Left")
		w.gone("app", old)
	})
}
