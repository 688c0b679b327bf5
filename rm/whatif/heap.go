package whatif

import "container/heap"

// ranked is a value that knows its place in a queue.
type ranked[T any] interface{ before(T) bool }

// priorityQueue gives its values back in their order. The first is at index 0.
type priorityQueue[T ranked[T]] []T

func (q *priorityQueue[T]) add(value T) { heap.Push(q, value) }
func (q *priorityQueue[T]) take() T     { return heap.Pop(q).(T) }

func (q *priorityQueue[T]) Len() int           { return len(*q) }
func (q *priorityQueue[T]) Less(i, j int) bool { return (*q)[i].before((*q)[j]) }
func (q *priorityQueue[T]) Swap(i, j int)      { (*q)[i], (*q)[j] = (*q)[j], (*q)[i] }
func (q *priorityQueue[T]) Push(value any)     { *q = append(*q, value.(T)) }

func (q *priorityQueue[T]) Pop() any {
	var zero T
	last := len(*q) - 1
	value := (*q)[last]
	(*q)[last], *q = zero, (*q)[:last]
	return value
}
