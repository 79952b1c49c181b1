package bench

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

	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// powerPatience is the longest that a reading may take, and that one stands for.
	powerPatience = 15 * time.Second
	// Readings closer than readingGap are left out. A command that ends is run again after powerPause.
	readingGap, powerPause = 50 * time.Millisecond, time.Second
	// maxReadings is over a day's. When there are more, the older half goes.
	maxReadings = 1 << 21
)

type reading struct {
	at    time.Time
	watts float64
}

// powerMeter keeps the readings of the user's command.
type powerMeter struct {
	stop  context.CancelFunc
	first chan struct{} // closed at the first reading
	ended chan struct{}

	mu       sync.Mutex
	readings []reading
	err      error // of the latest run
}

// startPowerMeter runs a shell command until the meter is closed. It returns once there is a reading.
func startPowerMeter(ctx context.Context, command string) (*powerMeter, error) {
	ctx, stop := context.WithCancel(ctx)
	m := &powerMeter{stop: stop, first: make(chan struct{}), ended: make(chan struct{})}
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
			parallel.Pause(ctx, powerPause)
		}
	}()
	select {
	case <-m.first:
		return m, nil
	case <-m.ended:
		return nil, fmt.Errorf("--power-command: %w", errors.Join(m.err, context.Cause(ctx)))
	case <-time.After(powerPatience):
		m.close()
		return nil, fmt.Errorf("--power-command printed no reading in %v; it must not buffer its lines", powerPatience)
	}
}

func (m *powerMeter) close() {
	m.stop()
	<-m.ended
}

// read runs the command once.
func (m *powerMeter) read(ctx context.Context, command string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cmd := exec.CommandContext(ctx, "sh", "-c", command)
	cmd.SysProcAttr, cmd.Stderr, cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, os.Stderr, time.Second
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	defer func() { _ = cmd.Cancel() }()                   // for what it has left running, if anything
	context.AfterFunc(ctx, func() { _ = stdout.Close() }) // a child that has left the group may hold it open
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
func (m *powerMeter) add(line string, now time.Time) error {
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

// joules returns the energy between two moments. Each reading holds until the next.
func (m *powerMeter) joules(start, end time.Time) (total float64, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, r := range slices.Backward(m.readings) {
		switch {
		case !r.at.Before(end):
		case end.Sub(r.at) > powerPatience:
			return 0, errors.Join(fmt.Errorf("it printed no reading for over %v", powerPatience), m.err)
		case r.at.After(start):
			total, end = total+r.watts*end.Sub(r.at).Seconds(), r.at
		default:
			return total + r.watts*end.Sub(start).Seconds(), nil
		}
	}
	return 0, errors.New("its readings do not go back to the trial's start")
}

// addEnergy puts the meter's energy in place of the processors' own.
func (r *run) addEnergy(trial *resultfile.Trial, clockStart time.Time) {
	joules, err := r.power.joules(clockStart, clockStart.Add(duration(trial.Seconds)))
	if err != nil {
		r.noteOnce(fmt.Sprint("warning: --power-command gives this trial no energy: ", err))
	}
	trial.SetEnergy(joules, resultfile.PowerCommand)
}
