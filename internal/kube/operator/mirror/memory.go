package mirror

import (
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/outfit/outfit/api/v1alpha1"
)

// memory is what is known of an object beyond its status. Losing it costs only requests.
type memory struct {
	uid types.UID
	// superseded is the version that this process last replaced, which its cache may still show.
	superseded string
	refusal    map[string]string
	watches    watches
}

func (r *reconciler) memoryOf(object *api.MirroredImage) *memory {
	key := client.ObjectKeyFromObject(object)
	r.mu.Lock()
	m := r.memories[key]
	r.mu.Unlock()
	if m != nil && m.uid == object.UID {
		return m
	}
	r.forget(key)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.memories[key] = &memory{uid: object.UID, watches: watches{}}
	return r.memories[key]
}

func (r *reconciler) forget(key types.NamespacedName) {
	r.inline.Forget(key)
	r.mu.Lock()
	defer r.mu.Unlock()
	if m := r.memories[key]; m != nil {
		m.watches.keepOnly(nil)
	}
	delete(r.memories, key)
}
