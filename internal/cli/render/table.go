package render

import (
	"strings"
	"unicode"

	"golang.org/x/text/width"

	"github.com/clew/clew/internal/text"
)

// maxColumnWidth keeps one long name from pushing every other row apart. The name itself is not cut.
const maxColumnWidth = 64

// table aligns cells in columns. Each letter of align is l or r, for one column.
func table(align string, rows [][]string) string {
	widths := make([]int, len(align))
	for _, row := range rows {
		for i := range row {
			row[i] = text.Line(row[i])
			widths[i] = max(widths[i], min(Width(row[i]), maxColumnWidth))
		}
	}
	var out strings.Builder
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			pad := strings.Repeat(" ", max(0, widths[i]-Width(cell)))
			if cells[i] = cell + pad; align[i] == 'r' {
				cells[i] = pad + cell
			}
		}
		out.WriteString(strings.TrimRight(strings.Join(cells, "  "), " ") + "\n")
	}
	return out.String()
}

// Width is the number of a terminal's columns that a line fills.
func Width(line string) int {
	columns := 0
	for _, r := range line {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			columns += 2
		default:
			columns++
		}
	}
	return columns
}

// Fit cuts a line to a number of columns.
func Fit(line string, columns int) string {
	if Width(line) <= columns {
		return line
	}
	used := 0
	for i, r := range line {
		if used += Width(string(r)); used >= columns {
			return line[:i] + "…"
		}
	}
	return line
}
