package rest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxBodyBytes is four times the largest launch spec, which leaves room for base64 and for XML's tags.
	maxBodyBytes = 2 << 20
	// A submission is seven deep.
	maxBodyDepth = 32
)

// element is part of a request's body, which was JSON or XML. As for Jersey, the two say the same things: an
// array is a repeated member, a key may be repeated, and a number may be in quotes. A nil element is absent.
type element struct {
	name, text string
	members    []*element
	// read is set once a handler has asked for it.
	read bool
	// opened is set once a handler has asked for its members, and so not for its text.
	opened bool
}

// body reads the request's body.
func (x *exchange) body() (*element, error) {
	kind, _, _ := mime.ParseMediaType(x.r.Header.Get("Content-Type"))
	parse := parseJSON
	switch kind {
	case "application/json":
	case "application/xml", "text/xml":
		parse = parseXML
	default:
		return nil, unfit(http.StatusUnsupportedMediaType, "the body's Content-Type is %.100q; send application/json or application/xml", kind)
	}
	control := http.NewResponseController(x.w)
	_ = control.SetReadDeadline(time.Now().Add(callerPatience))
	data, err := io.ReadAll(http.MaxBytesReader(x.w, x.r.Body, maxBodyBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, unfit(http.StatusRequestEntityTooLarge, "the body is larger than %d bytes; put large data in a file", maxBodyBytes)
	}
	if err == nil {
		_ = control.SetReadDeadline(time.Time{})
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	if err == nil && (!utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0) {
		err = errors.New("it is not UTF-8, nor UTF-16 with a byte order mark")
	}
	var root *element
	if err == nil {
		root, err = parse(data)
	}
	if errors.Is(err, io.EOF) {
		err = errors.New("it is empty, or ends too early")
	}
	if err != nil {
		return nil, unfit(http.StatusBadRequest, "the body cannot be read as %s: %v", kind, err)
	}
	return root, nil
}

var (
	errTooDeep  = fmt.Errorf("it is nested more than %d deep", maxBodyDepth)
	errNotAlone = errors.New("it must be one object, with nothing after it")
)

func parseJSON(data []byte) (*element, error) {
	decoder, holder := json.NewDecoder(bytes.NewReader(data)), &element{}
	decoder.UseNumber()
	if err := holder.addJSON(decoder, "", 0); err != nil {
		return nil, err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) || bytes.TrimSpace(data)[0] != '{' {
		return nil, errNotAlone
	}
	return holder.members[0], nil
}

// addJSON reads one value, and makes a member of it, or of each item if it is an array.
func (e *element) addJSON(decoder *json.Decoder, name string, depth int) error {
	token, err := decoder.Token()
	if err != nil || token == nil {
		return err
	}
	bracket, nested := token.(json.Delim)
	if !nested {
		e.members = append(e.members, &element{name: name, text: fmt.Sprint(token)})
		return nil
	}
	if depth == maxBodyDepth {
		return errTooDeep
	}
	if bracket == '{' {
		e.members = append(e.members, &element{name: name})
		e = e.members[len(e.members)-1]
	}
	for decoder.More() {
		if bracket == '{' {
			if token, err = decoder.Token(); err != nil {
				return err
			}
			name = fmt.Sprint(token)
		}
		if err := e.addJSON(decoder, name, depth+1); err != nil {
			return err
		}
	}
	_, err = decoder.Token()
	return err
}

// parseXML expands no entity but XML's own five.
func parseXML(data []byte) (*element, error) {
	decoder := xml.NewDecoder(bytes.NewReader(data))
	decoder.CharsetReader = func(_ string, decoded io.Reader) (io.Reader, error) { return decoded, nil }
	open, texts := []*element{{}}, [][]byte{nil}
	for {
		token, err := decoder.Token()
		top := len(open) - 1
		if errors.Is(err, io.EOF) && len(open[0].members) == 1 {
			return open[0].members[0], nil
		} else if err != nil {
			return nil, err
		}
		switch token := token.(type) {
		case xml.StartElement:
			if top == maxBodyDepth {
				return nil, errTooDeep
			} else if len(open[0].members) == 1 && top == 0 {
				return nil, errNotAlone
			}
			member := &element{name: token.Name.Local}
			open[top].members = append(open[top].members, member)
			open, texts = append(open, member), append(texts, nil)
		case xml.CharData:
			texts[top] = append(texts[top], token...)
		case xml.EndElement:
			open[top].text = string(texts[top])
			open, texts = open[:top], texts[:top]
		}
	}
}

func (e *element) all(name string) (found []*element) {
	if e == nil {
		return nil
	}
	e.opened = true
	for _, member := range e.members {
		if member.name == name {
			member.read, found = true, append(found, member)
		}
	}
	return found
}

// get returns the last member of that name.
func (e *element) get(name string) *element {
	if found := e.all(name); len(found) > 0 {
		return found[len(found)-1]
	}
	return nil
}

func (e *element) string() string {
	if e == nil {
		return ""
	}
	return e.text
}

// word is string for a value in which blanks mean nothing.
func (e *element) word() string { return strings.TrimSpace(e.string()) }

// unread returns the paths of the members that no handler asked for, or that are text in place of an object.
func (e *element) unread() (paths []string) {
	for _, member := range e.members {
		if !member.read || member.opened && member.word() != "" {
			paths = append(paths, member.name)
			continue
		}
		for _, path := range member.unread() {
			paths = append(paths, member.name+"/"+path)
		}
	}
	return paths
}

// values converts elements, and remembers the first that is not what it should be.
type values struct{ err error }

func (v *values) refuse(e *element, needed string) {
	v.err = cmp.Or[error](v.err, badRequest("%s must be %s", e.name, needed))
}

func (v *values) number(e *element, bits int) int64 {
	if e == nil {
		return 0
	}
	number, err := strconv.ParseInt(strings.TrimSuffix(e.word(), ".0"), 10, bits)
	if err != nil {
		v.refuse(e, fmt.Sprintf("a whole number of %d bits, and is %.40q", bits, e.text))
	}
	return number
}

func (v *values) bool(e *element) bool {
	value, err := strconv.ParseBool(cmp.Or(e.word(), "false"))
	if err != nil {
		v.refuse(e, "true or false")
	}
	return value
}
