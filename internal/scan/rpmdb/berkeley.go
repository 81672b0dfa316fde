package rpmdb

import (
	"encoding/binary"
	"errors"
	"io"
)

const (
	hashMagic       = 0x061561
	pageHeaderBytes = 26

	unusedPage       = 0
	unsortedHashPage = 2
	overflowPage     = 7
	hashPage         = 13

	inlineItem   = 1
	overflowItem = 3
)

// berkeley reads a hash database, in which each header is a value under its number.
type berkeley struct {
	pages
	order           binary.ByteOrder
	value, overflow []byte
}

func readBerkeley(database *io.SectionReader, start []byte, each func([]byte) error) error {
	var order binary.ByteOrder = binary.LittleEndian
	if order.Uint32(start[12:]) != hashMagic {
		order = binary.BigEndian
	}
	if order.Uint32(start[12:]) != hashMagic {
		return errors.New("it is not an RPM database")
	}
	p, err := newPages(database, int(order.Uint32(start[20:])))
	if err != nil {
		return err
	}
	b := &berkeley{pages: p, order: order, overflow: make([]byte, p.size)}
	page := make([]byte, p.size)
	overflowPages := 0
	for number, last := int64(1), int64(order.Uint32(start[32:])); number <= last && err == nil; number++ {
		if err := readAt(database, page, number*int64(p.size)); err != nil {
			return err
		}
		switch kind := page[25]; kind {
		case hashPage, unsortedHashPage:
			err = b.readBucket(page, each)
		case overflowPage:
			overflowPages++
		case unusedPage:
		default:
			err = damaged("page %d is of the unknown type %d", number, kind)
		}
	}
	// A bucket that was wiped looks unused, but leaves its packages' pages behind.
	if err == nil && overflowPages != len(p.used) {
		err = damaged("%d pages belong to no package", overflowPages-len(p.used))
	}
	return err
}

func (b *berkeley) readBucket(page []byte, each func([]byte) error) error {
	items := int(b.order.Uint16(page[20:]))
	if items%2 != 0 || pageHeaderBytes+2*items > len(page) {
		return damaged("a page claims %d items", items)
	}
	// Keys and values alternate, and fill the page from its end.
	for i := 0; i < items; i += 2 {
		key := int(b.order.Uint16(page[pageHeaderBytes+2*i:]))
		value := int(b.order.Uint16(page[pageHeaderBytes+2*i+2:]))
		if value >= key || key+5 > len(page) {
			return damaged("an item lies outside its page")
		}
		if b.order.Uint32(page[key+1:]) == 0 { // it holds the next free number
			continue
		}
		header, err := b.readValue(page[value:key])
		if err == nil {
			err = each(header)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *berkeley) readValue(item []byte) ([]byte, error) {
	if item[0] == inlineItem {
		return item[1:], nil
	}
	if item[0] != overflowItem || len(item) < 12 || b.order.Uint32(item[8:]) > maxHeaderBytes {
		return nil, damaged("an item is not a package")
	}
	next := b.order.Uint32(item[4:])
	size := int(b.order.Uint32(item[8:]))
	b.value = b.value[:0]
	for ; len(b.value) < size; next = b.order.Uint32(b.overflow[16:]) {
		if err := b.take(next, b.overflow); err != nil {
			return nil, err
		}
		end := pageHeaderBytes + int(b.order.Uint16(b.overflow[22:]))
		if b.overflow[25] != overflowPage || end > len(b.overflow) {
			return nil, damaged("page %d is not part of a package", next)
		}
		b.value = append(b.value, b.overflow[pageHeaderBytes:end]...)
	}
	return b.value, nil
}
