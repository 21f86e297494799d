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
// to tell whether decoding is needed. Whatever is kept of it is cloned, or
// one short key would keep the whole text in memory.
type Document struct {
	Meta Metadata

	data, binaryData, spec, leader, extensions gjson.Result

	stamps      string
	ledger      Ledger
	passThrough string
	statusBytes int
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
		case "status":
			d.statusBytes, keep = d.statusBytes+len(`"status":,`)+len(value.Raw), true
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
			d.ledger.Pause = BoundedMillis(value.Int(), MaxPause)
		default:
			return true
		}
		return false
	})
	d.ledger.Commits = parseCommitLog(sequence, commits)
}

// HasContentOf reports whether the document is at this generation, and differs from e's object
// only in metadata and status. The server raises the generation for any other change.
func (d *Document) HasContentOf(e *Envelope, generation int64) bool {
	return d.Meta.UID == e.Meta.UID && d.Meta.Generation == generation && d.ledger.Commits.text == e.Ledger.Commits.text &&
		(e.contentHash == 0 || e.contentHash == d.contentHash())
}

var hashSeed = maphash.MakeSeed()

// contentHash tells apart two patches of one generation, which a restore of etcd can cause.
func (d *Document) contentHash() uint64 {
	return maphash.Comparable(hashSeed, [...]string{d.data.Raw, d.binaryData.Raw, d.spec.Raw, d.leader.Raw, d.extensions.Raw})
}

// Refresh gives the document's metadata and status to an envelope for which [Document.HasContentOf] holds.
func (d *Document) Refresh(e *Envelope, content Usage) {
	e.passThrough, e.statusBytes = d.passThrough, d.statusBytes
	e.SetMetadata(d.Meta, content)
}

// ErrCorrupt means that what is stored cannot be read.
var ErrCorrupt = errors.New("the AppState is corrupt")

// ErrUnsupported means that this program or the cluster's CRDs are too old for a feature.
var ErrUnsupported = errors.New("not supported")

// Corrupt returns the error for a part of an object that cannot be read, or nil if problem is nil.
func Corrupt(problem error) error {
	if problem == nil {
		return nil
	}
	return fmt.Errorf("%w: %w: correct that with kubectl edit", ErrCorrupt, problem)
}

// Envelope decodes the document but for its plain keys, and leaves the texts in extensions as they
// are. The error matches [ErrCorrupt] or [ErrUnsupported], and the results then have all that could
// be read. The caller completes the envelope with [Envelope.SetMetadata].
func (d *Document) Envelope() (Envelope, *v1alpha1.Extensions, error) {
	x, unknown := splitExtensions(d.extensions)
	e := Envelope{
		Meta: d.Meta, Ledger: d.ledger, Tokens: x.Tokens, Receipts: parseReceipts(x.Receipts, d.Meta.UID), Unwritable: CheckFeatures(x.Writers),
		passThrough: d.passThrough, statusBytes: d.statusBytes, leaderText: strings.Clone(d.leader.Raw),
		extensionsPassThrough: unknown, hadExtensions: d.extensions.Exists(), contentHash: d.contentHash(),
	}
	err := cmp.Or(unmarshal("leader", d.leader, &e.Leader), unmarshal("spec", d.spec, &e.Spec))
	return e, &x, cmp.Or(CheckFeatures(x.Readers), Corrupt(err))
}

// PlainKeys decodes the keys in data and binaryData and the defaults, and completes the envelope's
// ledger and indexes. It returns only the records that are not in known, and removes from known
// every key that the document has. So the keys that are left there have been deleted.
func (d *Document) PlainKeys(e *Envelope, x *v1alpha1.Extensions, known map[string]*Record) (changed []*Record, _ error) {
	attributes, err := parsePlainAttributes(x.Attributes)
	if err != nil {
		return nil, Corrupt(err)
	}
	var foreignChanges int64
	if e.Indexes, foreignChanges, err = parseIndexes(x.Revisions, d.Meta, e.ownPatches()); err != nil {
		return nil, Corrupt(err)
	}
	stamps, present := parseStamps(d.stamps), make(map[string]bool, len(known))
	e.Ledger.unlistedStamp = stamps.unlisted
	add := func(key, value string, source source) {
		if present[key] {
			return
		}
		present[key] = true
		old, r := known[key], Record{Key: key, Value: value, source: source}
		if old != nil {
			r.tag = old.tag
			delete(known, key)
		} else {
			r.tag = tagOf(key)
		}
		r.Stamp = stamps.of(r.tag)
		stored, listed := attributes[r.tag]
		// Two changes by other programs may have put a value back, after a reader saw another.
		if rewritten := r.takeAttributes(stored, listed); e.Indexes.Kept() && (rewritten || foreignChanges > 1) {
			if r.Modified = e.Indexes.Highest(d.Meta.Generation); !listed {
				r.Created = r.Modified
			}
		}
		if !SameEntry(old, &r) {
			r.Key, r.Value = strings.Clone(key), strings.Clone(value)
			changed = append(changed, r.AsPlain(d.Meta.UID))
		}
	}
	for key, value := range d.data.ForEach {
		if key.Type != gjson.String || value.Type != gjson.String {
			return nil, Corrupt(fmt.Errorf("the value of %.520q in data is not a string", key.Str))
		}
		add(key.Str, value.Str, inData)
	}
	for key, text := range d.binaryData.ForEach {
		value, err := base64.StdEncoding.DecodeString(text.Str)
		if err != nil || key.Type != gjson.String || text.Type != gjson.String {
			return nil, Corrupt(fmt.Errorf("the value of %.520q in binaryData is not base64", key.Str))
		}
		add(key.Str, string(value), inBinaryData)
	}
	for key, value := range e.Spec.Defaults {
		add(key, value, inDefaults)
	}
	return changed, nil
}

// takeAttributes gives a plain key its entry of extensions.attributes. If another program has
// written the key since, it takes only the lasting attributes, and reports true.
func (r *Record) takeAttributes(stored plainAttributes, listed bool) (rewritten bool) {
	// A patch may have removed a value that was the same as its default.
	rewritten = !listed || stored.fingerprint != fingerprintOf(r.Stamp, r.Key, r.Value) || r.IsDefault() && stored.IsFleeting()
	if r.Attributes = stored.Attributes; rewritten {
		r.Attributes = stored.Lasting()
	}
	return rewritten
}

// PlainKeysOf returns a function that gives the record of a plain key of a typed object, or nil.
// The records have neither versions nor indexes.
func PlainKeysOf(object *v1alpha1.AppState) (func(key string) *Record, error) {
	var (
		attributes map[digest]plainAttributes
		stamps     stamps
	)
	if x := object.Extensions; x != nil && x.Attributes != "" && object.Ledger != nil {
		var err error
		if attributes, err = parsePlainAttributes(x.Attributes); err != nil {
			return nil, Corrupt(err)
		}
		stamps = parseStamps(object.Ledger.Stamps)
	}
	return func(key string) *Record {
		r := &Record{Key: key}
		if text, found := object.Data[key]; found {
			r.Value, r.source = text, inData
		} else if data, found := object.BinaryData[key]; found {
			r.Value, r.source = string(data), inBinaryData
		} else if text, found := object.Spec.Defaults[key]; found {
			r.Value, r.source = text, inDefaults
		} else {
			return nil
		}
		if attributes != nil {
			tag := tagOf(key)
			stored, listed := attributes[tag]
			r.Stamp = stamps.of(tag)
			r.takeAttributes(stored, listed)
		}
		return r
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
