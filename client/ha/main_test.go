package ha_test

import (
	"testing"

	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

// cluster is for the examples. The other tests are in test/ha, since they need an S3 server.
var cluster = testenv.Shared

func TestMain(m *testing.M) { testenv.Main(m) }
