package cloudformation

import (
	"net/http"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/proc"
	"github.com/corbel-iac/corbel/internal/source"
)

// accepting answers every request itself, and opens no connection.
type accepting struct{}

func (accepting) Do(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: http.NoBody}, nil
}

func TestTemplateURLFitsThePartition(t *testing.T) {
	for region, host := range map[string]string{
		"us-east-1":     "bucket.s3.us-east-1.amazonaws.com",
		"us-gov-west-1": "bucket.s3.us-gov-west-1.amazonaws.com",
		"cn-north-1":    "bucket.s3.cn-north-1.amazonaws.com.cn",
	} {
		c := &client{s: &engine.Session{Proc: &proc.Runner{}}, region: region, login: &login{config: aws.Config{HTTPClient: accepting{}}}}
		_, url, err := c.bodyOrURL(t.Context(), &request{Body: "text", Bucket: "bucket", Prefix: "p"})
		if want := "https://" + host + "/p/" + source.Hash([]byte("text")) + ".template"; aws.ToString(url) != want {
			t.Errorf("got %s, %v; want %s", aws.ToString(url), err, want)
		}
	}
}
