// Package prefetch asks the processor to bring memory into its cache while the program goes on. It
// is only a hint: a wrong or stale address does no harm. It does nothing except on amd64.
package prefetch

import "unsafe"

// Address is a place in memory. It keeps nothing alive, and cannot be read through.
type Address uintptr

// Of returns where a pointer points.
func Of[T any](pointer *T) Address { return Address(unsafe.Pointer(pointer)) }

// End returns where the next element that is appended to a list will go, if the list has room.
func End[T any](list []T) Address {
	return Of(unsafe.SliceData(list)) + Address(uintptr(len(list))*size[T]())
}

// Whole fetches all of a value, or nothing for nil.
func Whole[T any](pointer *T) { Front(pointer, size[T]()) }

// Front fetches the first bytes of a value, or nothing for nil.
func Front[T any](pointer *T, bytes uintptr) {
	if pointer != nil {
		span(Of(pointer), bytes)
	}
}

// Elements fetches all of a list.
func Elements[T any](list []T) { span(Of(unsafe.SliceData(list)), uintptr(len(list))*size[T]()) }

func size[T any]() uintptr { return unsafe.Sizeof(*(*T)(nil)) }
