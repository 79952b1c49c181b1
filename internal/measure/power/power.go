// Package power reads the system's watts from a command of the user's.
package power

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/dsort/dsort/internal/parallel"
)

const (
	// readingTimeout is the longest that a reading may take, and the longest that one reading stands for.
	readingTimeout = 15 * time.Second
	// A reading that comes less than readingGap after the one before is left out.
	readingGap = 50 * time.Millisecond
	// A command that ends is started again after restartPause.
	restartPause = time.Second
	// maxReadings is more than a day has. When there are more, the older half goes.
	maxReadings = 1 << 21
)

type reading struct {
	at    time.Time
	watts float64
}

// Meter keeps the readings of the user's command.
type Meter struct {
	stop  context.CancelFunc
	first chan struct{} // closed at the first reading
	ended chan struct{}

	mu       sync.Mutex
	readings []reading
	err      error // of the command, when it last ended
}

// Start runs a shell command until the meter is closed. It returns once there is a reading.
func Start(ctx context.Context, command string) (*Meter, error) {
	ctx, stop := context.WithCancel(ctx)
	m := &Meter{stop: stop, first: make(chan struct{}), ended: make(chan struct{})}
	go func() {
		defer close(m.ended)
		for ctx.Err() == nil {
			err := m.read(ctx, command)
			m.mu.Lock()
			m.err = err
			failsAtOnce := err != nil && len(m.readings) == 0
			m.mu.Unlock()
			if failsAtOnce {
				return
			}
			parallel.Pause(ctx, restartPause)
		}
	}()
	select {
	case <-m.first:
		return m, nil
	case <-m.ended:
		return nil, fmt.Errorf("--power-command: %w", errors.Join(m.err, context.Cause(ctx)))
	case <-time.After(readingTimeout):
		m.Close()
		return nil, fmt.Errorf("--power-command printed no reading in %v; it must not buffer its lines", readingTimeout)
	}
}

// Close ends the command.
func (m *Meter) Close() {
	m.stop()
	<-m.ended
}

// read runs the command once.
func (m *Meter) read(ctx context.Context, command string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cmd := exec.CommandContext(ctx, "sh", "-c", command)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Stderr = os.Stderr
	cmd.WaitDelay = time.Second
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	defer func() { _ = cmd.Cancel() }()                   // kills whatever the command has left running
	context.AfterFunc(ctx, func() { _ = stdout.Close() }) // a child that has left the group may hold stdout open
	lines := bufio.NewScanner(stdout)
	for err == nil && lines.Scan() {
		err = m.add(lines.Text(), time.Now())
	}
	if err = errors.Join(err, lines.Err()); err != nil {
		cancel()
		_ = cmd.Wait() // it was killed
		return err
	}
	return cmd.Wait()
}

// add takes a line such as "412.5" or "412.5 W".
func (m *Meter) add(line string, now time.Time) error {
	text := strings.ToLower(strings.TrimSpace(strings.TrimPrefix(line, "\ufeff")))
	if text == "" {
		return nil
	}
	watts, err := strconv.ParseFloat(strings.TrimSpace(strings.TrimSuffix(strings.TrimSuffix(text, "watts"), "w")), 64)
	if err != nil || !(watts >= 0 && watts < 1e12) {
		return fmt.Errorf("it printed %.60q, which is not a number of watts such as 412.5", line)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	switch n := len(m.readings); {
	case n == 0:
		close(m.first)
	case now.Sub(m.readings[n-1].at) < readingGap:
		return nil
	case n == maxReadings:
		m.readings = slices.Delete(m.readings, 0, n/2)
	}
	m.readings = append(m.readings, reading{now, watts})
	return nil
}

// Joules returns the energy between two moments. Each reading holds until the next.
func (m *Meter) Joules(start, end time.Time) (total float64, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, r := range slices.Backward(m.readings) {
		switch {
		case !r.at.Before(end):
		case end.Sub(r.at) > readingTimeout:
			return 0, errors.Join(fmt.Errorf("it printed no reading for over %v", readingTimeout), m.err)
		case r.at.After(start):
			total += r.watts * end.Sub(r.at).Seconds()
			end = r.at
		default:
			return total + r.watts*end.Sub(start).Seconds(), nil
		}
	}
	return 0, errors.New("its readings do not go back to the trial's start")
}
