package scan

import (
	"bufio"
	"bytes"
	"hash/crc32"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/scan/osv"
)

// GoProgram is what decides which advisories apply to a Go program.
type GoProgram struct {
	// Module is the path of its main module. ModuleVersion is empty if that has none.
	Module, ModuleVersion string
	// UnversionedModule is the path of its main module, if that has no version.
	UnversionedModule string
	// OS and Architecture are empty if it doesn't say.
	OS, Architecture string
	// Functions are the sorted hashes of its packages and their functions, or nil if its function
	// table can't be read. A collision can only make an advisory apply.
	Functions []uint32
	// Forks are the modules that replace others. Their code goes by the others' import paths.
	Forks []string
}

// notAffected returns why a module's flaw, which is confined to imports, isn't in the program, or "".
func (p *GoProgram) notAffected(module string, imports []osv.GoImport) string {
	if p == nil || len(imports) == 0 {
		return ""
	}
	allows := func(list []string, value string) bool {
		return len(list) == 0 || value == "" || slices.Contains(list, value)
	}
	here := slices.DeleteFunc(slices.Clone(imports), func(i osv.GoImport) bool {
		return !allows(i.GOOS, p.OS) || !allows(i.GOARCH, p.Architecture)
	})
	switch {
	case len(here) == 0:
		return "it is only for " + strings.Join(slices.Concat(imports[0].GOOS, imports[0].GOARCH), ", ")
	case p.Functions == nil, slices.Contains(p.Forks, module):
		return ""
	case slices.ContainsFunc(here, func(i osv.GoImport) bool { return !isInModule(i.Path, module) || p.has(i) }):
		return ""
	default:
		return "the program doesn't contain the vulnerable code"
	}
}

// isInModule guards against a record that misspells a package, which no program would then seem to have.
func isInModule(importPath, module string) bool {
	return importPath != "" && (module == goStandardLibrary || strings.HasPrefix(importPath+"/", module+"/"))
}

func (p *GoProgram) has(imported osv.GoImport) bool {
	contains := func(symbol string) bool {
		_, found := slices.BinarySearch(p.Functions, symbolHash(imported.Path, symbol))
		return found
	}
	return len(imported.Symbols) == 0 && contains("") || slices.ContainsFunc(imported.Symbols, contains)
}

// symbolHash takes the symbol "" for the package itself.
func symbolHash(importPath, symbol string) uint32 {
	return crc32.ChecksumIEEE([]byte(importPath + "\x00" + symbol))
}

// These start a function table, and are named after the version of Go that brought its layout.
const (
	tableOfGo116 = 0xfffffffa
	tableOfGo118 = 0xfffffff0
	tableOfGo120 = 0xfffffff1
)

// maxFunctionNameBytes is several times what the largest programs have.
const maxFunctionNameBytes = 256 << 20

// functionNames returns where the names are in the function table that starts at offset. Since Go 1.16 they lie
// together, those of inlined functions among them, which debug/gosym doesn't list. Stripping keeps the table.
func functionNames(f *elfFile, offset int64) (span, bool) {
	const fixedBytes, mostHeaderBytes = 8, 128
	header := make([]byte, mostHeaderBytes)
	if _, err := f.r.ReadAt(header, offset); err != nil {
		return span{}, false
	}
	var wordsBefore int
	switch f.order.Uint32(header) {
	case tableOfGo116:
		wordsBefore = 2
	case tableOfGo118, tableOfGo120:
		wordsBefore = 3
	default:
		return span{}, false
	}
	word := func(n int) int64 { return f.word(header, fixedBytes+4*n, fixedBytes+8*n) }
	start := word(wordsBefore)
	end := word(wordsBefore + 1)
	isSound := header[4] == 0 && header[5] == 0 && int(header[7]) == f.pick(4, 8) &&
		start <= mostHeaderBytes && start < end && end <= maxFunctionNameBytes
	return span{offset + start, offset + end}, isSound
}

// findFunctionNames looks for the table in its section or else, where a C linker has merged that away, among the constants.
func (x *indexer) findFunctionNames(f *elfFile, sections map[string]section) (span, bool) {
	for _, name := range functionTableSections {
		if table, found := sections[name]; found {
			return functionNames(f, table.start)
		}
	}
	constants := sections[relocatedSection]
	for offset := constants.start; offset < constants.end; offset += int64(len(x.window)) {
		window := x.window[:min(constants.end-offset, int64(len(x.window)))]
		if _, err := f.r.ReadAt(window, offset); err != nil {
			return span{}, false
		}
		for at := 0; at+4 <= len(window); at += 4 {
			if magic := f.order.Uint32(window[at:]); magic != tableOfGo116 && magic != tableOfGo118 && magic != tableOfGo120 {
				continue
			}
			if names, found := functionNames(f, offset+int64(at)); found {
				return names, true
			}
		}
	}
	return span{}, false
}

// readFunctions returns a GoProgram's Functions. mainPath is the import path of its package main.
func (x *indexer) readFunctions(f *elfFile, sections map[string]section, mainPath string) []uint32 {
	where, found := x.findFunctionNames(f, sections)
	if !found {
		return nil
	}
	names := bufio.NewScanner(io.NewSectionReader(f.r, where.start, where.end-where.start))
	names.Buffer(x.window, maxMetadataBytes)
	names.Split(splitAtNUL)
	var hashes []uint32
	previous := ""
	for names.Scan() && len(hashes) < x.budget/4 {
		importPath, symbols := parseFunctionName(names.Text())
		if importPath == "main" && mainPath != "" {
			importPath = mainPath
		}
		if importPath != previous {
			hashes = append(hashes, symbolHash(importPath, ""))
			previous = importPath
		}
		for _, symbol := range symbols {
			hashes = append(hashes, symbolHash(importPath, symbol))
		}
	}
	// Every program has this function, so a table without it wasn't understood, or was obfuscated.
	if names.Err() != nil || len(hashes) >= x.budget/4 || !slices.Contains(hashes, symbolHash("runtime", "main")) {
		return nil
	}
	slices.Sort(hashes)
	hashes = slices.Clone(slices.Compact(hashes))
	x.budget -= 4 * len(hashes)
	return hashes
}

func splitAtNUL(data []byte, atEOF bool) (advance int, token []byte, _ error) {
	if end := bytes.IndexByte(data, 0); end >= 0 {
		return end + 1, data[:end], nil
	}
	if atEOF && len(data) > 0 {
		return len(data), data, nil
	}
	return 0, nil, nil
}

// parseFunctionName takes a name as the linker has it, such as net/http.(*Server).Serve.func1, and returns the
// symbols that advisories may mean by it: Server and Server.Serve. A closure counts as its function.
func parseFunctionName(name string) (importPath string, symbols []string) {
	if open, end := strings.IndexByte(name, '['), strings.LastIndexByte(name, ']'); open >= 0 && end > open {
		name = name[:open] + name[end+1:] // type arguments
	}
	lastPart := strings.LastIndexByte(name, '/') + 1
	dot := strings.IndexByte(name[lastPart:], '.')
	if dot < 0 {
		return "", nil
	}
	importPath = name[:lastPart+dot]
	if unescaped, err := url.PathUnescape(importPath); err == nil { // the last part of a path has %2e for a dot
		importPath = unescaped
	}
	if _, vendored, found := strings.Cut("/"+importPath, "/vendor/"); found {
		importPath = vendored
	}
	symbol, _, _ := strings.Cut(name[lastPart+dot+1:], "-") // a method value ends in -fm, a loop's body in -range1
	first, rest, hasMore := strings.Cut(symbol, ".")
	first = strings.Trim(first, "(*)")
	if !hasMore {
		return importPath, []string{first}
	}
	second, _, _ := strings.Cut(rest, ".")
	return importPath, []string{first, first + "." + second}
}
