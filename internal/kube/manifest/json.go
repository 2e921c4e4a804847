package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"

	"go.yaml.in/yaml/v3"
)

var errNotJSON = errors.New("not JSON")

// jsonDocuments reads a stream of JSON values as YAML nodes. The YAML parser
// will not do: it refuses surrogate pairs, some tabs, and a second value.
func jsonDocuments(text []byte) ([]*yaml.Node, error) {
	if trimmed := bytes.TrimSpace(text); len(trimmed) == 0 || trimmed[0] != '{' && trimmed[0] != '[' {
		return nil, errNotJSON
	}
	r := jsonReader{decoder: json.NewDecoder(bytes.NewReader(text)), text: text, line: 1}
	r.decoder.UseNumber()
	var documents []*yaml.Node
	for len(bytes.TrimSpace(text[r.decoder.InputOffset():])) > 0 {
		n, err := r.node(0)
		if err != nil {
			return nil, err
		}
		documents = append(documents, n)
	}
	return documents, nil
}

type jsonReader struct {
	decoder *json.Decoder
	text    []byte
	offset  int64
	line    int
}

func (r *jsonReader) node(depth int) (*yaml.Node, error) {
	token, err := r.decoder.Token()
	if err != nil || depth > maxDepth {
		return nil, errNotJSON
	}
	r.line += bytes.Count(r.text[r.offset:r.decoder.InputOffset()], []byte("\n"))
	r.offset = r.decoder.InputOffset()
	n := &yaml.Node{Kind: yaml.ScalarNode, Line: r.line, Tag: "!!null"}
	switch token := token.(type) {
	case string:
		n.Tag = "!!str"
		n.Value = token
		n.Style = yaml.DoubleQuotedStyle
	case json.Number:
		n.Tag, n.Value = "!!float", token.String()
	case bool:
		n.Tag, n.Value = "!!bool", strconv.FormatBool(token)
	case json.Delim:
		n.Kind = yaml.SequenceNode
		if token == '{' {
			n.Kind = yaml.MappingNode
		}
		for r.decoder.More() {
			child, err := r.node(depth + 1)
			if err != nil {
				return nil, err
			}
			n.Content = append(n.Content, child)
		}
		if _, err := r.decoder.Token(); err != nil {
			return nil, errNotJSON
		}
	}
	return n, nil
}

// DecodeJSON is json.Unmarshal that keeps every digit of a number.
func DecodeJSON(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(into)
}
