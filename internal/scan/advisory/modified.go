package advisory

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/base/httpx"
	"github.com/outfit/outfit/internal/base/yamldoc"
)

// listName is the file in which a mirror lists every record, newest first, as lines of "time,id".
// The one at its root has ids such as Go/GO-2024-1234, and each ecosystem has its own with bare ids.
const listName = "modified_id.csv"

// listed is one line of such a list.
type listed struct {
	id       string
	modified time.Time
}

// errEnough ends the reading of a list early.
var errEnough = errors.New("the rest of the list isn't needed")

// readList calls visit with each line. It returns errCut if content was only the start of the list,
// and then leaves out the last line, which may be cut.
func readList(content httpx.Content, visit func(listed) error) error {
	lines := bufio.NewReaderSize(content, 16<<10)
	var read int64
	for number := 1; ; number++ {
		line, err := lines.ReadSlice('\n')
		read += int64(len(line))
		last := errors.Is(err, io.EOF)
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			return malformedLine(number)
		case last && read < content.Size:
			return errCut
		case err != nil && !last:
			return err
		}
		if err := visitLine(line, number, visit); err != nil || last {
			return err
		}
	}
}

var errCut = errors.New("only the start of the list was sent")

func visitLine(line []byte, number int, visit func(listed) error) error {
	text := strings.TrimSpace(string(yamldoc.UTF8(line)))
	if text == "" {
		return nil
	}
	date, id, _ := strings.Cut(text, ",")
	modified, err := time.Parse(time.RFC3339, date)
	if err != nil || id == "" {
		return malformedLine(number)
	}
	return visit(listed{id: id, modified: modified})
}

func malformedLine(number int) error {
	return fmt.Errorf("its line %d is not a time, a comma and an id", number)
}

// isAbsent counts a refusal too, since that is how many object stores answer for a missing file.
func isAbsent(err error) bool {
	status, answered := errors.AsType[httpx.StatusError](err)
	return answered && status >= http.StatusBadRequest && !httpx.IsBusy(int(status))
}
