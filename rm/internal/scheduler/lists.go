package scheduler

import "slices"

// pop removes and returns the last element.
func pop[T any](list *[]*T) *T {
	last := len(*list) - 1
	item := (*list)[last]
	(*list)[last] = nil
	*list = (*list)[:last]
	return item
}

// drain calls visit for each element, those that visit appends included, and empties the list.
func drain[T any](list *[]*T, visit func(*T)) {
	for i := 0; i < len(*list); i++ {
		visit((*list)[i])
	}
	clear(*list)
	*list = (*list)[:0]
}

// without removes an element from a short list, keeping the order.
func without[T any](list []*T, item *T) []*T {
	if at := slices.Index(list, item); at >= 0 {
		return slices.Delete(list, at, at+1)
	}
	return list
}

// roster is a set whose members know their place in it. Unlike a map's, its order is repeatable.
type roster[T interface{ seat() *int }] []T

func (r *roster[T]) add(member T) {
	if *member.seat() == 0 {
		*r = append(*r, member)
		*member.seat() = len(*r)
	}
}

func (r *roster[T]) remove(member T) {
	seat, last := *member.seat(), len(*r)-1
	if seat == 0 {
		return
	}
	moved := (*r)[last]
	(*r)[seat-1], *moved.seat() = moved, seat
	clear((*r)[last:])
	*r, *member.seat() = (*r)[:last], 0
}
