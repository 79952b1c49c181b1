package cluster

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/test/testhosts"
	"github.com/dsort/dsort/test/teststore"
	"github.com/dsort/dsort/tools/results/harness"
	"github.com/dsort/dsort/tools/results/rig"
)

var seaweed = &harness.Peer{
	Name:    "SeaweedFS",
	Version: "weed version | grep -o '[0-9]*\\.[0-9]*' | head -1",
	Install: harness.RunInstaller,
}

const (
	storeWorkers, storeMegabits = 4, 100
	inBucket                    = "s3://" + teststore.Bucket + "/"
)

// storeRig has a host for each worker, and a last one for the store, whose link has no limit.
type storeRig struct {
	*harness.Lab
	network  rig.Network
	server   *testhosts.Host
	endpoint string
}

func measureStore(l *harness.Lab, s *harness.Sheet) error {
	return onStore(l, s, storeRig.measureLinks)
}

func measureStoreSizes(l *harness.Lab, s *harness.Sheet) error {
	s.Intro = "Four workers sort from S3 to S3 over links without a limit. The server competes with them for the cores."
	return onStore(l, s, storeRig.measureSizes)
}

func onStore(l *harness.Lab, s *harness.Sheet, measure func(storeRig, *harness.Sheet, *doc.Table) error) (err error) {
	if !l.FindPeer(s, rig.Iproute) || !l.FindPeer(s, seaweed) {
		return errors.New("the rig cannot be built")
	}
	r := storeRig{Lab: l}
	if r.network, err = rig.NewNetwork(l, storeWorkers+1, 0); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.network.Close()) }()
	r.server = r.network.Hosts[storeWorkers]
	if r.endpoint, err = r.server.StartStore(); err != nil {
		return err
	}
	table := harness.NewTable("Job", "Runs", "Median, s", "Range, s", "Requests", "Retries", "Peak RSS, MB")
	err = measure(r, s, &table)
	s.Tables = doc.Doc{table}
	return err
}

// onServer runs a line beside the store, where no link is in the way.
func (r storeRig) onServer(line string) (string, error) {
	wrapper := append(rig.Places(r.Lab, r.network)[storeWorkers].Wrapper, teststore.Environment(r.endpoint)...)
	p := r.Command(r.Ctx, `sh -c 'exec 2>&1; `+line+`'`, wrapper...)
	output, err := p.Output()
	if err != nil {
		return "", fmt.Errorf("%w: %s", p.Explain(err), output)
	}
	return strings.TrimSpace(string(output)), nil
}

func (r storeRig) generate(name string, bytes int64) (harness.Dataset, error) {
	d := harness.Dataset{Name: name, Bytes: r.Size(bytes), Shares: storeWorkers}
	sum, err := r.onServer(fmt.Sprintf("dsort gen -c --files %d %d %s%s", storeWorkers, d.Records(), inBucket, name))
	if err == nil {
		err = d.Checksum.UnmarshalText([]byte(sum))
	}
	return d, err
}

func (r storeRig) enter(
	name string, in harness.Dataset, endpoint, masterFlags, workerFlags string, rounds int,
) *harness.Contestant {
	places := rig.Places(r.Lab, r.network)[:storeWorkers]
	for i := range places {
		places[i].Wrapper = append(places[i].Wrapper, teststore.Environment(endpoint)...)
	}
	flags := fmt.Sprintf("--input %s%s --output %[1]sout --force %[3]s", inBucket, in.Name, masterFlags)
	c := harness.Job{Lab: r.Lab, Input: in, Places: places, Flags: flags,
		Storage: workerFlags + " --tmp tmp"}.Contestant(name)
	c.AtMost = rounds
	c.Reset = func() error { return nil }
	c.Check = func() error {
		_, err := r.onServer(fmt.Sprintf("dsort validate --records %d --checksum %v %sout",
			in.Bytes/gensort.RecordSize, in.Checksum, inBucket))
		return err
	}
	return c
}

func (r storeRig) race(s *harness.Sheet, table *doc.Table, field ...*harness.Contestant) error {
	err := r.RunRounds(s, field)
	for _, c := range field {
		times := c.Each(jobSeconds)
		table.Add("", c.Name, fmt.Sprint(len(times)), doc.Number(times.Median()), times.Span(),
			doc.Number(c.Each(storeRequests).Median()),
			fmt.Sprint(c.Each(func(r harness.Measurement) float64 { return float64(r.Trial.Store.Retries) }).Median()),
			doc.Number(c.PeakMB()))
		s.Commands = append(s.Commands, "# "+c.Name+"\n"+c.Command)
	}
	return err
}

func storeRequests(r harness.Measurement) float64 { return float64(r.Trial.Store.Requests()) }

func (r storeRig) measureSizes(s *harness.Sheet, table *doc.Table) error {
	oneGB, smallErr := r.generate("small", gb)
	tenGB, err := r.generate("large", 10*gb)
	if err := errors.Join(smallErr, err); err != nil {
		return err
	}
	enter := func(in harness.Dataset, memory string) *harness.Contestant {
		name := fmt.Sprintf("%s, TCP, %s of memory", doc.Bytes(in.Bytes), memory)
		return r.enter(name, in, r.endpoint, "--transport tcp", "--memory "+memory, 1)
	}
	// With little memory, both sizes put their runs on disk. Parts and reads are small then, and so many.
	small := enter(oneGB, "128MB")
	large := enter(tenGB, "128MB")
	roomy := enter(tenGB, "1GB")
	err = r.race(s, table, small, large, roomy)
	perGB := roomy.Each(storeRequests).Median() / (float64(tenGB.Bytes) / gb)
	s.AtMost("Requests for each GB of 10, with 1 GB of memory", perGB, 200, "")
	s.AtMost("Time for ten times the data", large.Each(jobSeconds).Median()/small.Each(jobSeconds).Median(), 11, " x")
	s.AtMost("Peak memory for ten times the data", large.PeakMB()/small.PeakMB(), 1.05, " x")
	return err
}

func (r storeRig) measureLinks(s *harness.Sheet, table *doc.Table) error {
	in, err := r.generate("in", 320*mb)
	for _, h := range r.network.Hosts[:storeWorkers] {
		err = errors.Join(err, h.Shape(testhosts.First, storeMegabits*mb))
	}
	var field []*harness.Contestant
	for _, c := range []struct {
		name   string
		faults *teststore.Faults
	}{
		{"undisturbed", &teststore.Faults{}},
		{"50 ms added to each request", &teststore.Faults{Delay: 50 * time.Millisecond}},
		{"2% of requests fail", &teststore.Faults{Share: 0.02, Kinds: []teststore.Fault{
			teststore.SlowDown, teststore.InternalError, teststore.Reset, teststore.ShortBody,
		}}},
	} {
		endpoint, proxyErr := r.server.ProxyStore(c.faults)
		field = append(field, r.enter(c.name, in, endpoint, "", "--memory 512MB", rig.Rounds))
		err = errors.Join(err, proxyErr)
	}
	if err != nil {
		return err
	}
	err = r.race(s, table, field...)
	for _, h := range r.network.Hosts[:storeWorkers] {
		err = errors.Join(err, h.Unshape(testhosts.First))
	}
	// A worker reads its share before any output can be written, and then writes as much. The three quarters of it that
	// cross need its link both ways, so they add to one or the other.
	bound := 2.75 * float64(in.Bytes) / storeWorkers / (storeMegabits * mb / 8)
	for _, c := range field {
		s.ShowSeries(entry{Contestant: c, bound: bound, seconds: jobSeconds}.series())
	}
	calm := field[0].Each(jobSeconds).Median()
	s.AtMost("Time against the bound", calm/bound, 1.25, " x")
	s.AtMost("Time with 50 ms added to each request", field[1].Each(jobSeconds).Median()/calm, 1.15, " x")
	s.AtMost("Time with 2% of requests failing", field[2].Each(jobSeconds).Median()/calm, 1.2, " x")
	return err
}
