// Package abridge shortens the lists that go into messages.
package abridge

import (
	"errors"
	"fmt"
	"slices"
)

// List returns the first most items. If there are others, a last item such as
// "and 3 more" stands for them.
func List(items []string, most int) []string {
	return cut(items, most, func(rest string) string { return rest })
}

// Errors joins the first most errors, and counts the others as List does.
func Errors(errs []error, most int) error {
	return errors.Join(cut(errs, most, errors.New)...)
}

func cut[T any](items []T, most int, makeItem func(string) T) []T {
	if len(items) <= most {
		return items
	}
	rest := fmt.Sprintf("and %d more", len(items)-most)
	return append(slices.Clip(items[:most]), makeItem(rest))
}
