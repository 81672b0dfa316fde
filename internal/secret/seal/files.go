package seal

import (
	"errors"
	"strings"
)

// filesLabel starts what Files seals, so that a node hands back nothing else that is sealed to it.
const filesLabel = "outfit private files\n"

// Files seals the private files of one of a node's releases to that node.
func Files(document []byte, key string) (string, error) {
	return ToNodes(filesLabel+string(document), key)
}

// OpenFiles returns what Files was given.
func (k *NodeKeys) OpenFiles(sealed string) ([]byte, error) {
	opened, err := Open(sealed, k.identity)
	if err != nil {
		return nil, err
	}
	document, isFiles := strings.CutPrefix(opened, filesLabel)
	if !isFiles {
		return nil, errors.New("it holds something other than private files")
	}
	return []byte(document), nil
}
