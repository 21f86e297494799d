package format

import (
	"cmp"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

const (
	// CommitterAnnotation holds Notes.Committer.
	CommitterAnnotation = "appstate.dev/committer"
	// TurnsAnnotation holds Notes.Turns.
	TurnsAnnotation = "appstate.dev/turns"
	// FoldersAnnotation holds Notes.KnowsFolders.
	FoldersAnnotation = "appstate.dev/knows-folders"
	// WaitedAnnotation may be found in stored AppStates. It means nothing, and a commit drops it.
	WaitedAnnotation = "appstate.dev/waited"
	// RetainedAnnotation says until when retired runs are kept, for a backup tool that has read the
	// AppState and not yet its segments. It is a series of "RUN:SECONDS". Each time holds from its
	// run on, in the order of [Manifest.Retired], until the next.
	RetainedAnnotation = "appstate.dev/retained"
	// LabelledAnnotation says which runs' segments have the AppState's labels, so that a backup
	// by label takes them along. It is "HASH RUN RUN ...", with the hash of those labels.
	LabelledAnnotation = "appstate.dev/labelled"
)

// MaxTurns is how many turns one commit grants.
const MaxTurns = 8

const (
	// maxAnnotationBytes is the API server's limit for all of an object's annotations.
	maxAnnotationBytes = 256 << 10
	// ownAnnotationBytes is the most that those of every commit take, with their entries in managedFields.
	ownAnnotationBytes = 544
	// sharingFrame is the most that a committer and its turns add to that, and maxSharingBytes
	// the most with the names of the proposers.
	sharingFrame    = 224
	maxSharingBytes = sharingFrame + MaxWriterNames*(maxWriterName+len(nameSeparator))
)

// Metadata is an object's metadata.
type Metadata struct {
	UID             types.UID
	ResourceVersion string
	Generation      int64
	Created         time.Time
	Labels          Labels
	// FolderManager is a field manager other than ours that owns a key with a "/" in data or binaryData, if there is one.
	FolderManager string
	Notes

	// passThrough is the JSON of all members but managedFields and annotations, and
	// annotations that of the annotations which are not ours. A comma follows each.
	passThrough, annotations string
	// annotationBytes is what those annotations count against the server's limit.
	annotationBytes int
	// hasAnnotations and balanceText are as the server had them, for a patch to test.
	hasAnnotations bool
	balanceText    string
	// managedBytes is the length of managedFields, and statusManagedBytes that of its entries for status.
	managedBytes, statusManagedBytes int
}

// Notes is what each commit tells other writers and readers. It is kept in annotations, which
// every version of the CRD has, and a program that does not know them leaves alone.
type Notes struct {
	// Balance is what is left of the write budget.
	Balance Balance
	Writer  Writer
	// Committer is the writer that commits for all, if any. Turns has those that it lets
	// commit before its next commit, in order, with spaces between them. Both are only hints.
	Committer WriterID
	Turns     string

	// KnowsFolders is the ledger's sequence, for as long as every commit has been made by a program
	// that can read packed folders. Any other leaves it behind.
	KnowsFolders string

	// Retained and Labelled are the texts of RetainedAnnotation and LabelledAnnotation.
	Retained, Labelled string
}

// segmentNoteBytes returns the room that the notes on segments take.
func (n *Notes) segmentNoteBytes() int {
	const frame = 128
	if n.Retained == "" && n.Labelled == "" {
		return 0
	}
	return frame + len(n.Retained) + len(n.Labelled)
}

// sharingBytes returns the room that the notes of writers that share commits take.
func (n *Notes) sharingBytes() int {
	if n.Committer == "" && n.Turns == "" {
		return 0
	}
	return sharingFrame + len(n.Writer.Names)
}

// HasRoomForNotes reports whether the server would accept ours beside the other annotations.
func (m *Metadata) HasRoomForNotes() bool {
	return m.annotationBytes+m.segmentNoteBytes() <= maxAnnotationBytes-ownAnnotationBytes-maxSharingBytes
}

// MetadataOf reads only the metadata of a stored object.
func MetadataOf(object string) Metadata { return parseMetadata(gjson.Get(object, "metadata")) }

func parseMetadata(object gjson.Result) (m Metadata) {
	m.passThrough = members(object, func(name string, value gjson.Result) bool {
		switch name {
		case "uid":
			m.UID = types.UID(strings.Clone(value.Str))
		case "resourceVersion":
			m.ResourceVersion = strings.Clone(value.Str)
		case "generation":
			m.Generation = value.Int()
		case "creationTimestamp":
			m.Created = value.Time()
		case "labels":
			m.Labels = Labels(strings.Clone(value.Raw))
		case "annotations":
			m.parseAnnotations(value)
			return false
		case "managedFields":
			m.managedBytes = len(value.Raw)
			for _, entry := range value.ForEach {
				if entry.Get("subresource").Str == "status" {
					m.statusManagedBytes += len(entry.Raw) + len(",")
				} else if manager := entry.Get("manager").Str; manager != v1alpha1.FieldManager && ownsKeyInFolder(entry.Get("fieldsV1")) {
					m.FolderManager = cmp.Or(strings.Clone(manager), "unknown")
				}
			}
			return false
		}
		return true
	})
	return m
}

func (m *Metadata) parseAnnotations(object gjson.Result) {
	m.hasAnnotations = true
	m.annotations = members(object, func(name string, value gjson.Result) bool {
		switch name {
		case BalanceAnnotation:
			m.Balance, m.balanceText = parseBalance(value.Str), strings.Clone(value.Str)
		case CommitterAnnotation:
			m.Committer = WriterID(strings.Clone(value.Str))
		case TurnsAnnotation:
			m.Turns = strings.Clone(value.Str[:min(len(value.Str), MaxTurns*(codeLength+1))])
		case FoldersAnnotation:
			m.KnowsFolders = strings.Clone(value.Str[:min(len(value.Str), 20)])
		case WaitedAnnotation:
		case WriterAnnotation:
			m.Writer, _ = ParseWriter(value.Str)
		case RetainedAnnotation:
			m.Retained = strings.Clone(value.Str)
		case LabelledAnnotation:
			m.Labelled = strings.Clone(value.Str)
		default:
			m.annotationBytes += len(name) + len(value.Str)
			return true
		}
		return false
	})
}

// appendAnnotations leaves ours out where they would make the server refuse the commit.
func (m *Metadata) appendAnnotations(out []byte) []byte {
	if m.annotations == "" && m.Notes == (Notes{}) {
		return out
	}
	out = append(append(out, `"annotations":{`...), m.annotations...)
	if m.HasRoomForNotes() {
		if !m.Balance.Time.IsZero() {
			out = appendMember(out, BalanceAnnotation, m.Balance.String())
		}
		if m.Writer.Names != "" {
			out = appendMember(out, WriterAnnotation, m.Writer.String())
		}
		if m.Committer != "" {
			out = appendMember(out, CommitterAnnotation, string(m.Committer))
		}
		if m.Turns != "" {
			out = appendMember(out, TurnsAnnotation, m.Turns)
		}
		if m.KnowsFolders != "" {
			out = appendMember(out, FoldersAnnotation, m.KnowsFolders)
		}
		if m.Retained != "" {
			out = appendMember(out, RetainedAnnotation, m.Retained)
		}
		if m.Labelled != "" {
			out = appendMember(out, LabelledAnnotation, m.Labelled)
		}
	}
	return closeObject(out)
}

// OwnerReference returns the reference that makes an object go when the AppState with this name and UID does.
func OwnerReference(appState string, uid types.UID) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: v1alpha1.Kind, Name: appState, UID: uid}
}
