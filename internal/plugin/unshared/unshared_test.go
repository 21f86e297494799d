package unshared_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/appstate-dev/appstate/internal/plugin/unshared"
)

func TestSecretsDatabasesAndLocksAreToldFromOrdinaryFiles(t *testing.T) {
	const begin = "-----BEGIN "
	for _, c := range []struct{ name, content, want string }{
		{"tls.key", begin + "PRIVATE KEY-----\nAAAA\n", "private key"},
		{"id", "\ufeff" + begin + "OPENSSH PRIVATE KEY-----\r\nAAAA", "private key"},
		{"chain.pem", begin + "CERTIFICATE-----\n\xff\n" + begin + "EC PRIVATE KEY-----", "private key"},
		{"account.json", `{"private_key": "` + begin + `RSA PRIVATE KEY-----\nAAAA"}`, "private key"},
		{"utf16.asc", "\xff\xfe" + strings.Join(strings.Split(begin+"PGP PRIVATE KEY BLOCK-----", ""), "\x00") + "\x00", "private key"},
		{"state", "SQLite format 3\x00rest", "SQLite"},
		{"app.db-wal", "", "SQLite"},
		{"app.db-shm", "\x18", "SQLite"},
		{"app.pid", "7\n", "pid file"},
		{"LOCK", "", "lock"},
		{".app.lock", "7@shop-0", "lock"},
		{"tls.crt", begin + "CERTIFICATE-----", ""},
		{"tls.pub", begin + "PUBLIC KEY-----", ""},
		{"Gemfile.lock", "GEM", ""},
		{"plugins.lock", strings.Repeat("name 1.0\n", 50), ""},
		{"clock", "12:00", ""},
		{"rapid", "", ""},
	} {
		if err := unshared.Check(c.name, []byte(c.content)); c.want == "" {
			assert.NoError(t, err, c.name)
		} else {
			assert.ErrorContains(t, err, c.want, c.name)
		}
	}
}
