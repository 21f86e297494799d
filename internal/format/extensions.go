package format

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

// The features that this build knows.
const (
	featurePacked     = "packed"
	featureFolders    = "folders"
	featureAttributes = "attributes"
	featureRevisions  = "revisions"
	featureSessions   = "sessions"
)

// CheckFeatures fails with [ErrUnsupported] unless this build knows all that are named.
func CheckFeatures(names string) error {
	for name := range strings.FieldsSeq(names) {
		if !slices.Contains([]string{featurePacked, featureFolders, featureAttributes, featureRevisions, featureSessions}, name) {
			return fmt.Errorf("the AppState uses %.64q, which is %w by this program: upgrade it", name, ErrUnsupported)
		}
	}
	return nil
}

// splitExtensions returns the members that this build knows, which share memory with the
// whole text, and the JSON of the others.
func splitExtensions(object gjson.Result) (e v1alpha1.Extensions, passThrough string) {
	texts := textsOf(&e)
	passThrough = members(object, func(name string, value gjson.Result) bool {
		switch i := slices.IndexFunc(texts, func(t namedText) bool { return t.name == name }); {
		case i >= 0:
			*texts[i].text = value.Str
		case name == "sequence":
		case name == "tokens":
			e.Tokens = value.Int()
		case name == "packed":
			for _, prefix := range value.ForEach {
				e.Packed = append(e.Packed, strings.Clone(prefix.Str))
			}
		default:
			return true
		}
		return false
	})
	return e, passThrough
}

type namedText struct {
	name string
	text *string
}

func textsOf(e *v1alpha1.Extensions) []namedText {
	return []namedText{
		{"readers", &e.Readers}, {"writers", &e.Writers}, {"sessions", &e.Sessions}, {"attributes", &e.Attributes},
		{"revisions", &e.Revisions}, {"totals", &e.Totals}, {"journal", &e.Journal}, {"segments", &e.Segments},
		{"receipts", &e.Receipts},
	}
}

// HasExtensions reports whether an object with this content has that field, or needs it.
func (e *Envelope) HasExtensions(content Usage) bool {
	return e.hadExtensions || content.attributeBytes > 0 || content.ExtensionBytes > 0 || e.Indexes.Kept() || e.Tokens != 0 || e.Receipts.Exist()
}

// Extensions returns that field, as a commit stores it.
func (e *Envelope) Extensions(c Content) v1alpha1.Extensions {
	x := c.Extensions
	x.Sequence, x.Tokens, x.Revisions, x.Receipts = e.Ledger.Commits.Sequence, e.Tokens, e.Indexes.text(e.Meta, e.ownPatches()), e.Receipts.text
	if e.Indexes.Kept() || c.Usage.HasAttributes() {
		x.Attributes = plainAttributesText(c.Plain, e.Indexes.Kept())
	}
	var features []string
	use := func(feature string, used bool) {
		if used {
			features = append(features, feature)
		}
	}
	use(featurePacked, x.Packed != nil)
	use(featureFolders, slices.Contains(x.Packed, v1alpha1.PackedFolders))
	x.Readers = strings.Join(features, " ")
	use(featureAttributes, x.Attributes != "")
	use(featureRevisions, x.Revisions != "")
	use(featureSessions, x.Sessions != "")
	x.Writers = strings.Join(features, " ")
	return x
}

func (e *Envelope) appendExtensions(out []byte, c Content) []byte {
	if !e.HasExtensions(c.Usage) {
		return out
	}
	x := e.Extensions(c)
	out = append(append(out, `"extensions":{`...), e.extensionsPassThrough...)
	out = strconv.AppendInt(append(out, `"sequence":`...), x.Sequence, 10)
	out = append(strconv.AppendInt(append(out, `,"tokens":`...), x.Tokens, 10), ',')
	if x.Packed != nil {
		prefixes, err := json.Marshal(x.Packed)
		must(err)
		out = append(append(append(out, `"packed":`...), prefixes...), ',')
	}
	for _, t := range textsOf(&x) {
		if *t.text != "" {
			out = appendMember(out, t.name, *t.text)
		}
	}
	return closeObject(out)
}
