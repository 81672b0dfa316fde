package parallel

import (
	"errors"
	"slices"
	"strconv"
	"testing"
)

func TestEachResultAndErrorIsInItsItemsPlace(t *testing.T) {
	numbers, errs := Try([]string{"1", "x", "3"}, 2, strconv.Atoi)
	if !slices.Equal(numbers, []int{1, 0, 3}) || errs[0] != nil || !errors.Is(errs[1], strconv.ErrSyntax) || errs[2] != nil {
		t.Errorf("got %v and %v", numbers, errs)
	}
}
