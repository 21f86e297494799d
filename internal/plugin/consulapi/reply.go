package consulapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/appstate-dev/appstate/client/store"
)

// reply is an HTTP answer.
type reply struct {
	status int
	header http.Header
	// The body is whichever of these is set: a list of keys, a value in JSON, or else text.
	listing *listing
	value   any
	text    string
}

func jsonReply(value any) reply { return reply{status: http.StatusOK, value: value} }

func (a reply) send(w http.ResponseWriter, r *http.Request) {
	header, pretty := w.Header(), r.URL.Query().Has("pretty")
	maps.Copy(header, a.header)
	header.Set("Content-Type", "application/json")
	if a.value != nil {
		a.text = string(encode(a.value, pretty, ""))
		if pretty {
			a.text += "\n"
		}
	} else if a.listing == nil {
		header.Set("Content-Type", "text/plain; charset=utf-8")
	}
	if a.listing == nil {
		header.Set("Content-Length", strconv.Itoa(len(a.text)))
	}
	// A value that is opened in a browser must not run as a page of this origin.
	header.Set("X-Content-Type-Options", "nosniff")
	// These fail only if the client has gone.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(transferTimeout))
	w.WriteHeader(a.status)
	if a.listing != nil {
		a.listing.write(w, pretty)
	} else {
		_, _ = io.WriteString(w, a.text)
	}
}

// encode returns a value's JSON. If that is pretty, each line but the first starts with the margin.
func encode(value any, pretty bool, margin string) (text []byte) {
	// Nothing that is sent can fail to encode.
	if pretty {
		text, _ = json.MarshalIndent(value, margin, "    ")
	} else {
		text, _ = json.Marshal(value)
	}
	return text
}

// refusal is an error that knows its answer. Its status is the one that Consul gives, which
// for some malformed requests is 500.
type refusal struct{ reply }

func refuse(status int, format string, args ...any) *refusal {
	return &refusal{reply{status: status, header: http.Header{}, text: fmt.Sprintf(format, args...)}}
}

func (r *refusal) Error() string { return r.text }

func (r *refusal) with(header, value string) *refusal {
	r.header.Set(header, value)
	return r
}

// failure returns the answer to a request that ended in err. After any status below 500,
// nothing has been written.
func failure(err error) reply {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.reply
	}
	status := http.StatusInternalServerError
	switch {
	case errors.Is(err, store.ErrOutcomeUnknown): // whatever else it matches
	case errors.Is(err, store.ErrInvalid):
		status = http.StatusBadRequest
	case errors.Is(err, store.ErrTooLarge):
		status = http.StatusRequestEntityTooLarge
	case errors.Is(err, store.ErrNotLeader), apierrors.IsForbidden(err):
		status = http.StatusForbidden
	}
	return reply{status: status, text: err.Error()}
}
