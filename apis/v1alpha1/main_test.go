package v1alpha1_test

import (
	"testing"

	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

var cluster = testenv.Shared

func TestMain(m *testing.M) { testenv.Main(m, (*testenv.Cluster).InstallPolicies) }
