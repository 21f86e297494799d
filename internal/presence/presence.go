// Package presence lets a restarted container prove that the holder of a term or a session was its
// own predecessor, and has gone.
//
// Until its work has returned, a holder keeps an abstract Unix socket. Such a socket belongs to the
// pod's network namespace, and the kernel closes it when the process ends, but not while that is
// frozen. The holder stores a mark, which only a process in the same place can compute.
package presence

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"sync"
)

type unprovenKey struct{}

// Unproven returns a context under which [Announce] does nothing. It is for a holder whose work may outlive its process.
func Unproven(ctx context.Context) context.Context {
	return context.WithValue(ctx, unprovenKey{}, true)
}

// Announce shows this process as present under a nonce or a session's id, until leave is first
// called. It returns the mark to store, which is empty if the system allows no proof.
func Announce(ctx context.Context, name, identity string) (mark string, leave func()) {
	if mark = markOf(name, identity); mark != "" && ctx.Value(unprovenKey{}) == nil {
		if unbind, err := bind(socketName(name)); err == nil {
			return mark, sync.OnceFunc(unbind)
		}
	}
	return "", func() {}
}

// Gone reports whether whoever stored a mark for this name had this identity, ran in this network
// namespace since this boot, and has left. False proves nothing.
func Gone(name, identity, mark string) bool {
	return mark != "" && mark == markOf(name, identity) && isUnbound(socketName(name))
}

func socketName(name string) string { return "@appstate.dev/" + name }

// markOf covers the name too, since a program that knows no marks leaves its predecessor's in a Lease.
func markOf(name, identity string) string {
	here := place()
	if here == "" {
		return ""
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %s", name, identity, here))
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}
