package repository

import (
	"errors"
	"os"
	"strings"
	"unicode"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project/spec"
)

// credential returns the value of a key, which is "" if it wasn't given.
func (o Options) credential(key string, written spec.Credential) (string, error) {
	value, err := written.Fill(o.Getenv)
	if err != nil {
		return "", fault.Invalid.Errorf("%s: %w", key, err)
	}
	value = strings.TrimRight(value, "\r\n")
	if strings.ContainsFunc(value, unicode.IsControl) {
		return "", fault.Invalid.Errorf("%s holds a line break or another control character", key)
	}
	return value, nil
}

// token returns what the file at auth_token_path holds, or "" if there is no such key.
func (o Options) token(written spec.Credential) (string, error) {
	path, err := o.credential("auth_token_path", written)
	if path == "" {
		return "", err
	}
	data, err := os.ReadFile(o.Path(spec.LocalPath(path)))
	data = yamldoc.UTF8(data)
	token := strings.TrimSpace(string(data))
	switch {
	case err != nil: // the path isn't shown, in case the token itself was put there
		return "", fault.Invalid.Errorf("the file at auth_token_path can't be read: %w", errors.Unwrap(err))
	case yamldoc.CheckEncoding(data) != nil:
		return "", fault.Invalid.Errorf("the file at auth_token_path: %w", yamldoc.ErrUnmarkedUTF16)
	case token == "" || strings.ContainsFunc(token, unicode.IsControl):
		return "", fault.Invalid.Errorf("the file at auth_token_path must hold a token, on one line")
	default:
		return token, nil
	}
}
