package volume

import "strings"

// Compose's labels on the volumes that it makes.
const (
	composeProjectLabel = "com.docker.compose.project"
	composeVolumeLabel  = "com.docker.compose.volume"
)

// OfCompose returns one of the engine's volumes as held, if Compose made it for the stack that a wanted one was imported from.
func OfCompose(source string, labels map[string]string, wanted []Volume) (Held, bool) {
	for _, v := range wanted {
		if v.Name != "" && isImportedAs(labels[composeProjectLabel], v.Module) && isImportedAs(labels[composeVolumeLabel], v.Name) {
			return Held{Volume: Volume{Source: source, Module: v.Module, Name: v.Name}, Compose: true}, true
		}
	}
	return Held{}, false
}

// isImportedAs allows for the underscores that a module's name can't have.
func isImportedAs(theirs, ours string) bool {
	return theirs == ours || strings.ReplaceAll(theirs, "_", "-") == ours
}

// lossesToCompose returns those of the modules that are new on the node.
func (a Assignment) lossesToCompose() []Loss {
	var losses []Loss
	for _, held := range a.inventory.Held {
		if !held.Compose || !held.HasData() {
			continue
		}
		for _, v := range a.Volumes {
			if v.Key() == held.Key() && (!v.Found.HasData() || v.isOutdatedCopyOf(held)) && a.arrives(v.Module) {
				losses = append(losses, Loss{Wanted: v, Data: held, Module: v.Module, Cause: Imported})
			}
		}
	}
	return losses
}
