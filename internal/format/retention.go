package format

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// RetainedAnnotation says until when retired runs are kept, for a backup tool that has read the
// AppState and not yet its segments. It is a series of "RUN:SECONDS". Each time holds from its
// run on, in the order of [Manifest.Retired], until the next.
const RetainedAnnotation = "appstate.dev/retained"

const (
	// retention is a minute, and some time for the commit that retires a run to land.
	retention = 65 * time.Second
	// retentionStep is what the times are rounded up to, so that few differ.
	retentionStep = 10 * time.Second
	// maxRetained leaves room below maxUnsettled for a merge of all runs.
	maxRetained = maxUnsettled - 64
)

// short returns enough of an id to tell one manifest's runs apart.
func (id RunID) short() string { return string(id[:8]) }

// retainedUntil returns a time in Unix seconds for each retired run that is still kept at now.
func (o *Object) retainedUntil(now time.Time) map[RunID]int64 {
	marks := map[string]int64{}
	for mark := range strings.FieldsSeq(o.Meta.retained) {
		run, seconds, _ := strings.Cut(mark, ":")
		marks[run], _ = strconv.ParseInt(seconds, 10, 64)
	}
	kept, until := map[RunID]int64{}, int64(0)
	for _, names := range o.Keys.Packed.Retired {
		if seconds, marked := marks[names.ID.short()]; marked {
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
func (o *Object) Garbage(now time.Time) (garbage []Names) {
	retired := o.Keys.Packed.Retired
	if len(retired) == 0 {
		return nil
	}
	kept := o.retainedUntil(now)
	for i, names := range retired {
		if kept[names.ID] == 0 || len(retired)-i > maxRetained {
			garbage = append(garbage, names)
		}
	}
	return garbage
}

// retainedNote returns the annotation for the manifest that follows the draft's. It keeps the
// runs that this edit takes off the list, and those that are kept already.
func (d *Draft) retainedNote(next *Manifest) string {
	var (
		marks []string
		last  int64
	)
	kept := d.retainedUntil(d.Time)
	for _, names := range next.Retired {
		until := kept[names.ID]
		if d.Keys.Packed.run(names.ID) >= 0 {
			until = d.Time.Add(retention + retentionStep).Truncate(retentionStep).Unix()
		}
		if until > last {
			marks, last = append(marks, fmt.Sprintf("%s:%d", names.ID.short(), until)), until
		}
	}
	return strings.Join(marks, " ")
}
