package lsm

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/appstate-dev/appstate/internal/format"
)

// A retired run is kept for a minute, for a backup tool that has read the AppState and not yet
// its segments. The note in [format.RetainedAnnotation] says until when.
const (
	// retention is a minute, and some time for the commit that retires a run to land.
	retention = 65 * time.Second
	// retentionStep is what the times are rounded up to, so that few differ.
	retentionStep = 10 * time.Second
	// maxRetained leaves room below maxUnsettled for a merge of all runs.
	maxRetained = maxUnsettled - 64
)

// short returns enough of an id to tell one manifest's runs apart.
func short(id format.RunID) string { return string(id[:8]) }

// retainedUntil returns a time in Unix seconds for each retired run that is still kept at now.
func retainedUntil(m *format.Manifest, note string, now time.Time) map[format.RunID]int64 {
	marks := map[string]int64{}
	for mark := range strings.FieldsSeq(note) {
		run, seconds, _ := strings.Cut(mark, ":")
		marks[run], _ = strconv.ParseInt(seconds, 10, 64)
	}
	kept, until := map[format.RunID]int64{}, int64(0)
	for _, names := range m.Retired {
		if seconds, marked := marks[short(names.ID)]; marked {
			until = seconds
		}
		// A time that is far ahead comes from a wrong clock.
		if until > now.Unix() && until < now.Add(5*retention).Unix() {
			kept[names.ID] = until
		}
	}
	return kept
}

// Garbage returns the retired runs that are no longer kept. Near the manifest's bound, that
// includes the oldest of the others.
func Garbage(m *format.Manifest, note string, now time.Time) (garbage []format.RunSegments) {
	retired := m.Retired
	if len(retired) == 0 {
		return nil
	}
	kept := retainedUntil(m, note, now)
	for i, names := range retired {
		if kept[names.ID] == 0 || len(retired)-i > maxRetained {
			garbage = append(garbage, names)
		}
	}
	return garbage
}

// RetainedNote returns the note that follows an edit of the manifest. It keeps the runs that the
// edit has taken off the list, and those that the earlier note keeps.
func RetainedNote(before, next *format.Manifest, note string, now time.Time) string {
	var (
		marks []string
		last  int64
	)
	kept := retainedUntil(before, note, now)
	for _, names := range next.Retired {
		until := kept[names.ID]
		if before.FindRun(names.ID) >= 0 {
			until = now.Add(retention + retentionStep).Truncate(retentionStep).Unix()
		}
		if until > last {
			marks, last = append(marks, fmt.Sprintf("%s:%d", short(names.ID), until)), until
		}
	}
	return strings.Join(marks, " ")
}
