// Package compare decides whether one result is slower than another.
//
// # Builds that take turns
//
// A coin decides which build goes first in each pair, because in a fixed order a load that keeps step with the trials
// would fall on one build. The change is the Hodges-Lehmann estimate of the ratio within a pair, on a log scale, which
// a few stalled trials hardly move. Its 99% interval comes from Wilcoxon's signed-rank test. Under 8 pairs it is
// Student's interval, widened to include every ratio.
//
// A gate may pass from 8 pairs on, once the interval is below the threshold. Each look at the data is another chance of
// a false alarm, so an early failure takes more: 11 pairs, a change above the threshold, and a 99.9% interval above
// half of it.
//
// # Files that were measured apart
//
// The change has a 95% interval by Yuen's method, and a p-value by the Mann-Whitney U test, as in benchstat. "Slower"
// needs an interval above zero and p below 0.05, which takes 4 trials a side. If other programs took 15% of a host's
// cores or of a disk, the interval widens by what the difference in that load could have done.
//
// Two sides must have sorted the same input. The checksum does not depend on the records' order, so a result also has a
// fingerprint of 32 evenly spread pieces of its input.
package compare
