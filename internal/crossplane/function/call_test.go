package function_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/crossplane/function"
	"github.com/corbel-iac/corbel/internal/crossplane/pythonic"
)

// request is a RunFunctionRequest, in protobuf's JSON, whose script has these lines.
func request(lines ...string) []byte {
	return fmt.Appendf(nil, `{
		"meta": {"tag": "t1"},
		"input": {"composite": %q},
		"observed": {"composite": {"resource": {"kind": "Site", "spec": {"size": 3}}}}
	}`, script(lines...))
}

const doubleTheSize = "self.status.size = self.spec.size * 2"

func TestCallAnswersInCompactJSON(t *testing.T) {
	got, err := function.Call(t.Context(), &pythonic.Runner{}, request(doubleTheSize))
	const want = `{"meta":{"tag":"t1","ttl":"60s"},"desired":{"composite":{"resource":{"status":{"size":6}}}},`
	if err != nil || !strings.HasPrefix(string(got), want) || strings.Contains(string(got), "\n") {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestCallPutsAScriptsFaultInTheResponse(t *testing.T) {
	got, err := function.Call(t.Context(), &pythonic.Runner{}, request("1 / 0"))
	const want = `"severity":"SEVERITY_FATAL","message":"Compose exception: script, line 2: ZeroDivisionError`
	if err != nil || !strings.Contains(string(got), want) {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestCallRefusesOtherInput(t *testing.T) {
	for _, input := range []string{"", "kind: Site", `{"kind": "Site"}`} {
		_, err := function.Call(t.Context(), &pythonic.Runner{}, []byte(input))
		wantError(t, err, "the input is not a RunFunctionRequest")
	}
}
