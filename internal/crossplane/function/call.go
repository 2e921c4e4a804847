package function

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	fnv1 "github.com/crossplane/function-sdk-go/proto/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/corbel-iac/corbel/internal/crossplane/pythonic"
)

// Call answers a RunFunctionRequest in protobuf's JSON with the response, on one
// line. A fault of the script's is in the response, and is no error.
func Call(ctx context.Context, runner *pythonic.Runner, request []byte) (json.RawMessage, error) {
	var req fnv1.RunFunctionRequest
	if err := protojson.Unmarshal(request, &req); err != nil {
		return nil, fmt.Errorf("the input is not a RunFunctionRequest in protobuf's JSON: %w", err)
	}
	encoded, err := proto.Marshal(&req)
	if err != nil {
		return nil, err
	}
	encoded, err = runner.Run(ctx, encoded)
	if err != nil {
		return nil, err
	}
	var rsp fnv1.RunFunctionResponse
	if err := proto.Unmarshal(encoded, &rsp); err != nil {
		return nil, err
	}
	text, err := protojson.Marshal(&rsp)
	if err != nil {
		return nil, err
	}
	// protojson varies its spacing from build to build.
	var compact bytes.Buffer
	err = json.Compact(&compact, text)
	return compact.Bytes(), err
}
