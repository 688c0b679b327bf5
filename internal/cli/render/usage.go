package render

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/text"
)

// amounts are decimal numbers that never pass through a float.
func amounts(row *api.UsageRow) []string {
	list := []string{row.GetMbSeconds(), row.GetVcoreSeconds(), row.GetUsedMbSeconds(), row.GetUsedVcoreSeconds(),
		row.GetPreemptedMbSeconds(), row.GetPreemptedVcoreSeconds()}
	for i := range list {
		list[i] = cmp.Or(list[i], "0.000")
	}
	return list
}

// UsageTable shows the rows under a heading for their keys, then their total and the advice on sizes.
func UsageTable(heading string, usage *api.GetUsageResponse) string {
	rows := [][]string{{strings.ToUpper(heading), "MB-SECONDS", "VCORE-SECONDS", "USED MB-S", "USED VCORE-S", "PREEMPTED MB-S", "PREEMPTED VCORE-S"}}
	for _, row := range usage.GetRows() {
		rows = append(rows, append([]string{cmp.Or(row.GetKey(), "(none)")}, amounts(row)...))
	}
	out := table("lrrrrrr", append(rows, append([]string{"TOTAL"}, amounts(usage.GetTotal())...)))
	if len(usage.GetAdvice()) == 0 {
		return out
	}
	rows = [][]string{{"APPLICATION", "NAME", "USER", "GRANTED MB", "PEAK MB", "UNUSED MB-S", "TRY"}}
	for _, advice := range usage.GetAdvice() {
		rows = append(rows, []string{advice.GetApplicationId(), advice.GetName(), advice.GetUser(), fmt.Sprint(advice.GetGrantedMb()),
			fmt.Sprint(advice.GetPeakMb()), advice.GetWastedMbSeconds(), fmt.Sprint("--memory ", advice.GetSuggestedMb())})
	}
	return out + "\nThese used little of their memory:\n" + table("lllrrrl", rows)
}

// UsageJSON writes an array of rows whose amounts are exact JSON numbers.
func UsageJSON(w io.Writer, rows []*api.UsageRow) error {
	type jsonRow struct {
		Key                   string      `json:"key"`
		MBSeconds             json.Number `json:"mbSeconds"`
		VcoreSeconds          json.Number `json:"vcoreSeconds"`
		UsedMBSeconds         json.Number `json:"usedMbSeconds"`
		UsedVcoreSeconds      json.Number `json:"usedVcoreSeconds"`
		PreemptedMBSeconds    json.Number `json:"preemptedMbSeconds"`
		PreemptedVcoreSeconds json.Number `json:"preemptedVcoreSeconds"`
	}
	list := make([]jsonRow, len(rows))
	for i, row := range rows {
		n := amounts(row)
		list[i] = jsonRow{row.GetKey(), json.Number(n[0]), json.Number(n[1]), json.Number(n[2]), json.Number(n[3]), json.Number(n[4]), json.Number(n[5])}
	}
	return writeJSON(w, list, "  ")
}

// UsageCSV writes the rows under the names that UsageJSON gives their fields.
func UsageCSV(w io.Writer, rows []*api.UsageRow) error {
	records := [][]string{{"key", "mbSeconds", "vcoreSeconds", "usedMbSeconds", "usedVcoreSeconds", "preemptedMbSeconds", "preemptedVcoreSeconds"}}
	for _, row := range rows {
		records = append(records, append([]string{csvText(row.GetKey())}, amounts(row)...))
	}
	return csv.NewWriter(w).WriteAll(records)
}

// csvText keeps a spreadsheet from taking a name for a formula, also where it splits cells at semicolons.
func csvText(name string) string {
	parts := strings.Split(text.Line(name), ";")
	for i, part := range parts {
		if start := strings.TrimLeft(part, ` "`); start != "" && strings.ContainsRune("=+-@", rune(start[0])) {
			parts[i] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}
