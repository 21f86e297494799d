package consulapi

import (
	"cmp"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/appstate-dev/appstate/internal/textfile"
)

// admit keeps out web pages, and whoever has none of the tokens if there are any.
func admit(r *http.Request, tokens func() []string) error {
	// A browser marks a page's requests with one of these, except for plain GETs over an
	// insecure connection, whose answers the page cannot read. "none" is the address bar.
	if site := r.Header.Get("Sec-Fetch-Site"); r.Header["Origin"] != nil || site != "" && site != "none" {
		return refuse(http.StatusForbidden, "Permission denied: requests from web pages are refused")
	}
	if tokens == nil {
		// A page whose own name has been pointed at this machine could read answers.
		if !isLoopback(r.Host) {
			return refuse(http.StatusForbidden, "Permission denied: without --token-file, the Host must be localhost or a loopback address")
		}
		return nil
	}
	given := []byte(tokenOf(r))
	if !slices.ContainsFunc(tokens(), func(token string) bool { return subtle.ConstantTimeCompare(given, []byte(token)) == 1 }) {
		return refuse(http.StatusForbidden, "Permission denied: the token is missing or wrong")
	}
	return nil
}

func isLoopback(hostAndPort string) bool {
	host := (&url.URL{Host: hostAndPort}).Hostname()
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}

// tokenOf looks in the three places where Consul's clients put a token.
func tokenOf(r *http.Request) string {
	scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		bearer = ""
	}
	return cmp.Or(r.URL.Query().Get("token"), r.Header.Get("X-Consul-Token"), strings.TrimSpace(bearer))
}

// MaxTokenFileBytes bounds what is worth passing to [ParseTokens].
const MaxTokenFileBytes = 64 << 10

// ParseTokens returns the tokens in a file's content, which has one on each line. Its errors never quote the file.
func ParseTokens(content []byte) (tokens []string, _ error) {
	text, err := textfile.Decode(content)
	if err != nil {
		return nil, err
	}
	for i, line := range strings.Split(text, "\n") {
		if token := strings.TrimSpace(line); strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return nil, fmt.Errorf("line %d: a token is one line of printable ASCII, with no spaces", i+1)
		} else if token != "" {
			tokens = append(tokens, token)
		}
	}
	if tokens == nil {
		return nil, errors.New("the file is empty")
	}
	return tokens, nil
}
