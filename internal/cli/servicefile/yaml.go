package servicefile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxFileBytes = 256 << 10
	// maxExpandedBytes and maxDepth bound a file with its aliases written out. Each value counts for nodeBytes more than its text.
	maxExpandedBytes = 4 << 20
	nodeBytes        = 16
	maxDepth         = 32
)

var (
	syntaxError = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	// noBreakSpace matches one in the indentation, or after a dash or a key, where YAML takes it for text.
	noBreakSpace  = regexp.MustCompile(`^ *(- *)?([\w.-]+: *)?\x{a0}`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
)

func readText(path string) (string, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("the file %.500q does not exist", path)
	} else if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if err == nil && len(content) > maxFileBytes {
		err = fmt.Errorf("%s is larger than a service's file may be, %d KiB; name bulky content under `files`", path, maxFileBytes>>10)
	}
	return string(content), err
}

// parse returns the one document of a file, if it stays within the limits.
func parse(content string) (*yaml.Node, *problem) {
	lines := strings.Split(content, "\n")
	for i, line := range lines {
		if !utf8.ValidString(line) || strings.Contains(line, "\x00") {
			return nil, &problem{i + 1, "the text is not UTF-8; save the file as UTF-8"}
		}
		if at := strings.IndexFunc(line, func(r rune) bool { return r < ' ' && r != '\t' && r != '\r' || r >= 0x7f && r < 0xa0 }); at >= 0 {
			control, _ := utf8.DecodeRuneInString(line[at:])
			return nil, &problem{i + 1, fmt.Sprintf("YAML allows no control character such as %U; take it out", control)}
		}
		if noBreakSpace.MatchString(line) {
			return nil, &problem{i + 1, "the line has a no-break space, as text from a web page can; use plain spaces"}
		}
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(content)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, &problem{1, "the file is empty; it needs `name` and `components`"}
		case errors.Is(err, io.EOF):
			budget := maxExpandedBytes
			return root, measure(root, 0, &budget)
		case err != nil:
			return nil, explain(err, lines)
		case isNull(document.Content[0]):
		case root != nil:
			return nil, &problem{document.Line, "a second document starts here; give each service a file of its own"}
		default:
			root = document.Content[0]
		}
	}
}

// explain adds the likely cause to the parser's words, which are about its own grammar.
func explain(err error, lines []string) *problem {
	start := syntaxError.FindStringSubmatch(err.Error())
	if start == nil {
		return &problem{1, err.Error()}
	}
	line, _ := strconv.Atoi(start[1])
	line, words := max(line, 1), strings.TrimPrefix(err.Error(), start[0])
	// The parser names the line at which the broken part begins, or the one before.
	near := func(holds func(string) bool) bool {
		for i := line - 1; i < len(lines); i++ {
			if holds(lines[i]) {
				line = i + 1
				return true
			}
		}
		return false
	}
	switch anchor := unknownAnchor.FindStringSubmatch(words); {
	case anchor != nil: // It may be a password.
		near(func(text string) bool { return strings.Contains(text, "*"+anchor[1]) })
		words = "a value that starts with * is an alias, and no anchor above has its name; put the value in quotes"
	case (strings.Contains(words, "tab") || strings.Contains(words, "cannot start any token")) &&
		near(func(text string) bool { return strings.HasPrefix(strings.TrimLeft(text, " "), "\t") }):
		words = "the line is indented with a tab, which YAML forbids; use spaces"
	case strings.Contains(words, "cannot start any token") && near(func(text string) bool { return strings.HasPrefix(text, "```") }):
		words = "the line is a Markdown fence; keep only what is between the fences"
	case strings.Contains(words, "cannot start any token"):
		words += "; put quotes around a value that starts with @, ` or %"
	case strings.Contains(words, "expected ',' or"):
		near(func(text string) bool { return strings.Contains(text, "${") && strings.ContainsAny(text, "[,") })
		words += "; close each bracket, and inside brackets put quotes around a value such as \"${port.http}\""
	case strings.Contains(words, "mapping values are not allowed"):
		words += "; check the indentation, and put quotes around a value with a colon and a blank in it"
	case strings.Contains(words, "did not find expected"), strings.Contains(words, "could not find expected"):
		words += "; check the indentation, the colons and the quotes from here on"
	case strings.Contains(words, "unknown escape"):
		words += "; put a value with a backslash in single quotes"
	}
	return &problem{line, words}
}

// measure walks a document as its aliases spell it out, and stops at a limit. It refuses tags too:
// a password that starts with ! would otherwise be read as an empty value.
func measure(node *yaml.Node, depth int, budget *int) *problem {
	switch *budget -= nodeBytes + len(node.Value); {
	case *budget < 0:
		return &problem{node.Line, fmt.Sprintf("with its aliases written out, the file is larger than %d MiB; use fewer", maxExpandedBytes>>20)}
	case depth > maxDepth:
		return &problem{node.Line, fmt.Sprintf("values are nested more than %d deep here; an alias may not stand inside its own anchor", maxDepth)}
	case node.Style&yaml.TaggedStyle != 0 && node.Tag != "!!str" && node.Tag != "!!merge":
		return &problem{node.Line, "a value that starts with ! has a tag, and clew knows none; put the value in quotes"}
	case node.Kind == yaml.AliasNode:
		return measure(node.Alias, depth+1, budget)
	}
	for _, child := range node.Content {
		if broken := measure(child, depth+1, budget); broken != nil {
			return broken
		}
	}
	return nil
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

func resolved(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
