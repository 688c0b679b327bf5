// Package sim is a test: whole clusters, each made from a seed, run under faults in virtual time and are
// held to the five invariants. docs/simulation.md says what is real in them and what is modelled.
package sim
