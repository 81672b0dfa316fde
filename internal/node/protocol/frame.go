package protocol

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
)

const maxFrameBytes = 1 << 30

// Write sends a message as its length and its JSON.
func Write[T Request | Reply](w io.Writer, message T) error {
	data, err := json.Marshal(message)
	if err != nil {
		return err
	}
	if len(data) > maxFrameBytes {
		return fmt.Errorf("a message of %d bytes is past the limit of 1 GiB", len(data))
	}
	_, err = w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), data...)) //nolint:gosec // bounded above
	return err
}

// Read receives a message, and reads nothing past its end.
func Read[T Request | Reply](r io.Reader) (T, error) {
	var message T
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return message, err
	}
	if size > maxFrameBytes {
		return message, fmt.Errorf("a message of %d bytes is past the limit of 1 GiB", size)
	}
	// Memory is spent on what arrives, not on what is announced.
	data, err := io.ReadAll(io.LimitReader(r, int64(size)))
	if err != nil {
		return message, err
	}
	if len(data) < int(size) {
		return message, io.ErrUnexpectedEOF
	}
	return message, json.Unmarshal(data, &message)
}
