package source

import (
	"encoding/binary"
	"hash/crc32"
)

// A stored baseline has, for each node, these numbers and then the name: the mode, the inode, the
// size, the time, the count of nodes inside, and the length of the name. A checksum ends it.
// Every job reads and writes one with all of a repository's names, which is slow with gob.
const (
	numberBytes   = 8
	nodeBytes     = 6 * numberBytes
	checksumBytes = 4
)

var byteOrder = binary.LittleEndian

func (b *Baseline) encode() []byte {
	size := checksumBytes
	for _, n := range b.nodes {
		size += nodeBytes + len(n.name)
	}
	data := make([]byte, 0, size)
	for _, n := range b.nodes {
		numbers := [...]uint64{
			uint64(n.mode), n.inode, uint64(n.size), uint64(n.changed), uint64(n.inside), uint64(len(n.name)),
		}
		for _, number := range numbers {
			data = byteOrder.AppendUint64(data, number)
		}
		data = append(data, n.name...)
	}
	return byteOrder.AppendUint32(data, crc32.ChecksumIEEE(data))
}

// decodeBaseline returns nil if the data is not all that encode returned.
func decodeBaseline(data []byte, top string) *Baseline {
	end := len(data) - checksumBytes
	if end < nodeBytes || crc32.ChecksumIEEE(data[:end]) != byteOrder.Uint32(data[end:]) {
		return nil
	}
	data = data[:end]
	number := func(place int) uint64 { return byteOrder.Uint64(data[place*numberBytes:]) }
	b := &Baseline{top: top, nodes: make([]node, 0, end/nodeBytes)}
	for len(data) >= nodeBytes && number(5) <= uint64(len(data)-nodeBytes) {
		next := nodeBytes + int(number(5))
		noted := state{mode: uint32(number(0)), inode: number(1), size: int64(number(2)), changed: int64(number(3))}
		b.nodes = append(b.nodes, node{name: string(data[nodeBytes:next]), state: noted, inside: int(number(4))})
		data = data[next:]
	}
	if len(data) > 0 {
		return nil
	}
	for i, n := range b.nodes {
		if n.inside < 0 || n.inside >= len(b.nodes)-i {
			return nil
		}
	}
	return b
}
