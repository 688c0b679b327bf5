package projections

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// The live state is stored as a run of records, cut into parts: all of it, and then the records that
// changed between each two flushes. A later record replaces an earlier one with the same name, and
// an empty one removes it. Packed so, ten thousand busy nodes cost a few keys at a flush.
type recordKind byte

const (
	clusterRecord recordKind = iota + 1
	configRecord
	nodeRecord
	containerRecord
	appRecord // An issued id or a live application, with its trail.
)

type recordName struct {
	kind recordKind
	id   string
}

// presence says whether the live state on disk includes a container. Most end before it does.
type presence bool

const (
	stored   presence = true
	unstored presence = false
)

// changes names the records that differ from those on disk.
type changes struct {
	config     bool
	nodes      map[*cluster.Node]struct{}
	containers map[*cluster.Container]presence
	trails     map[*trail]struct{}
	removed    []recordName
}

func newChanges() changes {
	return changes{nodes: map[*cluster.Node]struct{}{}, containers: map[*cluster.Container]presence{}, trails: map[*trail]struct{}{}}
}

func (c *changes) dropNode(node *cluster.Node) {
	delete(c.nodes, node)
	c.removed = append(c.removed, recordName{nodeRecord, string(node.ID)})
}

func (c *changes) dropContainer(container *cluster.Container) {
	if where, changed := c.containers[container]; !changed || where == stored {
		c.removed = append(c.removed, recordName{containerRecord, container.Record.GetId()})
	}
	delete(c.containers, container)
}

func (c *changes) dropTrail(t *trail) {
	delete(c.trails, t)
	if t.stored {
		c.removed = append(c.removed, t.name())
	}
}

func (t *trail) name() recordName { return recordName{appRecord, strconv.Itoa(int(t.sequence))} }

// everything names all the records of the live state.
func (m *model) everything() changes {
	all := newChanges()
	all.config = m.state.Config != nil
	for _, node := range m.state.Nodes {
		all.nodes[node] = struct{}{}
	}
	for _, container := range m.state.Containers {
		all.containers[container] = stored
	}
	for _, t := range m.trails {
		all.trails[t] = struct{}{}
	}
	return all
}

func (m *model) appID(sequence int32) cluster.AppID {
	return cluster.AppID{Cluster: m.state.Cluster.GetTimestampMs(), Sequence: sequence}
}

// encodeLive writes records, and hands over each part as it fills. Trails that are being spilled are written
// as they will be afterwards.
func (m *model) encodeLive(c changes, spilled map[*trail]trail, take func(part []byte)) {
	var out, value encoder
	var scratch []byte
	put := func(name recordName, value []byte) {
		out.uint(uint64(name.kind))
		out.string(name.id)
		out.bytes(value)
		if full := len(out) - len(out)%livePartBytes; full > 0 {
			for part := range slices.Chunk(out[:full], livePartBytes) {
				take(part)
			}
			out = append(out[:0], out[full:]...)
		}
	}
	// The length comes first even where one message is all, so that an empty one is not a removal.
	add := func(message proto.Message) {
		scratch = marshal(scratch[:0], message)
		value.bytes(scratch)
	}
	putMessage := func(name recordName, message proto.Message) {
		value = value[:0]
		add(message)
		put(name, value)
	}
	for _, name := range c.removed {
		put(name, nil)
	}
	putMessage(recordName{kind: clusterRecord}, m.state.Cluster)
	if c.config {
		putMessage(recordName{kind: configRecord}, m.state.Config)
	}
	for node := range c.nodes {
		putMessage(recordName{nodeRecord, string(node.ID)}, node.Record)
	}
	for container := range c.containers {
		putMessage(recordName{containerRecord, container.Record.GetId()}, container.Record)
	}
	for t := range c.trails {
		value = value[:0]
		if id := m.appID(t.sequence); m.state.Apps[id] != nil {
			add(&api.State{Applications: []*api.LiveApplication{m.state.Apps[id].Export()}})
		} else {
			add(&api.State{IssuedIds: []*api.IssuedId{m.state.Issued[id]}})
		}
		if after, ok := spilled[t]; ok {
			t = &after
		}
		value = t.encode(value)
		put(t.name(), value)
	}
	if len(out) > 0 {
		take(out)
	}
}

// loadModel reads the cursor and the live state. An empty store gives an empty model.
func loadModel(store *store) (*model, error) {
	m := newModel(store)
	data, err := store.get(key{kind: cursorRow})
	if errors.Is(err, errMissing) && store.db.MaxVersion() == 0 {
		return m, nil
	} else if err != nil {
		return nil, err
	}
	if m.cursor, err = decodeCursor(data); err != nil {
		return nil, err
	}
	run := make([]byte, 0, max(0, min(m.cursor.wholeBytes+m.cursor.changeBytes, (m.cursor.nextPart-m.cursor.firstPart)*livePartBytes)))
	for part := m.cursor.firstPart; part < m.cursor.nextPart; part++ {
		if err := store.view(key{kind: livePart, minor: part}, func(data []byte) error { run = append(run, data...); return nil }); err != nil {
			return nil, err
		}
	}
	if err := m.decodeLive(run); err != nil {
		return nil, fmt.Errorf("the live state: %w", err)
	}
	if m.position = m.cursor.position; m.state.Cluster.GetSlot() != uint64(m.position.Slot) {
		return nil, fmt.Errorf("the live state is of slot %d, and the cursor of slot %d", m.state.Cluster.GetSlot(), m.position.Slot)
	}
	return m, m.loadSegments()
}

func (m *model) decodeLive(run []byte) error {
	starts, err := newestRecords(run)
	if err != nil {
		return err
	}
	whole := &api.State{}
	for _, start := range starts {
		d := decoder{data: run, at: start}
		if err := m.decodeRecord(whole, recordName{recordKind(d.uint()), d.string()}, d.bytes()); err != nil {
			return err
		}
	}
	state, err := cluster.Restore(whole)
	if err == nil {
		m.adopt(state)
	}
	return err
}

// newestRecords says where the records start that were neither replaced nor removed. They are in the order of
// the run, which spares the reader most of its waits for memory.
func newestRecords(run []byte) ([]int, error) {
	newest := map[string]int{} // By the name as it is encoded.
	d := decoder{data: run}
	for d.more() {
		start := d.at
		_, _ = d.uint(), d.bytes()
		if name := run[start:d.at]; len(d.bytes()) == 0 {
			delete(newest, string(name))
		} else {
			newest[string(name)] = start
		}
	}
	return slices.Sorted(maps.Values(newest)), d.err
}

func (m *model) decodeRecord(whole *api.State, name recordName, value []byte) error {
	d := decoder{data: value}
	data := d.bytes()
	var message proto.Message
	switch name.kind {
	case clusterRecord:
		whole.Cluster = &api.Cluster{}
		message = whole.Cluster
	case configRecord:
		whole.Config = &api.Config{}
		message = whole.Config
	case nodeRecord:
		node := &api.Node{}
		message, whole.Nodes = node, append(whole.Nodes, node)
	case containerRecord:
		container := &api.Container{}
		message, whole.Containers = container, append(whole.Containers, container)
	case appRecord:
		sequence, err := strconv.ParseInt(name.id, 10, 32)
		if err != nil {
			return err
		}
		t, err := decodeTrail(int32(sequence), slices.Clone(value[d.at:])) // It must not keep the whole run alive.
		if err != nil {
			return err
		}
		t.stored, m.trails[t.sequence], message = true, &t, whole
	default:
		return errMalformed
	}
	return errors.Join(d.err, proto.UnmarshalOptions{Merge: true}.Unmarshal(data, message))
}
