package text

import "strings"

// Closest returns the known word of which a word is most likely a misspelling, or "" if none is near.
func Closest(word string, known []string) (closest string) {
	word = strings.ToLower(word)
	least := min(1+len(word)/5, 3) + 1
	for _, candidate := range known {
		if max(len(word)-len(candidate), len(candidate)-len(word)) >= least {
			continue
		}
		if edits := editDistance(word, strings.ToLower(candidate)); edits < least {
			closest, least = candidate, edits
		}
	}
	return closest
}

// editDistance counts the bytes to add, drop, change or swap with a neighbour.
func editDistance(a, b string) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, previous, row = previous, row, older
		row[0] = i + 1
		for j := range len(b) {
			change := previous[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, previous[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
