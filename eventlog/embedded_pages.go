package eventlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"sort"

	bolt "go.etcd.io/bbolt"
)

// bbolt's cursors trust every pointer in the file: one flipped bit can make a cycle, which they follow until memory
// runs out. So records are read here, with every length and depth checked, while a bbolt transaction keeps the
// pages from being reused. Reading the file, and not bbolt's mapping of it, also keeps a replay out of resident memory.
//
// This is version 2 of bbolt's format, which bbolt checks when it opens a file. Numbers are in the host's order.
const (
	pageHeaderBytes   = 16 // id 8, kind 2, count 2, further pages 4
	elementBytes      = 16 // In a branch: place 4, key length 4, child 8. In a leaf: flags 4, place 4, key length 4, value length 4.
	bucketHeaderBytes = 16 // root page 8, sequence 8; then the page itself if the root is 0
	freeListInMetaAt  = 48

	branchPage   = 0x01
	leafPage     = 0x02
	freeListPage = 0x10
	bucketFlag   = 0x01

	// maxDepth is twice what the largest file needs, at over a hundred children to a branch.
	maxDepth = 12
	// maxPageBytes holds the largest record, and a free list of half a million pages.
	maxPageBytes = 4 << 20
)

var (
	hostOrder     = binary.NativeEndian
	errPageCycle  = errors.New("the file's pages form a cycle")
	errPageLayout = errors.New("a page of the file has an impossible layout")
)

// pages is the file as one transaction sees it.
type pages struct {
	file        *os.File
	size, count uint64
	root, meta  uint64
}

func (s *embedded) pagesOf(tx *bolt.Tx) pages {
	size := uint64(s.db.Info().PageSize)
	return pages{file: s.file, size: size, count: uint64(tx.Size()) / size, root: uint64(tx.Cursor().Bucket().Root()), meta: uint64(tx.ID() % 2)}
}

// read returns a page together with the further ones that it runs on to.
func (p pages) read(id uint64) ([]byte, error) {
	if id >= p.count {
		return nil, fmt.Errorf("the file points to page %d of %d", id, p.count)
	}
	data := make([]byte, p.size)
	if _, err := p.file.ReadAt(data, int64(id*p.size)); err != nil {
		return nil, fmt.Errorf("page %d of the file cannot be read (%w)", id, err)
	}
	further := uint64(hostOrder.Uint32(data[12:]))
	if hostOrder.Uint64(data) != id || id+further >= p.count || further*p.size > maxPageBytes {
		return nil, errPageLayout
	}
	data = append(data, make([]byte, further*p.size)...)
	if _, err := p.file.ReadAt(data[p.size:], int64((id+1)*p.size)); err != nil {
		return nil, fmt.Errorf("page %d of the file cannot be read (%w)", id, err)
	}
	return data, nil
}

// node is a branch or a leaf whose elements all lie inside it.
type node []byte

type element struct {
	key, value []byte
	child      uint64 // In a branch.
	isBucket   bool
}

func (n node) isLeaf() bool { return hostOrder.Uint16(n[8:]) == leafPage }
func (n node) len() int     { return int(hostOrder.Uint16(n[10:])) }

// extent says where an element's key begins, and where its value begins and ends.
func (n node) extent(i int) (key, value, end uint64) {
	at := pageHeaderBytes + i*elementBytes
	field := func(j int) uint64 { return uint64(hostOrder.Uint32(n[at+4*j:])) }
	if n.isLeaf() {
		key = uint64(at) + field(1)
		return key, key + field(2), key + field(2) + field(3)
	}
	key = uint64(at) + field(0)
	return key, key + field(1), key + field(1)
}

func (n node) at(i int) element {
	key, value, end := n.extent(i)
	raw := n[pageHeaderBytes+i*elementBytes:]
	return element{key: n[key:value], value: n[value:end:end], child: hostOrder.Uint64(raw[8:]), isBucket: hostOrder.Uint32(raw)&bucketFlag != 0}
}

func parseNode(data []byte) (node, error) {
	n := node(data)
	if len(n) < pageHeaderBytes || len(n) < pageHeaderBytes+n.len()*elementBytes {
		return nil, errPageLayout
	}
	if !n.isLeaf() && (hostOrder.Uint16(n[8:]) != branchPage || n.len() == 0) {
		return nil, errPageLayout
	}
	for i := range n.len() {
		if key, value, end := n.extent(i); key == value || end > uint64(len(n)) {
			return nil, errPageLayout
		}
	}
	return n, nil
}

func (p pages) node(id uint64, depth int) (node, error) {
	if depth > maxDepth {
		return nil, errPageCycle
	}
	data, err := p.read(id)
	if err != nil {
		return nil, err
	}
	return parseNode(data)
}

// bucket opens the one that an element of a leaf describes.
func (p pages) bucket(e element) (root node, sequence uint64, err error) {
	if !e.isBucket || len(e.value) < bucketHeaderBytes {
		return nil, 0, errPageLayout
	}
	if id := hostOrder.Uint64(e.value); id != 0 {
		root, err = p.node(id, 0)
	} else if root, err = parseNode(e.value[bucketHeaderBytes:]); err == nil && !root.isLeaf() {
		err = errPageLayout
	}
	return root, hostOrder.Uint64(e.value[8:]), err
}

// records opens the log's bucket, the only one at the top of the file.
func (p pages) records() (root node, count Offset, err error) {
	top, err := p.node(p.root, 0)
	if err != nil {
		return nil, 0, err
	}
	if !top.isLeaf() || top.len() != 1 || !bytes.Equal(top.at(0).key, recordsBucket) {
		return nil, 0, errors.New("the file holds no log")
	}
	root, sequence, err := p.bucket(top.at(0))
	return root, Offset(sequence), err
}

// value is what put stored under an element's key.
func (p pages) value(e element) ([]byte, error) {
	if !e.isBucket {
		return e.value, nil
	}
	own, _, err := p.bucket(e)
	if err != nil {
		return nil, err
	}
	if !own.isLeaf() || own.len() != 1 {
		return nil, errPageLayout
	}
	return own.at(0).value, nil
}

// walk visits the elements from a key on, for as long as visit asks for more.
func (p pages) walk(n node, from []byte, depth int, visit func(element) (more bool, err error)) (more bool, err error) {
	i := sort.Search(n.len(), func(i int) bool { return bytes.Compare(n.at(i).key, from) >= 0 })
	if !n.isLeaf() && i > 0 && (i == n.len() || !bytes.Equal(n.at(i).key, from)) {
		i-- // A branch holds the first key of each child.
	}
	for more = true; more && err == nil && i < n.len(); i++ {
		var child node
		if n.isLeaf() {
			more, err = visit(n.at(i))
		} else if child, err = p.node(n.at(i).child, depth+1); err == nil {
			more, err = p.walk(child, from, depth+1, visit)
		}
	}
	return more, err
}

// keysEnd is the offset after the last key. On the way it checks every node that an append will rewrite.
func (p pages) keysEnd(n node) (end Offset, err error) {
	for depth := 1; !n.isLeaf(); depth++ {
		for i := 1; i < n.len(); i++ { // Out of order, they would send an append down another path.
			if bytes.Compare(n.at(i-1).key, n.at(i).key) >= 0 {
				return 0, errPageLayout
			}
		}
		last := n.at(n.len() - 1)
		if n, err = p.node(last.child, depth); err != nil {
			return 0, err
		}
		if n.len() == 0 || !bytes.Equal(n.at(0).key, last.key) {
			return 0, errPageLayout
		}
	}
	for i := range n.len() {
		key := n.at(i).key
		if len(key) != 8 || (i > 0 && !bytes.Equal(key, offsetKey(end))) {
			return 0, errPageLayout
		}
		end = Offset(binary.BigEndian.Uint64(key)) + 1
	}
	return end, nil
}

// checkFreeList covers the one other page that an append trusts.
func (p pages) checkFreeList() error {
	var id [8]byte
	if _, err := p.file.ReadAt(id[:], int64(p.meta*p.size+freeListInMetaAt)); err != nil {
		return err
	}
	data, err := p.read(hostOrder.Uint64(id[:]))
	if err != nil {
		return err
	}
	count, ids := uint64(hostOrder.Uint16(data[10:])), data[pageHeaderBytes:]
	if count == math.MaxUint16 { // The real count comes first.
		count, ids = hostOrder.Uint64(ids), ids[8:]
	}
	if hostOrder.Uint16(data[8:]) != freeListPage || count > uint64(len(ids)/8) {
		return errPageLayout
	}
	previous := uint64(1) // The two headers are never free.
	for i := range count {
		free := hostOrder.Uint64(ids[8*i:])
		if free <= previous || free >= p.count {
			return errPageLayout
		}
		previous = free
	}
	return nil
}
