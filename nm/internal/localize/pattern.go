package localize

import (
	"fmt"
	"io"
	"regexp"
)

// maxPatternBytes is a hundred times MapReduce's own.
const maxPatternBytes = 4096

// CompilePattern returns what matches whole names, as Java's Matcher.matches does.
func CompilePattern(pattern string) (*regexp.Regexp, error) {
	if len(pattern) > maxPatternBytes {
		return nil, fmt.Errorf("its pattern has %d bytes and the limit is %d", len(pattern), maxPatternBytes)
	}
	_, err := regexp.Compile(pattern) // Alone, so that no bracket of its own closes the group below.
	if err != nil {
		return nil, fmt.Errorf("its pattern must be in RE2's syntax, which has no look-around or back-reference: %w", err)
	}
	return regexp.Compile(`^(?:` + pattern + `)$`)
}

// unjar unpacks the entries that match, and puts the jar itself beside them: MapReduce's class path is job.jar/*.
func (w *writer) unjar(jar *io.SectionReader, name, pattern string) error {
	wanted, err := CompilePattern(pattern)
	if err != nil {
		return err
	}
	if err := w.unzip(jar, wanted.MatchString); err != nil {
		return err
	}
	return w.file(name, jar)
}
