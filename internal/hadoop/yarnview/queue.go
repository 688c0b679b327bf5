package yarnview

import "github.com/clew/clew/api"

// Unlabelled returns a queue's part of the nodes without a label, which is what YARN's plain fields describe.
func Unlabelled(queue *api.QueueReport) *api.QueuePartition {
	if partitions := queue.GetPartitions(); len(partitions) > 0 {
		return partitions[0]
	}
	return nil
}
