package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/clew/clew/internal/dfs"
)

const (
	// slack lets a file's last split be a tenth larger, so that no map gets only a sliver.
	slack = 1.1
	// maxHosts is as many as HDFS has copies by default.
	maxHosts = 3
)

// Split is the input of one map: the lines of a file that begin after Offset, or at 0, and no later
// than Offset plus Length. Neighbours so agree on each line without either reading the other's.
type Split struct {
	File           Location
	Offset, Length int64
	Hosts          []string `json:",omitempty"`
}

// Splitting says how files are cut.
type Splitting struct {
	// Maps is a hint: splits are made smaller until there are about this many.
	Maps int64
	// BlockBytes is the size of a split where files have no blocks. MinBytes and MaxBytes override both.
	BlockBytes, MinBytes, MaxBytes int64
	// Lines, unless 0, is the number of lines in each split.
	Lines int64
	// Hosts names the hosts that are near a folder, by its path.
	Hosts map[string][]string
	Lining
}

// Split cuts files as Hadoop's text formats do, and puts the largest splits first.
func (s *Systems) Split(ctx context.Context, files []File, how Splitting) (splits []Split, err error) {
	var total int64
	for _, file := range files {
		total += file.Size
	}
	for _, file := range files {
		codec, err := codecOf(file.Path)
		if err != nil {
			return nil, err
		} else if codec != nil && file.Size == 0 { // Hadoop fails on it too. Even no text takes some bytes.
			return nil, fmt.Errorf("the input %.500s is named as if it were compressed, and has no bytes; make it again, or remove it", file.Location)
		}
		first := len(splits)
		switch size := max(1, how.MinBytes, min(total/how.Maps, cmp.Or(file.BlockSize, how.BlockBytes), how.MaxBytes)); {
		case codec != nil || len(how.Delimiter) > 1: // From the middle, the start of a record cannot be told.
			splits = append(splits, Split{File: file.Location, Length: file.Size})
		case how.Lines > 0:
			splits, err = s.splitByLines(ctx, splits, file, how)
		default:
			offset := int64(0)
			for ; float64(file.Size-offset) > slack*float64(size) && len(splits) <= MaxSplits; offset += size {
				splits = append(splits, Split{File: file.Location, Offset: offset, Length: size})
			}
			splits = append(splits, Split{File: file.Location, Offset: offset, Length: file.Size - offset})
		}
		if len(splits) > MaxSplits {
			return nil, fmt.Errorf("a job has at most %d maps; give each more, with -D mapreduce.input.fileinputformat.split.minsize=BYTES "+
				"or -D mapreduce.input.lineinputformat.linespermap=N", MaxSplits)
		}
		if err := cmp.Or(err, s.locate(ctx, file.Location, splits[first:], how.Hosts)); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(splits, func(a, b Split) int { return cmp.Compare(b.Length, a.Length) })
	return splits, nil
}

func (s *Systems) splitByLines(ctx context.Context, splits []Split, file File, how Splitting) ([]Split, error) {
	input, err := s.Open(ctx, Split{File: file.Location, Length: file.Size}, how.Lining)
	if err != nil {
		return nil, err
	}
	defer input.Close()
	// A split ends on the last byte of its last line, so that the next line begins after it.
	for offset, count := int64(0), int64(0); len(splits) <= MaxSplits; {
		_, _, err := input.Next()
		over := errors.Is(err, io.EOF)
		if err == nil {
			count++
		} else if !over {
			return nil, err
		}
		// Only the first split may start at 0, so an empty first line goes with the next.
		if end := input.lines.Offset() - 1; count >= how.Lines && end > 0 || over && count > 0 {
			splits, offset, count = append(splits, Split{File: file.Location, Offset: offset, Length: end - offset}), end, 0
		}
		if over {
			break
		}
	}
	return splits, nil
}

// locate names the hosts that hold most of each split of one file.
func (s *Systems) locate(ctx context.Context, file Location, splits []Split, named map[string][]string) error {
	source, err := s.source(file)
	if err != nil {
		return err
	}
	blocks, err := source.Blocks(ctx, file.Path)
	nearest := ""
	for folder := range named {
		if strings.HasPrefix(file.Path+"/", folder+"/") && len(folder) > len(nearest) {
			nearest = folder
		}
	}
	for i := range splits {
		split := &splits[i]
		for len(blocks) > 0 && blocks[0].Offset+blocks[0].Length <= split.Offset {
			blocks = blocks[1:]
		}
		if split.Hosts = hostsOf(blocks, split.Offset, split.Offset+split.Length); len(split.Hosts) == 0 {
			split.Hosts = named[nearest]
		}
	}
	return err
}

func hostsOf(blocks []dfs.Block, start, end int64) []string {
	held := map[string]int64{}
	for _, block := range blocks {
		if block.Offset >= end {
			break
		}
		for _, host := range block.Hosts {
			held[host] += min(end, block.Offset+block.Length) - max(start, block.Offset)
		}
	}
	hosts := slices.SortedFunc(maps.Keys(held), func(a, b string) int { return cmp.Or(cmp.Compare(held[b], held[a]), cmp.Compare(a, b)) })
	return hosts[:min(len(hosts), maxHosts)]
}
