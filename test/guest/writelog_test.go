//go:build guest && linux

package guest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
)

// The log of dm-log-writes has what a disk was sent, in the order in which that became durable. So each start of the
// log is what some power cut would have left. Its first sector is a logHeader. Each entry takes a sector, which starts
// with an entryHeader, and is followed by the data that it wrote.
type (
	logHeader struct {
		Magic, Version, Entries uint64
		SectorBytes             uint32
	}
	entryHeader struct{ Sector, Sectors, Flags, MarkBytes uint64 }
)

const (
	logMagic    = 0x6a736677736872
	discardFlag = 1 << 2
)

// entry is a write, or a mark that a test has put in the log.
type entry struct {
	offset int64
	data   []byte
	mark   string
}

type writeLog []entry

// readLog returns a log's writes and marks.
func readLog(path string) (log writeLog, _ error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it is only read
	var header logHeader
	if err := binary.Read(file, binary.LittleEndian, &header); err != nil || header.Magic != logMagic {
		return nil, errors.Join(fmt.Errorf("%s is not a log of writes", path), err)
	}
	sectorBytes := int64(header.SectorBytes)
	at := sectorBytes
	next := func(sectors uint64) []byte {
		data := make([]byte, int64(sectors)*sectorBytes)
		_, readErr := file.ReadAt(data, at)
		at += int64(len(data))
		err = errors.Join(err, readErr)
		return data
	}
	for range header.Entries {
		var e entryHeader
		sector := next(1)
		used, decodeErr := binary.Decode(sector, binary.LittleEndian, &e)
		switch {
		case err != nil || decodeErr != nil:
			return nil, errors.Join(err, decodeErr)
		case e.MarkBytes > 0:
			log = append(log, entry{mark: string(sector[used:][:e.MarkBytes])})
		case e.Sectors > 0 && e.Flags&discardFlag == 0:
			log = append(log, entry{offset: int64(e.Sector) * sectorBytes, data: next(e.Sectors)})
		}
	}
	return log, err
}

// index returns the place of a mark, or -1.
func (l writeLog) index(mark string) int {
	return slices.IndexFunc(l, func(e entry) bool { return e.mark == mark })
}

// replay makes the writes to a disk's file.
func (l writeLog) replay(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	for _, e := range l {
		if _, err = file.WriteAt(e.data, e.offset); err != nil {
			break
		}
	}
	return errors.Join(err, file.Close())
}
