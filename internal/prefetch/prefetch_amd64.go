package prefetch

// Lines fetches the cache line of each address.
//
//go:noescape
func Lines(addresses []Address)

func span(from Address, bytes uintptr)
