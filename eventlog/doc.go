// Package eventlog keeps a cluster's history as a hash chain of commits, in a Kafka topic or in one bbolt file.
//
// A [Store] only appends and reads records; it may hold repeats, the losers of races and, on Kafka, records of
// other producers. One rule turns those records into a history, and every [Reader] applies it alike: the first
// record for slot n wins. A [Writer] keeps one commit in flight and reports it only once it has won, so the rule
// also fences a deposed manager and elects the next one. docs/log-format.md has the rule and the bytes.
//
// Payloads are opaque here. A Store is safe for concurrent use; a Reader or a Writer belongs to one goroutine.
package eventlog
