package httpx

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

// minAdvance is how much a broken download must have gained for its try not to count.
const minAdvance = 1 << 20

// Partial is the start of a file, kept from a download that broke off.
type Partial struct {
	// IfRange and Size are those of the Content that it came from.
	IfRange string `json:"if_range"`
	Size    int64  `json:"size"`
	// Length is how many bytes were kept.
	Length int64 `json:"-"`
}

// Resume hands a URL's content to use, or returns ErrUnchanged if have still describes it. Before
// each try it asks kept what has arrived so far. The content continues from there if the server
// shows that its file is still the same, and otherwise starts at 0.
func (t *Transport) Resume(ctx context.Context, address string, have Validators, kept func() Partial, use func(Content) error) error {
	return t.retryBroken(ctx, func() (outcome, error) {
		before := kept()
		response, err := t.requestRest(ctx, address, have, before)
		if err != nil {
			return unanswered, err
		}
		err = t.deliver(response, use)
		if response.StatusCode == http.StatusPartialContent && kept().Length >= before.Length+minAdvance {
			return advanced, err
		}
		return answered, err
	})
}

// requestRest returns either exactly what the partial file lacks, or the whole file.
func (t *Transport) requestRest(ctx context.Context, address string, have Validators, partial Partial) (*http.Response, error) {
	// A range can't be empty, so a file that is complete asks for its last byte again.
	offset := min(partial.Length, partial.Size-1)
	if partial.IfRange == "" || offset <= 0 {
		return t.request(ctx, http.MethodGet, address, have, http.Header{})
	}
	header := http.Header{}
	header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	header.Set("If-Range", partial.IfRange)
	response, err := t.request(ctx, http.MethodGet, address, have, header)
	if err == nil && (response.StatusCode == http.StatusOK || continues(response, partial, offset)) {
		return response, nil
	}
	if err == nil {
		_ = response.Body.Close() // it is the wrong part, or part of another edition
	} else if !errors.Is(err, StatusError(http.StatusRequestedRangeNotSatisfiable)) {
		return nil, err
	}
	return t.request(ctx, http.MethodGet, address, have, http.Header{})
}

// continues checks the edition too, since some servers honour Range and ignore If-Range.
func continues(response *http.Response, partial Partial, offset int64) bool {
	rest := fmt.Sprintf("bytes %d-%d/%d", offset, partial.Size-1, partial.Size)
	return response.Header.Get("Content-Range") == rest && ifRangeOf(response) == partial.IfRange
}

// DownloadPrefix is Download for a caller that needs only the first length bytes. A server
// may send the whole file instead.
func (t *Transport) DownloadPrefix(ctx context.Context, address string, length int64, use func(Content) error) error {
	return t.retryBroken(ctx, func() (outcome, error) {
		header := http.Header{}
		header.Set("Range", fmt.Sprintf("bytes=0-%d", length-1))
		response, err := t.request(ctx, http.MethodGet, address, Validators{}, header)
		if err != nil {
			return unanswered, err
		}
		return answered, t.deliver(response, func(content Content) error {
			if response.StatusCode == http.StatusPartialContent && (content.Offset != 0 || content.Size == 0) {
				return errors.New("the server answers with another range than was asked for")
			}
			return use(content)
		})
	})
}

// contentOf describes a response's content. A Content-Range that can't be read leaves its size 0.
func contentOf(response *http.Response) Content {
	content := Content{Size: max(response.ContentLength, 0), Validators: validatorsOf(response)}
	if response.StatusCode == http.StatusPartialContent {
		var last int64
		_, err := fmt.Sscanf(response.Header.Get("Content-Range"), "bytes %d-%d/%d", &content.Offset, &last, &content.Size)
		if err != nil {
			return Content{}
		}
	}
	if content.Size > 0 {
		content.IfRange = ifRangeOf(response)
	}
	return content
}

// ifRangeOf returns the response's strong validator, if it has one. A date is strong only once
// its second has passed, as the file may change again within it (RFC 9110, 8.8.2.2 and 13.1.5).
func ifRangeOf(response *http.Response) string {
	validators := validatorsOf(response)
	if strings.HasPrefix(validators.ETag, `"`) {
		return validators.ETag
	}
	sent, err := http.ParseTime(response.Header.Get("Date"))
	if err != nil || validators.ETag != "" || validators.LastModified.IsZero() || !sent.After(validators.LastModified) {
		return ""
	}
	return validators.LastModified.UTC().Format(http.TimeFormat)
}
