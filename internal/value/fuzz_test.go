package value

import (
	"encoding/json"
	"testing"
)

// FuzzFromJSON requires that what is accepted is JSON, and arrives unchanged
// after it has been written, and after it has been stored.
func FuzzFromJSON(f *testing.F) {
	f.Add([]byte(`{"a": [1, -2.5e-3, 12345678901234567890123, null, true], "é\u0000": {"${x}": "\ud83d\ude00"}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		v, err := FromJSON(data)
		if err != nil {
			return
		} else if !json.Valid(data) {
			t.Fatal("what is not JSON was accepted")
		}
		written, err := JSON(v)
		if again, errAgain := FromJSON(written); err != nil || errAgain != nil || !Same(again, v) {
			t.Errorf("it is written as %.200s: %v, %v", written, err, errAgain)
		}
		var back Stored
		if stored, err := json.Marshal(Store(v)); err != nil || json.Unmarshal(stored, &back) != nil || !Same(back.Value, v) {
			t.Errorf("it is stored as %.200s: %v", stored, err)
		}
	})
}

// FuzzStored requires that a damaged stored value is an error, or can be stored again.
func FuzzStored(f *testing.F) {
	v, _ := FromJSON([]byte(`{"a": [1, null, {"b": "c"}], "d": true}`))
	for _, seed := range []Stored{Store(v), Store(v.Mark(Sensitive))} {
		data, _ := json.Marshal(seed)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var s Stored
		if json.Unmarshal(data, &s) != nil {
			return
		}
		if _, err := json.Marshal(s); err != nil {
			t.Error(err)
		}
	})
}
