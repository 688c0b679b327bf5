package conf

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxElementDepth = 64      // Fair's queues nest, one element a level.
	maxElements     = 500_000 // Three or four make a property.
	maxEntities     = 100
	maxEntityBytes  = 4 << 10
)

// Element is an XML element, without its namespace.
type Element struct {
	Position
	Name       string
	Attributes map[string]string
	// Text is the element's own character data, joined and not trimmed.
	Text     string
	Children []*Element
}

// DecodeText drops a byte-order mark, and turns the UTF-16 that one announces into UTF-8.
func DecodeText(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // These decoders replace, and never fail.
	return text
}

// ParseXML returns the root element of a document. An error is a Problem.
func ParseXML(file string, data []byte) (*Element, error) {
	text := DecodeText(data)
	p := xmlParser{file: file, source: text, decoder: xml.NewDecoder(bytes.NewReader(text)), namespaces: map[string]bool{}}
	p.decoder.CharsetReader = charsetReader
	for {
		line, _ := p.decoder.InputPos()
		atStart := p.decoder.InputOffset() == 0
		token, err := p.decoder.Token()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = p.take(token, line, atStart)
		} else if syntax, ok := errors.AsType[*xml.SyntaxError](err); ok {
			line, err = syntax.Line, fmt.Errorf("%s; %s", Shorten(syntax.Msg), remedyFor(syntax.Msg))
		}
		if err != nil {
			return nil, Position{file, line}.Problemf("", "malformed XML: %v", err)
		}
	}
	if p.root == nil {
		return nil, Position{File: file}.Problemf("", "malformed XML: the file holds no element; restore it or delete it")
	}
	return p.root, nil
}

func charsetReader(label string, input io.Reader) (io.Reader, error) {
	if strings.HasPrefix(strings.ToUpper(label), "UTF") {
		return input, nil // DecodeText has dealt with it.
	}
	encoding, err := ianaindex.IANA.Encoding(label)
	if err != nil || encoding == nil {
		return nil, errors.New("unknown encoding; save the file as UTF-8 and declare that")
	}
	return encoding.NewDecoder().Reader(input), nil
}

func remedyFor(syntaxError string) string {
	switch {
	case strings.Contains(syntaxError, "UTF-8"), strings.Contains(syntaxError, "U+0000"):
		return "save the file as UTF-8"
	case strings.Contains(syntaxError, "entity"):
		return "write & as &amp;, and use xi:include to take in another file"
	case strings.Contains(syntaxError, "EOF"):
		return "the file ends early: close its elements, or restore it"
	}
	return "correct the markup on or before this line"
}

type xmlParser struct {
	file       string
	source     []byte
	decoder    *xml.Decoder
	root       *Element
	open       []*Element
	texts      [][]byte // One for each open element.
	elements   int
	namespaces map[string]bool
}

func (p *xmlParser) take(token xml.Token, line int, atStart bool) error {
	top := len(p.open) - 1
	switch t := token.(type) {
	case xml.StartElement:
		return p.start(t, line)
	case xml.EndElement:
		p.open[top].Text = string(p.texts[top])
		p.open, p.texts = p.open[:top], p.texts[:top]
	case xml.CharData:
		if top >= 0 {
			p.texts[top] = append(p.texts[top], t...)
		} else if stray := Trim(string(t)); stray != "" {
			return errors.New("there is text outside the root element; remove it, or make it a comment")
		}
	case xml.ProcInst:
		if t.Target == "xml" && !atStart {
			return errors.New("the <?xml ...?> declaration is not at the very start; remove what comes before it")
		}
	case xml.Directive:
		if p.root != nil || p.decoder.Entity != nil {
			return errors.New("misplaced <! declaration; a comment starts with <!-- and a DOCTYPE comes first")
		}
		return p.declareEntities(string(t))
	}
	return nil
}

func (p *xmlParser) start(t xml.StartElement, line int) error {
	p.elements++
	if len(p.open) == maxElementDepth || p.elements > maxElements {
		return fmt.Errorf("more than %d elements, or nested more than %d deep; simplify the file", maxElements, maxElementDepth)
	}
	e := &Element{Position: Position{p.file, line}, Name: t.Name.Local}
	if len(t.Attr) > 0 {
		e.Attributes = map[string]string{}
	}
	for _, a := range t.Attr {
		if a.Name.Space == "xmlns" || a.Name.Local == "xmlns" {
			p.namespaces[a.Value] = true
		} else if _, repeated := e.Attributes[a.Name.Local]; repeated && a.Name.Space == "" {
			return fmt.Errorf("the attribute %s is given twice; keep one", Shorten(a.Name.Local))
		} else if a.Name.Space == "" {
			e.Attributes[a.Name.Local] = a.Value
		}
	}
	if space := t.Name.Space; space != "" && !p.namespaces[space] {
		return fmt.Errorf(`the prefix %[1]s is not declared; for an include, add xmlns:%[1]s="http://www.w3.org/2001/XInclude" to the root element`, Shorten(space))
	}
	switch {
	case len(p.open) > 0:
		parent := p.open[len(p.open)-1]
		parent.Children = append(parent.Children, e)
	case p.root == nil:
		p.root = e
	default:
		return fmt.Errorf("<%s> comes after the end of the root element; move it inside", Shorten(e.Name))
	}
	p.open, p.texts = append(p.open, e), append(p.texts, nil)
	return nil
}

var (
	entityDeclaration = regexp.MustCompile(`<!ENTITY\s+([^\s%]+)\s+(?:"([^"]*)"|'([^']*)')\s*>`)
	entityReference   = regexp.MustCompile(`&([^\s&;]+);`)
)

// declareEntities takes the internal entities of a DOCTYPE. External ones stay undefined, so using one is an error.
func (p *xmlParser) declareEntities(doctype string) error {
	declarations := entityDeclaration.FindAllStringSubmatch(doctype, maxEntities+1)
	tooLarge := fmt.Errorf("the DOCTYPE's entities pass the limit of %d, of %d bytes each, expanding to %d MiB in all; use ${variables}",
		maxEntities, maxEntityBytes, MaxFileBytes>>20)
	if len(declarations) > maxEntities {
		return tooLarge
	}
	entities := map[string]string{}
	expanded := 0
	for _, d := range declarations {
		name, written := d[1], d[2]+d[3]
		if _, declared := entities[name]; declared {
			continue // XML keeps the first.
		}
		if len(written) > maxEntityBytes {
			return tooLarge
		}
		if strings.Contains(written, "<") {
			return fmt.Errorf("the entity %s holds markup; use xi:include", Shorten(name))
		}
		inner := xml.NewDecoder(strings.NewReader("<e>" + written + "</e>"))
		inner.Entity = maps.Clone(entities)
		var value string
		if err := inner.Decode(&value); err != nil {
			return fmt.Errorf("the entity %s refers to %s; declare that before it", Shorten(name), Shorten(entityReference.FindString(written)))
		}
		expanded += len(value) * bytes.Count(p.source, []byte("&"+name+";"))
		if len(value) > maxEntityBytes || expanded > MaxFileBytes {
			return tooLarge
		}
		entities[name] = value
	}
	p.decoder.Entity = entities
	return nil
}
