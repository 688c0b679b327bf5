//go:build !amd64

package prefetch

// Lines fetches the cache line of each address.
func Lines([]Address) {}

func span(Address, uintptr) {}
