package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/clew/clew/internal/dfs"
)

const (
	// MaxSplits bounds a job's maps, and so its files. The master's memory grows with them.
	MaxSplits = 100_000
	// maxAlternatives bounds what the braces of one pattern stand for.
	maxAlternatives = 10_000
)

// Subfolders says what becomes of a folder inside an input folder.
type Subfolders int

// Hadoop's default is to refuse it.
const (
	RefuseSubfolders Subfolders = iota
	ReadSubfolders
	SkipSubfolders
)

// File is one input file.
type File struct {
	Location
	dfs.Info
}

// SplitList parts a list of patterns at the commas that are outside braces.
func SplitList(list string) (patterns []string) {
	depth, start := 0, 0
	for i := 0; i < len(list); i++ {
		switch list[i] {
		case '\\':
			i++
		case '{':
			depth++
		case '}':
			depth--
		case ',':
			if depth == 0 {
				patterns, start = append(patterns, list[start:i]), i+1
			}
		}
	}
	return append(patterns, list[start:])
}

// Find adds the files that a pattern matches, and those in the folders that it matches, by name.
// Names that start with _ or . are hidden.
func (s *Systems) Find(ctx context.Context, files []File, pattern Location, subfolders Subfolders) ([]File, error) {
	source, err := s.source(pattern)
	if err != nil {
		return nil, err
	}
	paths, err := expandBraces(nil, pattern.Path)
	if err != nil {
		return nil, err
	}
	f := finder{source: source, subfolders: subfolders, files: files}
	slices.Sort(paths)
	for _, p := range slices.Compact(paths) {
		if err := f.match(ctx, Location{pattern.Scheme, pattern.Authority, "/"}, strings.Split(p, "/")); err != nil {
			return nil, err
		}
	}
	switch {
	case f.matched:
		return f.files, nil
	case f.hidden:
		return nil, fmt.Errorf("the input %.500s is hidden, because its name starts with _ or a dot; rename it", pattern)
	case strings.ContainsAny(pattern.Path, globMarks+"{"):
		return nil, fmt.Errorf("the input %.500s matches no file; write \\ before a *, ?, [, { or comma that is part of a name", pattern)
	}
	return nil, fmt.Errorf("the input %.500s does not exist", pattern)
}

const globMarks = `*?[\`

// Literal returns the pattern that matches this location alone.
func (l Location) Literal() Location {
	l.Path = regexp.MustCompile(`[*?[\\{},]`).ReplaceAllString(l.Path, `\$0`)
	return l
}

func expandBraces(done []string, pattern string) (_ []string, err error) {
	depth, open := 0, 0
	for i := 0; i < len(pattern); i++ {
		switch pattern[i] {
		case '\\':
			i++
		case '{':
			if depth++; depth == 1 {
				open = i
			}
		case '}':
			if depth != 1 {
				depth = max(0, depth-1)
				continue
			}
			for _, alternative := range SplitList(pattern[open+1 : i]) {
				if done, err = expandBraces(done, pattern[:open]+alternative+pattern[i+1:]); err != nil {
					return nil, err
				}
			}
			return done, nil
		}
	}
	if len(done) == maxAlternatives {
		return nil, fmt.Errorf("the braces of an input stand for more than %d paths; use * or [0-9]", maxAlternatives)
	}
	return append(done, pattern), nil
}

type finder struct {
	source          dfs.Source
	subfolders      Subfolders
	files           []File
	matched, hidden bool
}

func isHidden(name string) bool { return strings.HasPrefix(name, "_") || strings.HasPrefix(name, ".") }

func isMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func (f *finder) match(ctx context.Context, at Location, patterns []string) error {
	for len(patterns) > 0 && !strings.ContainsAny(patterns[0], globMarks) {
		at, patterns = at.Join(patterns[0]), patterns[1:]
	}
	if len(patterns) == 0 {
		info, err := f.source.Stat(ctx, at.Path)
		if isMissing(err) {
			return nil
		} else if err != nil {
			return err
		}
		return f.take(ctx, File{at, info})
	}
	entries, err := f.list(ctx, at)
	if err != nil && !isMissing(err) {
		return err
	}
	for _, entry := range entries {
		matches, err := path.Match(strings.ReplaceAll(patterns[0], "[!", "[^"), entry.Name)
		switch {
		case err != nil:
			err = fmt.Errorf("%.200q in an input is a malformed pattern; write \\ before a [ that is part of a name", patterns[0])
		case matches && len(patterns) == 1:
			err = f.take(ctx, entry)
		case matches && entry.Folder:
			err = f.match(ctx, entry.Location, patterns[1:])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *finder) list(ctx context.Context, folder Location) (entries []File, err error) {
	infos, err := f.source.List(ctx, folder.Path)
	for _, info := range infos {
		entries = append(entries, File{folder.Join(info.Name), info})
	}
	slices.SortFunc(entries, func(a, b File) int { return strings.Compare(a.Name, b.Name) })
	return entries, err
}

func (f *finder) take(ctx context.Context, match File) error {
	if isHidden(path.Base(match.Path)) {
		f.hidden = true
		return nil
	}
	f.matched = true
	return f.add(ctx, match)
}

func (f *finder) add(ctx context.Context, file File) error {
	switch {
	case file.Size < 0:
		_, err := f.source.Stat(ctx, file.Path)
		return fmt.Errorf("an input cannot be read: %w", err)
	case !utf8.ValidString(file.Path):
		return fmt.Errorf("the name of the input %.500q is not UTF-8; rename it", file.Path)
	case len(f.files) == MaxSplits:
		return fmt.Errorf("a job reads at most %d files; join small ones, or run several jobs", MaxSplits)
	case !file.Folder:
		f.files = append(f.files, file)
		return nil
	}
	entries, err := f.list(ctx, file.Location)
	for _, entry := range entries {
		switch {
		case err != nil, isHidden(entry.Name), entry.Folder && f.subfolders == SkipSubfolders:
		case entry.Folder && f.subfolders == RefuseSubfolders:
			err = fmt.Errorf("the input holds the folder %.500s; to read it too, add -D mapreduce.input.fileinputformat.input.dir.recursive=true", entry.Location)
		default:
			err = f.add(ctx, entry)
		}
	}
	return err
}
