package input

import "github.com/appstate-dev/appstate/apis/v1alpha1"

// The limits on what the plugin reads. They refuse early what no AppState could hold.
// Whether the input fits a particular one is for the store to say.
const (
	// MaxValueBytes bounds one value.
	MaxValueBytes = v1alpha1.MaxPackedWriteBytes
	// MaxTotalBytes and MaxKeys bound all the values of one command together.
	MaxTotalBytes = v1alpha1.MaxPackedBytes + v1alpha1.MaxObjectBytes
	MaxKeys       = v1alpha1.MaxPackedKeys + v1alpha1.MaxKeys

	// MaxEnvFileBytes allows for the largest value in UTF-16.
	MaxEnvFileBytes = 2 * MaxValueBytes
)
