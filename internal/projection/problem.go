package projection

import (
	"fmt"
	"slices"
	"strings"
)

// Problem is something to tell the owner of a projection.
type Problem struct {
	// Reason is one of the reasons in v1alpha1. Message says what to do.
	Reason, Message string
}

func (p *Problem) Error() string { return p.Message }

// Problemf returns a Problem with a formatted message.
func Problemf(reason, format string, args ...any) *Problem {
	return &Problem{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// QuoteKeys lists the first few of some keys for a message.
func QuoteKeys(keys []string) string {
	const few = 5
	keys = slices.Compact(slices.Sorted(slices.Values(keys)))
	var quoted []string
	for _, key := range keys[:min(few, len(keys))] {
		quoted = append(quoted, fmt.Sprintf("%.100q", key))
	}
	if len(keys) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(quoted, ", "), len(keys)-few)
	}
	return strings.Join(quoted, ", ")
}

// Clip shortens a message to the 1,024 bytes that an event or a status holds.
func Clip(message string) string {
	const limit, more = 1024, "..."
	if len(message) <= limit {
		return message
	}
	return strings.ToValidUTF8(message[:limit-len(more)], "") + more
}
