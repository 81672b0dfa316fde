package dockerfile

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/outfit/outfit/internal/oci"
)

// variables is a shell.EnvGetter.
type variables map[string]string

func (v variables) Get(name string) (string, bool) {
	value, isSet := v[name]
	return value, isSet
}

func (v variables) Keys() []string { return slices.Sorted(maps.Keys(v)) }

// builtins returns the variables that a FROM has without an ARG.
func builtins(options Options) variables {
	v := variables{"TARGETSTAGE": cmp.Or(options.Target, "default")}
	for prefix, platform := range map[string]oci.Platform{"TARGET": options.Platform, "BUILD": options.Native} {
		v[prefix+"PLATFORM"] = platform.String()
		v[prefix+"OS"] = platform.OS
		v[prefix+"ARCH"] = platform.Architecture
		v[prefix+"VARIANT"] = platform.Variant
	}
	for name, value := range v {
		v[name] = cmp.Or(options.Args[name], value)
	}
	return v
}

// declare reads the words of an ARG, each NAME or NAME=DEFAULT.
func (v variables) declare(lexer *shell.Lex, words []string, args map[string]string) error {
	for _, word := range words {
		name, written, hasDefault := strings.Cut(word, "=")
		if value, given := args[name]; given {
			v[name] = value
		} else if hasDefault {
			value, _, err := lexer.ProcessWord(written, v)
			if err != nil {
				return err
			}
			v[name] = value
		}
	}
	return nil
}
