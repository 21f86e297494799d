package faults

import (
	"net/http"
	"sync/atomic"
)

var commits = Calls(http.MethodPut, "appstates/")

// PassTwice makes the client's next commit lose to two calls of write, so that it names itself as the
// committer. Its patches are lost from then on, so it stays that until resign is called.
func (l *Link) PassTwice(write func()) (resign func()) {
	var named atomic.Bool
	l.Once(commits, func(_ *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		write()
		write()
		return send()
	})
	return l.Always(func(r *http.Request) bool { return Calls(http.MethodPatch, "appstates/")(r) && named.Swap(true) }, LoseRequest)
}

// Proposals matches the requests that store a proposal.
func Proposals(r *http.Request) bool {
	return Calls(http.MethodPost, "appstateproposals")(r) || Calls(http.MethodPut, "appstateproposals")(r)
}

// KeepProposing makes a client lose the first commit that it tries after each proposal, to a call
// of write. Beside a committer it then proposes, even if the AppState is quiet.
func (l *Link) KeepProposing(write func()) {
	var lost atomic.Bool
	l.Always(func(r *http.Request) bool {
		if Proposals(r) {
			lost.Store(false)
		}
		return commits(r) && !lost.Swap(true)
	}, func(_ *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		write()
		return send()
	})
}
