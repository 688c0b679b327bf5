package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"unicode"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// JSON writes a message, indented. Equal messages give equal bytes.
func JSON(w io.Writer, message proto.Message) error {
	encoded, err := protojson.Marshal(message)
	if err != nil {
		return err
	}
	return writeJSON(w, json.RawMessage(encoded), "  ")
}

// JSONList writes messages as one array.
func JSONList[M proto.Message](w io.Writer, messages []M) error {
	list, err := encodeAll(messages)
	if err != nil {
		return err
	}
	return writeJSON(w, list, "  ")
}

func encodeAll[M proto.Message](messages []M) (list []json.RawMessage, err error) {
	list = make([]json.RawMessage, len(messages))
	for i, message := range messages {
		if list[i], err = protojson.Marshal(message); err != nil {
			return nil, err
		}
	}
	return list, nil
}

// JSONLine writes a value on one line.
func JSONLine(w io.Writer, value any) error { return writeJSON(w, value, "") }

// writeJSON replaces protojson's spacing, which differs between builds on purpose, and escapes the
// characters that JSON allows but a terminal obeys. Those can stand only inside strings.
func writeJSON(w io.Writer, value any, indent string) error {
	var encoded, safe bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range encoded.String() {
		if r > '~' && unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	_, err := safe.WriteTo(w)
	return err
}
