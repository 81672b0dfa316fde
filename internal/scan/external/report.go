package external

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"
)

const checkVersion = "check that its version is one that Outfit supports"

func decodeReport[T any](data []byte) (report T, err error) {
	if len(bytes.TrimSpace(data)) == 0 {
		return report, errors.New("it gave no report; " + checkVersion)
	}
	if err := json.Unmarshal(data, &report); err != nil {
		return report, fmt.Errorf("its report can't be read: %w; %s", err, checkVersion)
	}
	return report, nil
}

func checkSubject(reported, wanted digest.Digest) error {
	if reported != wanted {
		return fmt.Errorf("its report is about %q, not %s; %s", reported, wanted, checkVersion)
	}
	return nil
}

func unknownSchema[T int | string](version T) error {
	return fmt.Errorf("its report has the unknown schema version %#v; %s", version, checkVersion)
}
