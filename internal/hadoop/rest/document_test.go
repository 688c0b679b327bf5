package rest

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func written(asXML bool, fill func(*document)) []byte {
	var out bytes.Buffer
	d := newDocument(&out, asXML)
	d.root("app", false, func() { fill(d) })
	_ = d.finish()
	return out.Bytes()
}

func TestAnyTextStaysText(t *testing.T) {
	awkward := rapid.SampledFrom([]string{"</name>", "<script>", "]]>", "&amp;", `"`, `\`, "\r\n", "\x00", "\x1b[2J", "\xff", "\uffff", "\u2028", "é😀"})
	rapid.Check(t, func(t *rapid.T) {
		name := strings.Join(rapid.SliceOf(rapid.OneOf(awkward, rapid.String())).Draw(t, "parts"), "")
		var read struct {
			Name string `json:"name" xml:"name"`
		}
		fill := func(d *document) { d.text("name", name) }
		require.NoError(t, json.Unmarshal(written(false, fill), &read))
		require.Equal(t, string([]rune(name)), read.Name)
		require.NoError(t, xml.Unmarshal(written(true, fill), &read))
		require.Equal(t, strings.Map(func(r rune) rune {
			if r < ' ' && !strings.ContainsRune("\t\r\n", r) || r == 0xFFFE || r == 0xFFFF {
				return '\uFFFD'
			}
			return r
		}, name), read.Name)
	})
}

func TestAFloatIsAlwaysANumberWithAPoint(t *testing.T) {
	for value, want := range map[float64]string{100: "100.0", 0.6 * 100: "60.0", -1: "-1.0", 1.0 / 3: "0.33333334", math.Inf(1): "0.0", math.NaN(): "0.0"} {
		require.Equal(t, want, javaFloat(value))
	}
}

func TestXMLIsForThoseWhoPreferIt(t *testing.T) {
	for accept, want := range map[string]bool{
		"": false, "*/*": false, "application/json": false, "application/xml": true, "text/xml": true, "application/xml, */*": true,
		"application/json, application/xml": false, "application/json;q=0.5, application/xml": true, "application/xml;q=0.1, */*": false,
		"text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8": true,
		"text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2":            false, // Java's own default.
	} {
		require.Equal(t, want, prefersXML([]string{accept}), accept)
	}
}
