package sections

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"time"

	"github.com/dsort/dsort/internal/measure/phases"
	"github.com/dsort/dsort/internal/measure/report/doc"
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
	s.Intro = fmt.Sprintf("`dsort bench --sorter` has dsort and Spark take turns on the same %d hosts, "+
		"cold and synced, and validates both outputs.\n"+
		"Spark is a standalone cluster inside the hosts' namespaces, "+
		"whose master and workers run before the clock starts. "+
		"Each host has one executor\nwith %d task slots and a heap of %s, "+
		"reads its own files and writes to its own disks. "+
		"[The job](examples/sorters/SparkSort.java) is in Java and sorts a Dataset,\n"+
		"with [these settings](examples/sorters/spark.sh). Its shuffle is compressed and not encrypted, "+
		"and may stay in the page cache.\n"+
		"Spark's time is that of `spark-submit`, which starts a driver and the executors. "+
		"dsort's time leaves out the start of its workers,\nso the targets go by Spark's job alone, "+
		"from when all executors are ready until its files are synced. All Java processes share the machine's cores.",
		scaleHosts, sparkCoresEach, sparkHeap)
	table := harness.NewTable("Hosts", "Input", "Bound, s", "dsort, s", "Range, s", "Spark, s", "Range, s",
		"Spark's job alone, s", "Spark's CPU, s", "dsort's CPU, s")
	for _, c := range []struct {
		name string
		rig.Hardware
		bytesEach int64
		goal      float64
	}{
		{"slow rig", rig.Hardware{Hosts: scaleHosts, Disks: 2, DiskRate: 10 * mb, Megabits: 60}, 100 * mb, 1},
		{"scale model", rig.ScaleModel(scaleHosts), scaleBytesEach, 5},
	} {
		bytes := int64(c.Hosts) * l.Size(c.bytesEach)
		line := c.BenchLine(min(l.Rounds, boundRounds), fmt.Sprintf(`--size %dB --no-probe --cold --sorter dsort \
  --sorter 'spark="$SORTERS/spark.sh" %s "$BIN/sort.jar" %d %s >>%s'`,
			bytes, sparkMaster, c.Hosts*sparkCoresEach, sparkHeap, sparkLog))
		s.Commands = append(s.Commands, "# "+c.name+"\n"+line)
		fmt.Fprintln(os.Stderr, c.name)
		file, jobs, err := besideSpark(l, c.Hardware, line, bytes)
		if err != nil {
			return err
		}
		ours, theirs := file.Series()[0], file.Series()[1]
		table.Add("", c.name+": "+c.String(), doc.Bytes(bytes), doc.Number(c.Bound(l.Size(c.bytesEach))),
			doc.Number(ours.MedianSeconds()), harness.Figures(ours.Seconds()).Span(),
			doc.Number(theirs.MedianSeconds()), harness.Figures(theirs.Seconds()).Span(), doc.Number(jobs.Median()),
			doc.Number(phases.CPUSeconds(theirs.Typical())), doc.Number(phases.CPUSeconds(ours.Typical())))
		s.AtLeast("Speed against Spark's job, on the "+c.name, jobs.Median()/ours.MedianSeconds(), c.goal, " x")
	}
	s.Tables = doc.Doc{table}
	return nil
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
