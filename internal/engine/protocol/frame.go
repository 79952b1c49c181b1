package protocol

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/dsort/dsort/internal/data/input"
)

const (
	// maxMessage has room for the longest list of input files.
	maxMessage = 512 << 20
	headerSize = 4
	// usualFrame has room for the packed messages about one task, except a Done, which makes the frame grow once.
	usualFrame = 64
	// firstRead is the most memory that a message gets before any of its bytes have arrived.
	firstRead = 64 << 10
)

// Frame is an encoded message: its length in four bytes, and then the message, either packed or as a line of JSON.
// A list of input files follows that line in its binary form, because JSON would take several times the memory of the
// list itself.
type Frame []byte

// Encode returns the frame of a message.
func Encode[M Report | Order](message M) (Frame, error) {
	c := coder{row: make([]byte, headerSize+1, usualFrame)}
	var packing form
	switch m := any(&message).(type) {
	case *Report:
		if packing = m.form(); packing != notPacked {
			m.code(&c, packing)
		}
	case *Order:
		if packing = m.form(); packing != notPacked {
			m.code(&c, packing)
		}
	}
	if packing == notPacked {
		c.row, c.err = appendJSON(c.row[:headerSize], message)
	} else if c.err == nil {
		c.row[headerSize] = byte(packing)
	}
	if c.err != nil {
		return nil, fmt.Errorf("cannot encode a control message: %w", c.err)
	}
	size := len(c.row) - headerSize
	if size > maxMessage {
		return nil, fmt.Errorf("a control message of %d bytes is over the limit of %d", size, maxMessage)
	}
	binary.BigEndian.PutUint32(c.row, uint32(size))
	return c.row, nil
}

// Decode reads one message. It takes memory only in proportion to the bytes that have really arrived.
func Decode[M Report | Order](r io.Reader) (message M, err error) {
	body, err := readBody(r)
	if err != nil {
		return message, err
	}
	if len(body) > 0 && form(body[0]) <= lastForm {
		message, err = unpack[M](body)
	} else {
		message, err = parseJSON[M](body)
	}
	if err != nil {
		return message, fmt.Errorf("malformed control message: %w", err)
	}
	return message, nil
}

func readBody(r io.Reader) (body []byte, _ error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(header[:])
	if size > maxMessage {
		return nil, fmt.Errorf("a control message claims %d bytes, over the limit of %d", size, maxMessage)
	}
	for len(body) < int(size) {
		step := min(int(size)-len(body), max(16*len(body), firstRead))
		body = append(make([]byte, 0, len(body)+step), body...)[:len(body)+step]
		if _, err := io.ReadFull(r, body[len(body)-step:]); err != nil {
			return nil, err
		}
	}
	return body, nil
}

func unpack[M Report | Order](body []byte) (message M, _ error) {
	c := coder{row: body[1:], decoding: true}
	switch m := any(&message).(type) {
	case *Report:
		m.code(&c, form(body[0]))
	case *Order:
		m.code(&c, form(body[0]))
	}
	if len(c.row) > 0 {
		return message, errors.New("it goes on after its last field")
	}
	return message, c.err
}

// appendJSON takes the list of files out of copies of the message's structs, so the caller's structs do not change.
func appendJSON[M Report | Order](header []byte, message M) ([]byte, error) {
	var files input.Files
	switch m := any(&message).(type) {
	case *Report:
		if m.Ready != nil {
			m.Ready = new(*m.Ready)
			files = m.Ready.Files
			m.Ready.Files = nil
		}
	case *Order:
		if m.Welcome != nil && m.Welcome.Shared != nil {
			m.Welcome = new(*m.Welcome)
			m.Welcome.Shared = new(*m.Welcome.Shared)
			files = m.Welcome.Shared.Files
			m.Welcome.Shared.Files = nil
		}
	}
	line, err := json.Marshal(message)
	if err != nil || len(files) == 0 {
		return append(header, line...), err
	}
	list, err := files.MarshalBinary()
	return slices.Concat(header, line, []byte{'\n'}, list), err
}

func parseJSON[M Report | Order](body []byte) (message M, _ error) {
	line, list, _ := bytes.Cut(body, []byte{'\n'})
	if err := json.Unmarshal(line, &message); err != nil || len(list) == 0 {
		return message, err
	}
	var err error
	switch m := any(&message).(type) {
	case *Report:
		if m.Ready != nil {
			err = m.Ready.Files.UnmarshalBinary(list)
		}
	case *Order:
		if m.Welcome != nil && m.Welcome.Shared != nil {
			err = m.Welcome.Shared.Files.UnmarshalBinary(list)
		}
	}
	return message, err
}
