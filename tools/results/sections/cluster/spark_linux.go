package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"time"

	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/tools/results/harness"
	"github.com/dsort/dsort/tools/results/rig"
)

var spark = &harness.Peer{
	Name: "Spark",
	Version: `SPARK_HOME=${SPARK_HOME:-$(find_spark_home.py)} && mkdir -p "$BIN/spark" &&
		javac -cp "$SPARK_HOME/jars/*" -proc:none -d "$BIN/spark" examples/sorters/SparkSort.java &&
		jar cf "$BIN/sort.jar" -C "$BIN/spark" . &&
		echo "$(basename "$SPARK_HOME"/jars/spark-core_*.jar .jar | cut -d- -f3), on $(java --version | head -1)"`,
	Install: harness.RunInstaller,
}

const (
	sparkMaster = "spark://node1:7077"
	// Each worker runs two tasks at once, so that one can compute while the other waits for a disk or a link. Its heap
	// holds the host's share of the data with room to spare.
	sparkCoresEach = 2
	sparkHeap      = "3g"
	// sparkLog collects what the job prints.
	sparkLog = "spark.log"
)

var sparkJobTime = regexp.MustCompile(`(?m)^sorted in ([0-9.]+) s$`)

func measureSpark(l *harness.Lab, s *harness.Sheet) error {
	if !l.FindPeer(s, rig.Iproute) || !l.FindPeer(s, rig.OpenSSH) || !l.FindPeer(s, spark) {
		return errors.New("the rig or its Spark cluster cannot be built")
	}
	for _, c := range []struct {
		name string
		rig.Hardware
		bytesEach int64
		goal      float64
	}{
		{"slow rig", rig.Hardware{Hosts: rig.ScaleHosts, Disks: 2, DiskRate: 10 * mb, Megabits: 60}, 100 * mb, 1},
		{"scale model", rig.ScaleModel(rig.ScaleHosts), scaleBytesEach, 5},
	} {
		bytes := int64(c.Hosts) * l.Size(c.bytesEach)
		line := c.BenchLine(min(l.Rounds, rig.Rounds), fmt.Sprintf(`--size %dB --no-probe --cold --sorter dsort \
  --sorter 'spark="$SORTERS/spark.sh" %s "$BIN/sort.jar" %d %s >>%s'`,
			bytes, sparkMaster, c.Hosts*sparkCoresEach, sparkHeap, sparkLog))
		s.Commands = append(s.Commands, "# "+c.name+"\n"+line)
		fmt.Fprintln(os.Stderr, c.name)
		file, jobs, err := besideSpark(l, c.Hardware, line, bytes)
		if err != nil {
			return err
		}
		ours, theirs := file.Series()[0], file.Series()[1]
		showSpark(s, c.name, ours, theirs, jobs)
		s.AtLeast("Speed against Spark's job, on the "+c.name, jobs.Median()/ours.MedianSeconds(), c.goal, " x")
	}
	return nil
}

func showSpark(s *harness.Sheet, hosts string, ours, theirs resultfile.Series, jobs harness.Figures) {
	dsort := harness.SeriesOfTrials(hosts+": dsort", ours)
	whole := harness.SeriesOfTrials(hosts+": spark-submit", theirs)
	job := harness.Series{Name: hosts + ": Spark's job alone", Bytes: theirs.Bytes, Seconds: jobs}
	s.ShowSeries(dsort, job, whole)
}

// besideSpark runs a benchmark on hosts that have a Spark cluster. It also returns the times of Spark's jobs alone.
func besideSpark(
	l *harness.Lab, w rig.Hardware, line string, bytes int64,
) (_ resultfile.File, jobs harness.Figures, err error) {
	r, err := rig.New(l, w)
	if err != nil {
		return resultfile.File{}, nil, err
	}
	defer func() { err = errors.Join(err, r.Network.Close(), l.Clear(sparkLog)) }()
	if err := errors.Join(r.Network.StartSSH(), startSpark(r)); err != nil {
		return resultfile.File{}, nil, err
	}
	primer := l.NewPrimer(2 * bytes)
	file, err := r.Result(line, primer)
	if err = errors.Join(err, primer.Close()); err != nil {
		return file, nil, err
	}
	log, err := os.ReadFile(l.Path(sparkLog))
	for _, found := range sparkJobTime.FindAllSubmatch(log, -1) {
		seconds, parseErr := strconv.ParseFloat(string(found[1]), 64)
		err = errors.Join(err, parseErr)
		jobs = append(jobs, seconds)
	}
	return file, jobs, err
}

// startSpark starts a master on the first host and a worker on each, and waits until all have registered. They end
// with their hosts.
func startSpark(r rig.Rig) error {
	const (
		daemon = `setsid spark-class org.apache.spark.deploy.%s --host "$(hostname)" %s >%s 2>&1 </dev/null &
			until grep -q '%s' %[3]s; do kill -0 $! || { cat %[3]s >&2; exit 1; }; sleep 0.2; done`
		timeout = 5 * time.Minute
	)
	ctx, cancel := context.WithTimeout(r.Ctx, timeout)
	defer cancel()
	start := func(host int, line string) error {
		p := r.Command(ctx, line, r.Places[host].Wrapper...)
		return p.Explain(p.Run())
	}
	if err := start(0, fmt.Sprintf(daemon, "master.Master", "", "/run/master.log", "I have been elected")); err != nil {
		return err
	}
	return parallel.Each(ctx, r.Hosts, r.Hosts, func(_, host int) error {
		flags := fmt.Sprintf("--cores %d --memory %s --work-dir /run/spark %s", sparkCoresEach, sparkHeap, sparkMaster)
		return start(host, `SPARK_LOCAL_DIRS=$(printf '%s/spark,' "$PWD"/d[0-9] | sed 's/,$//') `+
			fmt.Sprintf(daemon, "worker.Worker", flags, "/run/worker.log", "Successfully registered"))
	})
}
