package web

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/text"
)

const (
	// Up to maxCells nodes, each is a link. More are drawn small, in blocks that are links to their nodes.
	maxCells = 400
	// maxRacks is how many racks are told apart. Past it, blocks follow the nodes' names alone.
	maxRacks = 500
	// A block is a square of dots. dotPitch is in pixels.
	blockSide, dotPitch = 10, 7
)

type nodeMap struct {
	Racks  []rackCells
	Blocks []block
}

type rackCells struct {
	Name  string
	Cells []cell
}

type cell struct{ Class, Link, Tip string }

type block struct {
	Label, Link, Tip string
	Height, Broken   int
	// Paths holds all the dots of each colour, so that a large map is a small page.
	Paths map[string]string
}

var (
	troubleClasses = map[tone]string{bad: "broken", warn: "pending", idle: "gone"}
	loadClasses    = []string{"l0", "l1", "l2", "l3", "l4"}
)

// nodeClass is a node's trouble or, if it has none, how full it is: empty, or in which quarter.
func nodeClass(report *api.NodeReport, m measure) string {
	if class := troubleClasses[nodeTone(report.GetNode())]; class != "" {
		return class
	}
	used, total := m.of(report.GetAllocated()), max(1, m.of(report.GetNode().GetSpec().GetCapacity()))
	return loadClasses[min(4, (4*used+total-1)/total)]
}

func (p *nodesPage) drawMap(reports []*api.NodeReport) (drawn nodeMap) {
	racks := map[string][]*api.NodeReport{}
	for _, report := range reports {
		rack := rackOf(report.GetNode().GetSpec())
		racks[rack] = append(racks[rack], report)
	}
	if len(racks) > maxRacks {
		racks = map[string][]*api.NodeReport{"": reports}
	}
	// Shorter names first puts /r2 before /r10.
	for _, rack := range slices.SortedFunc(maps.Keys(racks), func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }) {
		if len(reports) <= maxCells {
			drawn.Racks = append(drawn.Racks, rackCells{text.Line(rack), p.cells(racks[rack])})
			continue
		}
		for nodes := range slices.Chunk(racks[rack], blockSide*blockSide) {
			drawn.Blocks = append(drawn.Blocks, p.block(rack, nodes, len(nodes) == len(racks[rack])))
		}
	}
	return drawn
}

func (p *nodesPage) cells(reports []*api.NodeReport) (cells []cell) {
	for _, report := range reports {
		node := report.GetNode()
		load := p.Measure.gauge(report.GetAllocated(), nil, node.GetSpec().GetCapacity())
		cells = append(cells, cell{nodeClass(report, p.Measure), p.Then(nodeLink(node.GetSpec().GetId())),
			fmt.Sprintf("%s\n%s, %s", text.Line(node.GetSpec().GetId()), word(node.GetState()), load.Words())})
	}
	return cells
}

func (p *nodesPage) block(rack string, reports []*api.NodeReport, wholeRack bool) block {
	first, last := reports[0].GetNode().GetSpec().GetId(), reports[len(reports)-1].GetNode().GetSpec().GetId()
	b := block{Label: text.Line(rack), Link: p.With("rack", rack, "page", ""), Height: (len(reports) + blockSide - 1) / blockSide * dotPitch, Paths: map[string]string{}}
	if b.Tip = b.Label; !wholeRack {
		b.Label, b.Link = text.Line(first), p.With("rack", rack, "first", first, "last", last, "page", "")
		b.Tip = strings.TrimSpace(b.Tip + "\n" + text.Line(first+" to "+last))
	}
	var used, total int64
	paths := map[string][]byte{}
	for i, report := range reports {
		class := nodeClass(report, p.Measure)
		path := strconv.AppendInt(append(paths[class], 'M'), int64(i%blockSide*dotPitch), 10)
		paths[class] = append(strconv.AppendInt(append(path, ' '), int64(i/blockSide*dotPitch), 10), "h6v6h-6z"...)
		used, total = used+p.Measure.of(report.GetAllocated()), total+p.Measure.of(report.GetNode().GetSpec().GetCapacity())
		if class == troubleClasses[bad] {
			b.Broken++
		}
	}
	for class, path := range paths {
		b.Paths[class] = string(path)
	}
	if b.Tip += fmt.Sprintf("\n%s, %s granted", count(len(reports), "node"), percent(used, total)); b.Broken > 0 {
		b.Tip += fmt.Sprintf("\n%d unhealthy or lost", b.Broken)
	}
	return b
}
