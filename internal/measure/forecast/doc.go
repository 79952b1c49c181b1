// Package forecast estimates a larger sort from a measured one.
//
// The engine's own sizing rules give the runs and the passes, and so the bytes through each worker's disks, link and
// cores. A pass takes as long as its disks or its cores need, plus what the measured pass took beyond that. The shuffle
// runs beside both passes, and overlaps them the better, the more their lengths differ. Start-up, sampling and the last
// sync stay as they were measured. Rates come from the probe, or else from the measured waits and a link's stated
// speed.
package forecast
