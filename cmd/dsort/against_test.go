package main

import (
	"testing"
	"time"
)

func TestATrialThatHangsUntilTheTimeLimitGivesNoAnswer(t *testing.T) {
	for _, c := range []struct {
		longestPair, stoppedAfter time.Duration
		hangs                     bool
	}{
		{time.Second, 22 * time.Second, true},
		{time.Minute, 2 * time.Minute, false},
		{10 * time.Millisecond, time.Second, false},
		{0, time.Hour, false},
	} {
		trials := turns{longestPair: c.longestPair}
		trials.noteStop(errTimeLimit, pair{stopped: buildNames[newBuild], stoppedAfter: c.stoppedAfter})
		if trials.file.Unfinished != c.hangs || (trials.failure != nil) != c.hangs {
			t.Errorf("%+v: got %v", c, trials.failure)
		}
	}
}
