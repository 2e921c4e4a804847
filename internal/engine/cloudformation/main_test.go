package cloudformation

import (
	"errors"
	"os"
	"testing"
)

// TestMain keeps the SDK, which runs in this process, on loopback: a request that
// misses its stack's endpoint meets a closed port. The SDK also takes another path
// when the process has an endpoint of its own, and the stack's must win there too.
func TestMain(m *testing.M) {
	const closed = "http://127.0.0.1:1"
	err := errors.Join(os.Setenv("HTTPS_PROXY", closed), os.Setenv("AWS_ENDPOINT_URL", closed), os.Unsetenv("NO_PROXY"), os.Unsetenv("no_proxy"),
		os.Setenv("AWS_EC2_METADATA_DISABLED", "true"))
	if err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}
