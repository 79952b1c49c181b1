// Package verdict finds what held a trial back.
//
// Each pass of the job is booked to the resource that limited it. The resource with the most time booked to it is then
// explained: which of its parts stand out, why, and what would help. [Conclude] stores the verdict in the trial, and
// everything else reads it from there.
//
// To add a kind of finding, give it a resultfile.Cause, write a method like explainMemory, and call that from find or
// from explain. If it is about a new resource, add that to package hardware and to the list in limitOf. Reports show
// any cause without being changed.
//
// # Rules
//
// Each disk, link and set of cores has a need in each pass, which is its work over its probed rate. Without a probe,
// the time that dsort waited stands for the need. A resource limits a pass if it is busy for 70% of the pass. Of the
// resources that limited 30% of the job's time, the busiest is the bottleneck. A link works in both passes, and is set
// against both.
//
// Disks and links that were under 80% busy are not blamed while the cores were half busy or more, since the cores may
// have kept them from filling. Hosts under one kernel are judged together on the cores that they share. A part is named
// if it needed 1.25 times as long as is usual for its kind, and it is called slow only if that was not because it had
// more work. Other programs are the cause only if no disk or link needed about as long anyway.
//
// Files of earlier releases have a cause without its words. Such a file gets this release's words only if this release
// finds the same cause and culprit.
package verdict
