package conf

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func property(key, value string) string {
	return "<property><name>" + key + "</name><value>" + value + "</value></property>"
}

func document(body string) string {
	return `<configuration xmlns:xi="http://www.w3.org/2001/XInclude">` + body + "</configuration>"
}

// load reads site.xml, with other files given as name, content.
func load(site string, others ...string) (*Set, error) {
	files := fstest.MapFS{"site.xml": {Data: []byte(site)}}
	for i := 0; i < len(others); i += 2 {
		files[others[i]] = &fstest.MapFile{Data: []byte(others[i+1])}
	}
	set := NewSet(files)
	return set, set.Load("site.xml")
}

func utf16(t *testing.T, order unicode.Endianness, s string) string {
	encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(s)
	require.NoError(t, err)
	return encoded
}

func TestFormsOfAProperty(t *testing.T) {
	const unset = "(unset)"
	final := func(value, flag string) string {
		return "<property><name>k</name>" + value + "<final>" + flag + "</final></property>"
	}
	for name, c := range map[string]struct{ xml, want, warning string }{
		"declaration and stylesheet": {`<?xml version="1.0"?><?xml-stylesheet href="x.xsl"?><!-- c -->` + document(property("k", "v")), "v", ""},
		"comment in a value":         {document(property("k", "1<!-- x -->0")), "10", ""},
		"byte-order mark":            {"\ufeff<?xml version='1.0'?>" + document(property("k", "é")), "é", ""},
		"Latin-1":                    {`<?xml version="1.0" encoding="ISO-8859-1"?>` + document(property("k", "\xe9")), "é", ""},
		"windows-1252":               {`<?xml version="1.0" encoding="windows-1252"?>` + document(property("k", "\x80")), "€", ""},
		"UTF-16 LE":                  {utf16(t, unicode.LittleEndian, `<?xml version="1.0" encoding="UTF-16"?>`+document(property("k", "é"))), "é", ""},
		"UTF-16 BE":                  {utf16(t, unicode.BigEndian, document(property("k", "é"))), "é", ""},
		"CRLF":                       {document(property("k", "a\r\nb")), "a\nb", ""},
		"CDATA and references":       {document(property("k", "<![CDATA[<a>]]>&amp;&#10;")), "<a>&\n", ""},
		"entities":                   {`<!DOCTYPE configuration [<!ENTITY a "x&amp;"> <!ENTITY b '&a;y'>]>` + document(property("k", "&b;z")), "x&yz", ""},
		"name is trimmed":            {document(property("\n  k\n", " v ")), " v ", ""},
		"case matters":               {document(property("K", "v")), unset, ""},
		"one blank is a value":       {document(property("k", " ")), " ", ""},
		"empty value":                {document(property("k", "v") + property("k", "")), "v", "empty value"},
		"no value":                   {document("<property><name>k</name></property>"), unset, "empty value"},
		"attributes":                 {document(`<property name="k" value=""/>`), "", ""},
		"attribute name untrimmed":   {document(`<property name=" k" value="v"/>`), unset, ""},
		"elements beat attributes":   {document(`<property name="j" value="a"><name>k</name><value>b</value></property>`), "b", ""},
		"last non-empty value":       {document("<property><value>a</value><tag>t</tag><value>b</value><value/><name>k</name></property>"), "b", ""},
		"any root, nested":           {"<c><configuration>" + property("k", "v") + "</configuration></c>", "v", ""},
		"no name":                    {document("<property><value>v</value></property>"), unset, "without a name"},
		"misspelt element":           {document("<Property><name>k</name><value>v</value></Property>"), unset, "<Property> has no effect"},
		"duplicate":                  {document(property("k", "a") + property("k", "b")), "b", "replaces the value"},
		"final":                      {document(final("<value>a</value>", "true") + property("k", "b")), "a", "is final at site.xml:1"},
		"final locks what was there": {document(property("k", "a") + final("", "true") + property("k", "b")), "a", "is final"},
		"final locks absence":        {document(final("", "true") + property("k", "b")), unset, "is final"},
		"TRUE is not final":          {document(final("<value>a</value>", "TRUE") + property("k", "b")), "b", "is not final"},
	} {
		t.Run(name, func(t *testing.T) {
			set, err := load(c.xml)
			require.NoError(t, err)
			got := unset
			if p, ok := set.Lookup("k"); ok {
				got = p.Raw
			}
			require.Equal(t, c.want, got)
			warnings := append(set.Warnings(""), set.Warnings("k")...)
			if c.warning == "" {
				require.Empty(t, warnings)
			} else {
				require.Contains(t, fmt.Sprint(warnings), c.warning)
			}
		})
	}
}

func TestRenamedKeyIsStoredUnderItsNewName(t *testing.T) {
	set, err := load(document(property("hadoop.zk.address", "a") + property("yarn.resourcemanager.zk-address", "b")))
	require.NoError(t, err)
	require.Equal(t, []string{"hadoop.zk.address"}, set.Keys(""))
	p, _ := set.Lookup("hadoop.zk.address")
	require.Equal(t, "b", p.Raw)
}

func TestMalformedFilesNameThePlaceAndTheRemedy(t *testing.T) {
	doubling := `<!DOCTYPE c [<!ENTITY e0 "0123456789">`
	for i := 1; i < 40; i++ {
		doubling += fmt.Sprintf(`<!ENTITY e%d "&e%d;&e%[2]d;">`, i, i-1)
	}
	for name, c := range map[string]struct{ xml, want string }{
		"empty":                  {"", "site.xml: malformed XML: the file holds no element"},
		"blank line first":       {"\n<?xml version='1.0'?><c/>", "site.xml:2: malformed XML: the <?xml ...?> declaration is not at the very start"},
		"dashes in a comment":    {"<c>\n\n<!-- a -- b --></c>", "site.xml:3: malformed XML"},
		"cut short":              {"<c><property>", "the file ends early"},
		"wrong end tag":          {"<c>\n<name>k</value></c>", "site.xml:2: malformed XML: element <name> closed by </value>"},
		"bare ampersand":         {document(property("k", "a&b")), "write & as &amp;"},
		"undeclared Latin-1":     {document(property("k", "\xe9")), "save the file as UTF-8"},
		"unknown encoding":       {`<?xml version="1.0" encoding="klingon"?><c/>`, "unknown encoding"},
		"property after the end": {"<c/>" + property("k", "v"), "<property> comes after the end of the root element"},
		"text after the end":     {"<c/>x", "text outside the root element"},
		"repeated attribute":     {`<c><property name="a" name="b"/></c>`, "given twice"},
		"undeclared prefix":      {`<c><xi:include href="f.xml"/></c>`, "the prefix xi is not declared"},
		"external entity":        {`<!DOCTYPE c [<!ENTITY e SYSTEM "f.xml">]><c>&e;</c>`, "use xi:include"},
		"doubling entities":      {doubling + "]><c>&e39;</c>", "entities pass the limit"},
		"entity used too often":  {`<!DOCTYPE c [<!ENTITY e "` + strings.Repeat("x", 4000) + `">]><c>` + strings.Repeat("&e;", 5000) + "</c>", "entities pass the limit"},
		"too deep":               {strings.Repeat("<c>", 100), "nested more than 64 deep"},
		"value too long":         {document(property("k", strings.Repeat("x", MaxValueBytes+1))), "k: the value is longer than the limit"},
		"file too large":         {strings.Repeat(" ", MaxFileBytes+1), "larger than the limit of 16 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := load(c.xml)
			require.ErrorContains(t, err, c.want)
		})
	}
}

func TestIncludes(t *testing.T) {
	include := func(href, inside string) string { return `<xi:include href="` + href + `">` + inside + "</xi:include>" }
	fallback := "<xi:fallback>" + property("k", "fallback") + "</xi:fallback>"
	files := []string{
		"a.xml", document(property("k", "a")),
		"sub/b.xml", document(include("c.xml", "")),
		"sub/c.xml", document("\n" + property("k", "c")),
		"loop.xml", document(include("site.xml", "")),
		"bad.xml", "<configuration>",
		"wide.xml", document(strings.Repeat(include("a.xml", ""), 20)),
	}
	for body, want := range map[string]Property{
		property("k", "before") + include("a.xml", ""): {Position{"a.xml", 1}, "k", "a"},
		include("a.xml", "") + property("k", "after"):  {Position{"site.xml", 1}, "k", "after"},
		include("sub/b.xml", ""):                       {Position{"sub/c.xml", 2}, "k", "c"},
		include("./a.xml", fallback):                   {Position{"a.xml", 1}, "k", "a"},
		include("missing.xml", fallback):               {Position{"site.xml", 1}, "k", "fallback"},
	} {
		set, err := load(document(body), files...)
		require.NoError(t, err, body)
		got, _ := set.Lookup("k")
		require.Equal(t, want, got, body)
	}
	for body, want := range map[string]string{
		include("missing.xml", ""):                  `site.xml:1: the included file "missing.xml" does not exist`,
		include("bad.xml", fallback):                "bad.xml:1: malformed XML",
		include("loop.xml", ""):                     "a cycle of includes: site.xml -> loop.xml -> site.xml",
		include("http://host.invalid/a.xml", ""):    "URL is not supported",
		"<xi:include/>":                             "names no file",
		strings.Repeat(include("wide.xml", ""), 20): "more than 256 includes",
	} {
		_, err := load(document(body), files...)
		require.ErrorContains(t, err, want)
	}
}

func TestDirReachesFilesOutsideItAndNeverWaitsOnAPipe(t *testing.T) {
	top := t.TempDir()
	dir := filepath.Join(top, "conf")
	require.NoError(t, os.Mkdir(dir, 0o700))
	write := func(path, body string) { require.NoError(t, os.WriteFile(path, []byte(document(body)), 0o600)) }
	for _, name := range []string{"a", "b", "c"} {
		write(filepath.Join(top, name+".xml"), property(name, "v"))
	}
	write(filepath.Join(dir, "site.xml"),
		`<xi:include href="../a.xml"/><xi:include href="`+top+`/b.xml"/><xi:include href="file://`+top+`/c.xml"/>`)
	require.NoError(t, syscall.Mkfifo(filepath.Join(dir, "pipe.xml"), 0o600))

	set := NewSet(Dir(dir))
	require.NoError(t, set.Load("site.xml"))
	require.NoError(t, set.Load("absent.xml"))
	require.Equal(t, []string{"a", "b", "c"}, set.Keys(""))
	require.ErrorContains(t, set.Load("pipe.xml"), "not a regular file")
}

func TestVariables(t *testing.T) {
	set, err := load(document(property("a", "A") + property("b", "${a}") + property("xA", "nested") + property("user.name", "file") +
		property("self", "1${self}") + property("ping", "${pong}") + property("pong", "${ping}") +
		property("big", strings.Repeat("x", MaxValueBytes/2+1))))
	require.NoError(t, err)
	scope := Scope{
		Env: func(name string) (string, bool) {
			value, ok := map[string]string{"SET": "s", "EMPTY": ""}[name]
			return value, ok
		},
		System:   map[string]string{"user.name": "system"},
		Defaults: map[string]string{"a": "unused", "d": "D"},
	}
	for raw, want := range map[string]struct{ value, warning string }{
		"${b}-${a}-${d}":             {"A-A-D", ""},
		"${x${a}}":                   {"nested", ""},
		"${user.name}":               {"system", ""},
		"$a ${} ${a b}":              {"$a ${} ${a b}", ""},
		"${a}${none}${a}":            {"A${none}${a}", "${none} is not set"},
		"${none:-d}":                 {"${none:-d}", "is not set"},
		"${a}${self}":                {"${a}${self}", "refers to itself"},
		"${env.SET}${env.EMPTY}":     {"s", ""},
		"${env.UNSET}":               {"${env.UNSET}", "is not set"},
		"${env.SET:-d}${env.SET-d}":  {"ss", ""},
		"${env.EMPTY:-d}":            {"d", ""},
		"${env.EMPTY-d}":             {"", ""},
		"${env.UNSET-d-e}${env.U:-}": {"d-e", ""},
		strings.Repeat("${a}", 19):   {strings.Repeat("A", 19), ""},
	} {
		x, err := set.Expand(Property{Key: "k", Raw: raw}, scope)
		require.NoError(t, err, raw)
		require.Equal(t, want.value, x.Value, raw)
		if want.warning == "" {
			require.Nil(t, x.Warning, raw)
		} else {
			require.ErrorContains(t, x.Warning, want.warning, raw)
		}
	}
	for raw, want := range map[string]string{
		"${ping}":                  "k: a cycle of variables, or 20 of them or more (${ping} -> ${pong} -> ${ping}",
		strings.Repeat("${a}", 20): "20 of them",
		"${big}${big}":             "expands past the limit",
	} {
		_, err := set.Expand(Property{Key: "k", Raw: raw}, scope)
		require.ErrorContains(t, err, want)
	}
}
