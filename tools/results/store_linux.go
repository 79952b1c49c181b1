package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/test/testhosts"
	"github.com/dsort/dsort/test/teststore"
)

var seaweed = &peer{"SeaweedFS", "weed version | grep -o '[0-9]*\\.[0-9]*' | head -1", runInstaller}

const (
	storeWorkers, storeMegabits = 4, 100
	inBucket                    = "s3://" + teststore.Bucket + "/"
)

// storeRig has a host for each worker, and a last one for the store, whose link has no limit.
type storeRig struct {
	*lab
	network  network
	server   *testhosts.Host
	endpoint string
}

func measureStore(l *lab, s *sheet) (err error) {
	if !l.findPeer(s, iproute) || !l.findPeer(s, seaweed) {
		return errors.New("the rig cannot be built")
	}
	s.intro = "Four workers sort from S3 to S3. Each is a network namespace, and SeaweedFS runs in a fifth. " +
		"A worker with S bytes and a link of L\nreads S before any output can be written, and writes S after that. " +
		"The 3S/4 of the shuffle need its link both ways, so they add to one\nor the other, and the bound is " +
		"2.75 S/L. Packet headers count against dsort. The failures are, in turn, 503, 500, a reset and a body " +
		"that\nends early; all three jobs on shaped links pass the same proxy. The larger jobs have no limit on " +
		"their links, and there the server and\nthe workers compete for two cores. The same memory is taken to " +
		"mean within 5%. A job's time is the `seconds` of its result file."
	r := storeRig{lab: l}
	if r.network, err = l.newNetwork(storeWorkers+1, 0); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.network.Close()) }()
	r.server = r.network.Hosts[storeWorkers]
	if r.endpoint, err = r.server.StartStore(); err != nil {
		return err
	}
	table := newTable("Job", "Runs", "Median, s", "Range, s", "Requests", "Retries", "Peak RSS, MB")
	err = errors.Join(r.measureLinks(s, &table), r.measureSizes(s, &table))
	s.tables = doc.Doc{table}
	return err
}

// onServer runs a line beside the store, where no link is in the way.
func (r storeRig) onServer(line string) (string, error) {
	wrapper := append(r.places(r.network)[storeWorkers].wrapper, teststore.Environment(r.endpoint)...)
	p := r.command(r.ctx, `sh -c 'exec 2>&1; `+line+`'`, wrapper...)
	output, err := p.Output()
	if err != nil {
		return "", fmt.Errorf("%w: %s", p.explain(err), output)
	}
	return strings.TrimSpace(string(output)), nil
}

func (r storeRig) generate(name string, bytes int64) (dataset, error) {
	d := dataset{name: name, bytes: r.size(bytes), shares: storeWorkers}
	sum, err := r.onServer(fmt.Sprintf("dsort gen -c --files %d %d %s%s", storeWorkers, d.records(), inBucket, name))
	if err == nil {
		err = d.checksum.UnmarshalText([]byte(sum))
	}
	return d, err
}

func (r storeRig) enter(name string, in dataset, endpoint, masterFlags, workerFlags string, rounds int) *contestant {
	places := r.places(r.network)[:storeWorkers]
	for i := range places {
		places[i].wrapper = append(places[i].wrapper, teststore.Environment(endpoint)...)
	}
	flags := fmt.Sprintf("--input %s%s --output %[1]sout --force %[3]s", inBucket, in.name, masterFlags)
	c := job{lab: r.lab, input: in, places: places, flags: flags, storage: workerFlags + " --tmp tmp"}.contestant(name)
	c.atMost, c.reset = rounds, func() error { return nil }
	c.check = func() error {
		_, err := r.onServer(fmt.Sprintf("dsort validate --records %d --checksum %v %sout",
			in.bytes/gensort.RecordSize, in.checksum, inBucket))
		return err
	}
	return c
}

func (r storeRig) race(s *sheet, table *doc.Table, field ...*contestant) error {
	err := r.runRounds(s, field)
	for _, c := range field {
		times := c.each(jobSeconds)
		table.Add("", c.name, fmt.Sprint(len(times)), doc.Number(times.median()), times.span(),
			doc.Number(c.each(storeRequests).median()),
			fmt.Sprint(c.each(func(r run) float64 { return float64(r.trial.Store.Retries) }).median()),
			doc.Number(c.peakMB()))
		s.commands = append(s.commands, "# "+c.name+"\n"+c.command)
	}
	return err
}

func storeRequests(r run) float64 { return float64(r.trial.Store.Requests()) }

func (r storeRig) measureSizes(s *sheet, table *doc.Table) error {
	oneGB, smallErr := r.generate("small", gb)
	tenGB, err := r.generate("large", 10*gb)
	if err := errors.Join(smallErr, err); err != nil {
		return err
	}
	enter := func(in dataset, memory string) *contestant {
		name := fmt.Sprintf("%s, TCP, %s of memory", doc.Bytes(in.bytes), memory)
		return r.enter(name, in, r.endpoint, "--transport tcp", "--memory "+memory, 1)
	}
	// With little memory, both sizes put their runs on disk. Parts and reads are small then, and so many.
	small, large, roomy := enter(oneGB, "128MB"), enter(tenGB, "128MB"), enter(tenGB, "1GB")
	err = r.race(s, table, small, large, roomy)
	perGB := roomy.each(storeRequests).median() / (float64(tenGB.bytes) / gb)
	s.atMost("Requests for each GB of 10, with 1 GB of memory", perGB, 200, "")
	s.atMost("Time for ten times the data", large.each(jobSeconds).median()/small.each(jobSeconds).median(), 11, " x")
	s.atMost("Peak memory for ten times the data", large.peakMB()/small.peakMB(), 1.05, " x")
	return err
}

func (r storeRig) measureLinks(s *sheet, table *doc.Table) error {
	in, err := r.generate("in", 320*mb)
	for _, h := range r.network.Hosts[:storeWorkers] {
		err = errors.Join(err, h.Shape(testhosts.First, storeMegabits*mb))
	}
	var field []*contestant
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
		name := fmt.Sprintf("%s, %d Mbit/s: %s", doc.Bytes(in.bytes), storeMegabits, c.name)
		field, err = append(field, r.enter(name, in, endpoint, "", "--memory 512MB", boundRounds)),
			errors.Join(err, proxyErr)
	}
	if err != nil {
		return err
	}
	err = r.race(s, table, field...)
	for _, h := range r.network.Hosts[:storeWorkers] {
		err = errors.Join(err, h.Unshape(testhosts.First))
	}
	calm, pass := field[0].each(jobSeconds).median(), float64(in.bytes)/storeWorkers/(storeMegabits*mb/8)
	s.atMost("Time against the bound", calm/(2.75*pass), 1.25, " x")
	table.Note = fmt.Sprintf("Against the 1.75 S/L that the bytes of one direction take, which no sort can reach, "+
		"the undisturbed time is %s x.", doc.Number(calm/(1.75*pass)))
	s.atMost("Time with 50 ms added to each request", field[1].each(jobSeconds).median()/calm, 1.15, " x")
	s.atMost("Time with 2% of requests failing", field[2].each(jobSeconds).median()/calm, 1.2, " x")
	return err
}
