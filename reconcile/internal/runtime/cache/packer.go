package cache

import (
	"slices"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

const (
	// maxUnpacked is how many objects of a kind stay decoded. A reconcile reads the same few many times, and a
	// cluster with no more than this packs nothing.
	maxUnpacked = 256
	// maxPackedBytes keeps a larger object decoded, so that a tenant cannot make every read of it costly.
	maxPackedBytes = 16 << 10
)

// message is a built-in object, which has a protobuf encoding.
type message interface {
	Size() int
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

// packer keeps all but the latest of a store's objects as protobuf, in about a third of the memory. It is for objects
// that are seldom read: a linked cluster's Services and slices, and the slices of home's own pods. All of its methods
// but unpack need the store's write lock.
type packer[T Object] struct {
	blank func() T
	// only chooses the objects that may be packed. Nil chooses all.
	only func(T) bool
	// unpacked are the items that were last stored or decoded, the oldest first.
	unpacked []*item[T]
}

func newPacker[O any, T interface {
	*O
	Object
}](only func(T) bool) *packer[T] {
	return &packer[T]{blank: func() T { return new(O) }, only: only}
}

// replace notes that a new item has taken the place of an old one, which may be nil. next has no object after a deletion.
func (p *packer[T]) replace(old, next *item[T]) {
	if i := slices.Index(p.unpacked, old); i >= 0 {
		p.unpacked = slices.Delete(p.unpacked, i, i+1)
	}
	if !isNil(next.object) && (p.only == nil || p.only(next.object)) && as[message](next.object).Size() <= maxPackedBytes {
		p.keep(next)
	}
}

// keep notes that an item is decoded, and packs the oldest such item if there are too many.
func (p *packer[T]) keep(latest *item[T]) {
	if len(p.unpacked) == maxUnpacked {
		oldest := p.unpacked[0]
		if oldest.packed == nil {
			packed, err := as[message](oldest.object).Marshal()
			utilruntime.Must(err)
			oldest.packed = packed
		}
		var none T
		oldest.object = none
		p.unpacked = slices.Delete(p.unpacked, 0, 1)
	}
	p.unpacked = append(p.unpacked, latest)
}

func (p *packer[T]) unpack(packed []byte) T {
	object := p.blank()
	utilruntime.Must(as[message](object).Unmarshal(packed))
	return object
}
