package format

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

// Document is the server's JSON, split into members but not yet decoded. That is enough
// to tell whether decoding is needed. Whatever an [Object] keeps of it is cloned, or
// one short key would keep the whole text in memory.
type Document struct {
	Meta Metadata

	data, binaryData, spec, leader, extensions gjson.Result

	stamps      string
	ledger      Ledger
	passThrough string
}

// Split reads the top level of a stored object.
func Split(object string) (*Document, error) {
	d := &Document{}
	d.passThrough = members(gjson.Parse(object), func(name string, value gjson.Result) (keep bool) {
		switch name {
		case "data":
			d.data = value
		case "binaryData":
			d.binaryData = value
		case "metadata":
			d.Meta = parseMetadata(value)
		case "ledger":
			d.splitLedger(value)
		case "spec":
			d.spec, keep = value, true
		case "leader":
			d.leader = value
		case "extensions":
			d.extensions = value
		default:
			keep = true
		}
		return keep
	})
	if d.Meta.UID == "" || d.Meta.ResourceVersion == "" {
		return nil, errors.New("the API server's reply has no uid or no resourceVersion")
	}
	return d, nil
}

// Decode returns the Object in the JSON of a stored one. Its packed keys can be read once
// the blocks that [Object.Missing] names have been loaded.
func Decode(object string) (*Object, error) {
	d, err := Split(object)
	if err != nil {
		return nil, err
	}
	o := d.Decode(Absent(""))
	return o, o.Damage
}

// members visits a JSON object's members, and returns the JSON of those to keep,
// each followed by a comma.
func members(object gjson.Result, keep func(name string, value gjson.Result) bool) string {
	var kept strings.Builder
	for name, value := range object.ForEach {
		if keep(name.Str, value) {
			kept.WriteString(name.Raw)
			kept.WriteByte(':')
			kept.WriteString(value.Raw)
			kept.WriteByte(',')
		}
	}
	return kept.String()
}

func (d *Document) splitLedger(object gjson.Result) {
	var (
		sequence int64
		commits  string
	)
	d.ledger.passThrough = members(object, func(name string, value gjson.Result) bool {
		switch name {
		case "sequence":
			sequence = value.Int()
		case "commits":
			commits = strings.Clone(value.Str)
		case "stamps":
			d.stamps = value.Str
		case "pauseMillis":
			d.ledger.Pause = boundedMillis(value.Int(), MaxPause)
		default:
			return true
		}
		return false
	})
	d.ledger.Commits = parseCommitLog(sequence, commits)
}

// HasContentOf reports whether the document is at this generation, and differs from o
// only in metadata and status. The server raises the generation for any other change.
func (d *Document) HasContentOf(o *Object, generation int64) bool {
	return d.Meta.UID == o.Meta.UID && d.Meta.Generation == generation && d.ledger.Commits.text == o.Ledger.Commits.text &&
		(o.contentHash == 0 || o.contentHash == d.contentHash())
}

var hashSeed = maphash.MakeSeed()

// contentHash tells apart two patches of one generation, which a restore of etcd can cause.
func (d *Document) contentHash() uint64 {
	return maphash.Comparable(hashSeed, [...]string{d.data.Raw, d.binaryData.Raw, d.spec.Raw, d.leader.Raw, d.extensions.Raw})
}

// Reuse returns the document's Object without decoding it, given one for which
// [Document.HasContentOf] holds.
func (d *Document) Reuse(o *Object) *Object {
	next := *o
	next.passThrough = d.passThrough
	return next.WithMetadata(d.Meta)
}

// ErrCorrupt means that what is stored cannot be read.
var ErrCorrupt = errors.New("the AppState is corrupt")

// ErrUnsupported means that this program or the cluster's CRDs are too old for a feature.
var ErrUnsupported = errors.New("not supported")

// Decode returns the document's Object, which shares its unchanged records with previous.
// If it has Damage, its leader record and its sessions are still the document's, or else
// empty, so that no one can miss the end of a term or a grant.
func (d *Document) Decode(previous *Object) *Object {
	o := &Object{Ledger: d.ledger, passThrough: d.passThrough, leaderText: strings.Clone(d.leader.Raw), contentHash: d.contentHash()}
	e, unknown := splitExtensions(d.extensions)
	o.hadExtensions, o.extensionsPassThrough, o.Unwritable = d.extensions.Exists(), unknown, checkFeatures(e.Writers)
	o.Sessions, o.Tokens = previous.Sessions, e.Tokens

	var err error
	if e.Sessions != previous.Sessions.text {
		o.Sessions, err = ParseSessions(e.Sessions)
	}
	err = cmp.Or(unmarshal("leader", d.leader, &o.Leader), err)
	if unsupported := checkFeatures(e.Readers); unsupported != nil {
		return o.Damaged(unsupported, previous).WithMetadata(d.Meta)
	}
	if err == nil {
		err = unmarshal("spec", d.spec, &o.Spec)
	}
	if err == nil {
		err = d.decodeKeys(o, &e, previous)
	}
	if err != nil {
		o = o.Damaged(fmt.Errorf("%w: %w: correct that with kubectl edit", ErrCorrupt, err), previous)
	}
	return o.WithMetadata(d.Meta)
}

func (d *Document) decodeKeys(o *Object, e *v1alpha1.Extensions, previous *Object) error {
	// After a restore, what the previous blocks note about overwritten entries no longer holds.
	if previous.Meta.UID != d.Meta.UID || previous.Meta.Generation > d.Meta.Generation || previous.Damage != nil {
		previous = Absent("")
	}
	t := &o.Keys
	*t = previous.Keys
	t.uid, t.defaults, t.hidden = d.Meta.UID, o.Spec.Defaults, 0
	if err := t.Packed.decode(e); err != nil {
		return err
	}
	if t.Packed.text != previous.Keys.Packed.text {
		t.load(nil)
	}
	attributesOf, err := d.decodeAttributes(o, e)
	if err != nil {
		return err
	}

	stamps := parseStamps(d.stamps)
	// A map is much quicker than the tree, and every key is looked up.
	present, gone := make(map[string]bool, previous.Size().Keys), make(map[string]*Record, previous.Size().Keys)
	for old := range previous.Keys.plain.all("") {
		gone[old.Key] = old
	}
	add := func(key, value string, source source) {
		if present[key] {
			return
		}
		present[key] = true
		old, r := gone[key], Record{Key: key, Value: value, source: source}
		if old != nil {
			r.tag = old.tag
			delete(gone, key)
		} else {
			r.tag = tagOf(key)
		}
		r.stamp = stamps.of(r.tag)
		if r.Attributes = attributesOf(r); !sameEntry(old, &r) {
			r.Key, r.Value = strings.Clone(key), strings.Clone(value)
			t.putPlain(r)
		}
	}
	for key, value := range d.data.ForEach {
		if key.Type != gjson.String || value.Type != gjson.String {
			return fmt.Errorf("the value of %.520q in data is not a string", key.Str)
		}
		add(key.Str, value.Str, inData)
	}
	for key, text := range d.binaryData.ForEach {
		value, err := base64.StdEncoding.DecodeString(text.Str)
		if err != nil || key.Type != gjson.String || text.Type != gjson.String {
			return fmt.Errorf("the value of %.520q in binaryData is not base64", key.Str)
		}
		add(key.Str, string(value), inBinaryData)
	}
	for key, value := range o.Spec.Defaults {
		add(key, value, inDefaults)
	}
	for _, old := range gone {
		t.removePlain(old)
	}
	t.finish()
	o.Ledger.unlistedStamp = stamps.unlisted
	return nil
}

// decodeAttributes sets o's revisions, and returns a function that gives a plain key its attributes.
func (d *Document) decodeAttributes(o *Object, e *v1alpha1.Extensions) (func(Record) Attributes, error) {
	stored, err := parsePlainAttributes(e.Attributes)
	if err != nil {
		return nil, err
	}
	var changes int64
	if o.revisions, changes, err = parseRevisions(e.Revisions, d.Meta); err != nil {
		return nil, err
	}
	return func(r Record) Attributes {
		a, found := stored[r.tag]
		// A patch may have removed a value that was the same as its default.
		rewritten := !found || a.fingerprint != fingerprintOf(r.stamp, r.Key, r.Value) || r.IsDefault() && a.IsFleeting()
		if rewritten {
			a.Attributes = a.Lasting()
		}
		// Two changes by other programs may have put a value back, after a reader saw another.
		if o.revisions.kept() && (rewritten || changes > 1) {
			if a.Modified = o.revisions.after(d.Meta.Generation); !found {
				a.Created = a.Modified
			}
		}
		return a.Attributes
	}, nil
}

// unmarshal leaves into as it is unless all of the value can be read.
func unmarshal[T v1alpha1.AppStateSpec | v1alpha1.Leader](name string, value gjson.Result, into *T) error {
	var result T
	if !value.Exists() {
		return nil
	}
	if err := json.Unmarshal([]byte(value.Raw), &result); err != nil {
		return fmt.Errorf("read %s: %w", name, err)
	}
	*into = result
	return nil
}
