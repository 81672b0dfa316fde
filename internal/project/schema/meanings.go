package schema

import (
	"cmp"
	_ "embed" // for keys.txt
	"strings"
	"sync"
)

// keysText has a line "[BLOCK] TITLE" for each block, and under it "KEY MEANING". The block * has
// the keys that mean the same in several.
//
//go:embed keys.txt
var keysText string

// meanings are by BLOCK.KEY, and titles by BLOCK.
var meanings = sync.OnceValue(func() map[string]string {
	all := map[string]string{}
	block := ""
	for line := range strings.Lines(keysText) {
		switch name, meaning, _ := strings.Cut(strings.TrimSpace(line), " "); {
		case name == "":
		case name[0] == '[':
			block = strings.Trim(name, "[]")
			all[block] = meaning
		default:
			all[block+"."+name] = meaning
		}
	}
	return all
})

func meaningOf(block, key string) string {
	return cmp.Or(meanings()[block+"."+key], meanings()["*."+key])
}
