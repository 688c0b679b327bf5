package projections

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

const (
	rootPath = "root"
	// maxIdleQueues is how many queues without applications keep a history of their own. Placement rules can make
	// a queue for each application, so past it those that have been idle the longest count as their parents.
	maxIdleQueues = 2000
)

func isPath(queue string) bool { return queue == rootPath || strings.HasPrefix(queue, rootPath+".") }

// parentOf gives nothing for root.
func parentOf(path string) string { return path[:max(0, strings.LastIndexByte(path, '.'))] }

func splitRow(name string) queueRow {
	path, label, _ := strings.Cut(name, labelSeparator)
	return queueRow{path, label}
}

func (r *sheetRow) idle() bool {
	return !slices.ContainsFunc(r.levels[:finishedLevel], func(level int64) bool { return level != 0 })
}

func (s *sheet) foldIdleQueues(nowMs int64) {
	parents := map[string]bool{rootPath: true, capacityRow: true}
	for name := range s.rows {
		for path := parentOf(splitRow(name).path); !parents[path]; path = parentOf(path) {
			parents[path] = true
		}
	}
	var idle []string
	for name, row := range s.rows {
		if !parents[splitRow(name).path] && row.idle() {
			idle = append(idle, name)
		}
	}
	slices.SortFunc(idle, func(a, b string) int {
		return cmp.Or(cmp.Compare(s.rows[a].changedMs, s.rows[b].changedMs), cmp.Compare(a, b))
	})
	for _, name := range idle[:max(0, len(idle)-maxIdleQueues)] {
		row, parent := s.rows[name], s.row([]byte(parentOf(splitRow(name).path)+labelSeparator))
		*parent.areas, parent.changedMs = parent.areasAt(nowMs), nowMs
		parent.areas.add(row.areas)
		addLevels(parent.levels, row.levels, 1)
		delete(s.rows, name)
	}
}

// Moment is the cluster after the last commit at or before some time.
type Moment struct {
	// Cluster has the timestamp, the feature level, the epoch, the leader and the names of resources.
	Cluster *api.Cluster
	Config  *api.Config
	// Nodes are in the order of their ids, without their orders.
	Nodes []*api.NodeReport
	// Leaves are those that had applications, by path. They have counts, and each partition's label, load and masters.
	Leaves []*api.QueueReport
	// Counts is as [Projections.Counts] was then.
	Counts map[string]*api.ApplicationCounts
	// Waits are those in the log, which have lasted a second. They lack the words.
	Waits []*api.WaitingApplication
}

func (p *Projections) tapes() (reader *tapeReader, bornMs int64, err error) {
	err = p.read(func(m *model) error {
		reader, bornMs = m.tapeReader(), m.state.Cluster.GetTimestampMs()
		return nil
	})
	return reader, bornMs, err
}

// MomentAt costs as much as the cluster was large then, however long its history is.
func (p *Projections) MomentAt(timeMs int64) (*Moment, error) {
	reader, _, err := p.tapes()
	if err != nil {
		return nil, err
	}
	var sheets [timelines]*sheet
	for t := range timelines {
		sheets[t] = newSheet(t)
		if err := sheets[t].seek(reader, timeMs); err != nil {
			return nil, p.unreadable(reader.store, err)
		}
	}
	settings := sheets[settingsTape].rows
	if settings[configRow] == nil || settings[clusterRow] == nil {
		first, err := reader.start(settingsTape, 0)
		if err != nil {
			return nil, p.unreadable(reader.store, err)
		}
		return nil, invalid("%s is before the log began; give a time from %s on", timeText(timeMs), timeText(first.timeMs))
	}
	m := &Moment{Cluster: &api.Cluster{}, Config: &api.Config{}, Counts: sheets[queuesTape].counts()}
	err = errors.Join(proto.Unmarshal(settings[clusterRow].record, m.Cluster), proto.Unmarshal(settings[configRow].record, m.Config))
	if err = errors.Join(err, m.readNodes(sheets[nodesTape]), m.readWaits(sheets[waitsTape])); err != nil {
		return nil, p.unreadable(reader.store, err)
	}
	m.readLeaves(sheets[queuesTape])
	return m, nil
}

func (m *Moment) readNodes(s *sheet) error {
	names := cluster.ResourceNames(m.Cluster.GetResourceNames())
	for _, id := range slices.Sorted(maps.Keys(s.rows)) {
		row, node := s.rows[id], &api.Node{}
		if len(row.record) == 0 {
			continue
		}
		if err := proto.Unmarshal(row.record, node); err != nil {
			return err
		}
		m.Nodes = append(m.Nodes, &api.NodeReport{
			Node: node, Allocated: names.Proto(resourcesAt(row.levels, allocatedLevel)), Containers: int32(row.levels[containersLevel]),
		})
	}
	return nil
}

func (m *Moment) readWaits(s *sheet) error {
	for _, id := range slices.Sorted(maps.Keys(s.rows)) {
		if record := s.rows[id].record; len(record) > 0 {
			waiting := &api.WaitingApplication{}
			if err := proto.Unmarshal(record, waiting); err != nil {
				return err
			}
			m.Waits = append(m.Waits, waiting)
		}
	}
	return nil
}

func (m *Moment) readLeaves(s *sheet) {
	names := cluster.ResourceNames(m.Cluster.GetResourceNames())
	var leaf *api.QueueReport
	for _, name := range slices.Sorted(maps.Keys(s.rows)) {
		row, at := s.rows[name], splitRow(name)
		if name == capacityRow || row.idle() {
			continue
		}
		if leaf.GetPath() != at.path {
			leaf = &api.QueueReport{Path: at.path}
			m.Leaves = append(m.Leaves, leaf)
		}
		l := row.levels
		leaf.ActiveApplications += int32(l[activeLevel])
		leaf.PendingApplications += int32(l[acceptedLevel] + l[runningLevel] - l[activeLevel])
		leaf.WaitingApplications += int32(l[waitingLevel])
		if l[containersLevel]+l[pendingContainersLevel] > 0 {
			leaf.Partitions = append(leaf.Partitions, &api.QueuePartition{
				Label: at.label, Masters: names.Proto(resourcesAt(l, mastersLevel)),
				Load: &api.Load{
					Allocated: names.Proto(resourcesAt(l, allocatedLevel)), Containers: int32(l[containersLevel]),
					Pending: names.Proto(resourcesAt(l, pendingLevel)), PendingContainers: int32(min(l[pendingContainersLevel], math.MaxInt32)),
				},
			})
		}
	}
}

// Counts returns how many applications each queue and those below it have had, by path. Root has all.
func (p *Projections) Counts() (map[string]*api.ApplicationCounts, error) {
	s := newSheet(queuesTape)
	var store *store
	if err := p.read(func(m *model) error { s.frames.data, store = m.open[queuesTape], m.store; return nil }); err != nil {
		return nil, err
	}
	if err := s.play(math.MaxInt64); err != nil {
		return nil, p.unreadable(store, err)
	}
	return s.counts(), nil
}

func (s *sheet) counts() map[string]*api.ApplicationCounts {
	all := map[string]*api.ApplicationCounts{rootPath: {}}
	for name, row := range s.rows {
		for path := splitRow(name).path; path != ""; path = parentOf(path) {
			if all[path] == nil {
				all[path] = &api.ApplicationCounts{}
			}
			for i, count := range row.levels[acceptedLevel:] {
				addCount(all[path], api.ApplicationState_APPLICATION_STATE_ACCEPTED+api.ApplicationState(i), count)
			}
		}
	}
	maps.DeleteFunc(all, func(path string, counts *api.ApplicationCounts) bool {
		return counts.GetSubmitted() == 0 && path != rootPath
	})
	return all
}

func addCount(counts *api.ApplicationCounts, state api.ApplicationState, count int64) {
	counts.Submitted += count
	switch state {
	case api.ApplicationState_APPLICATION_STATE_ACCEPTED:
		counts.Accepted += count
	case api.ApplicationState_APPLICATION_STATE_RUNNING:
		counts.Running += count
	case api.ApplicationState_APPLICATION_STATE_FINISHED:
		counts.Finished += count
	case api.ApplicationState_APPLICATION_STATE_FAILED:
		counts.Failed += count
	case api.ApplicationState_APPLICATION_STATE_KILLED:
		counts.Killed += count
	}
}
