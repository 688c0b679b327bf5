// Package kernel holds the system calls that only Linux has. No node starts
// elsewhere, but clew's other commands must still build there.
package kernel
