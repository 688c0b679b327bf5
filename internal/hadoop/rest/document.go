package rest

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"
)

// document writes one answer as it is made, in XML or in the JSON that Jersey derives from that XML. The
// standard encoders cannot: that JSON repeats keys, drops empty lists, and on some routes quotes its numbers.
// A failed write is remembered by the buffer, and reported by finish.
type document struct {
	out *bufio.Writer
	xml bool
	// plain is Jersey's other notation: every value is a string, and a list of one is not an array.
	plain bool

	// empty is set until the innermost object or array has a member. In XML, its start tag is then still open.
	empty bool
	// inArray is set where the next JSON value takes no key.
	inArray bool
	// schemaDeclared is set once an enclosing XML element has declared the prefix xsi.
	schemaDeclared bool
}

const bufferBytes = 32 << 10

func newDocument(w io.Writer, xml bool) *document {
	return &document{out: bufio.NewWriterSize(w, bufferBytes), xml: xml}
}

// root writes the whole answer. Its name is always in XML, and in JSON only if it is wrapped.
func (d *document) root(name string, wrapped bool, fill func()) {
	switch {
	case d.xml:
		d.write(`<?xml version="1.0" encoding="UTF-8" standalone="yes"?>`)
		d.object(name, fill)
	case wrapped:
		d.braces(func() { d.object(name, fill) })
	default:
		d.braces(fill)
	}
}

func (d *document) finish() error { return d.out.Flush() }

func (d *document) write(parts ...string) {
	for _, part := range parts {
		_, _ = d.out.WriteString(part)
	}
}

// member begins a member of the innermost object or array.
func (d *document) member(name string) {
	switch {
	case d.xml && d.empty:
		d.write("><", name)
	case d.xml:
		d.write("<", name)
	default:
		if !d.empty {
			d.write(",")
		}
		if !d.inArray {
			d.write(`"`, name, `":`)
		}
	}
	d.empty = false
}

func (d *document) braces(fill func()) {
	inArray := d.inArray
	d.write("{")
	d.empty, d.inArray = true, false
	fill()
	d.write("}")
	d.empty, d.inArray = false, inArray
}

func (d *document) object(name string, fill func()) {
	if d.member(name); !d.xml {
		d.braces(fill)
		return
	}
	declared := d.schemaDeclared
	d.empty = true
	if fill(); d.empty {
		d.write("/>")
	} else {
		d.write("</", name, ">")
	}
	d.empty, d.schemaDeclared = false, declared
}

// nothing writes objects that have no members.
func (d *document) nothing(names ...string) {
	for _, name := range names {
		d.object(name, func() {})
	}
}

// kind names the Java class of an object. It must come first.
func (d *document) kind(class string) {
	if !d.xml {
		d.text("type", class)
		return
	}
	if !d.schemaDeclared {
		d.write(` xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"`)
	}
	d.write(` xsi:type="`, class, `"`)
	d.schemaDeclared = true
}

// array makes a JSON array of the members that fill writes, which must all have this name.
func (d *document) array(name string, fill func()) {
	if d.xml {
		fill()
		return
	}
	d.member(name)
	d.write("[")
	d.empty, d.inArray = true, true
	fill()
	d.write("]")
	d.empty, d.inArray = false, false
}

// repeat is array for a known number of members.
func (d *document) repeat(name string, count int, fill func()) {
	if count == 0 || count == 1 && d.plain {
		fill()
	} else {
		d.array(name, fill)
	}
}

func list[T any](d *document, name string, items []T, fill func(T)) {
	d.repeat(name, len(items), func() {
		for _, item := range items {
			d.object(name, func() { fill(item) })
		}
	})
}

func (d *document) texts(name string, values ...string) {
	d.repeat(name, len(values), func() {
		for _, value := range values {
			d.text(name, value)
		}
	})
}

func (d *document) text(name, value string) {
	if d.member(name); d.xml {
		d.write(">")
		d.escape(value)
		d.write("</", name, ">")
		return
	}
	d.write(`"`)
	d.escape(value)
	d.write(`"`)
}

// optional leaves out an empty text, as Jersey does a null.
func (d *document) optional(name, value string) {
	if value != "" {
		d.text(name, value)
	}
}

func (d *document) literal(name, value string) {
	if d.xml || d.plain {
		d.text(name, value)
		return
	}
	d.member(name)
	d.write(value)
}

func (d *document) long(name string, value int64)    { d.literal(name, strconv.FormatInt(value, 10)) }
func (d *document) int(name string, value int32)     { d.long(name, int64(value)) }
func (d *document) bool(name string, value bool)     { d.literal(name, strconv.FormatBool(value)) }
func (d *document) float(name string, value float64) { d.literal(name, javaFloat(value)) }

// percent writes a fraction as a percentage.
func (d *document) percent(name string, fraction float64) { d.float(name, fraction*100) }

// javaFloat always has a decimal point, so that a typed reader sees a float.
func javaFloat(value float64) string {
	if math.IsNaN(value) || math.Abs(value) > math.MaxFloat32 {
		value = 0
	}
	text := strconv.FormatFloat(value, 'f', -1, 32)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}

var (
	xmlEscapes  = [utf8.RuneSelf]string{'<': "&lt;", '>': "&gt;", '&': "&amp;", '\r': "&#13;", '\n': "\n", '\t': "\t"}
	jsonEscapes = [utf8.RuneSelf]string{'"': `\"`, '\\': `\\`, '\r': `\r`, '\n': `\n`, '\t': `\t`}
)

func (d *document) escape(value string) {
	escapes := &jsonEscapes
	if d.xml {
		escapes = &xmlEscapes
	}
	for _, r := range value {
		switch {
		case r < utf8.RuneSelf && escapes[r] != "":
			d.write(escapes[r])
		case d.xml && (r < ' ' || r == 0xFFFE || r == 0xFFFF):
			_, _ = d.out.WriteRune(utf8.RuneError) // XML 1.0 has no way to write these.
		case r < ' ':
			_, _ = fmt.Fprintf(d.out, `\u%04x`, r)
		default:
			_, _ = d.out.WriteRune(r)
		}
	}
}
