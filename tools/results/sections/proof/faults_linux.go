package proof

import (
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"strings"

	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/tools/results/harness"
)

func measureSoak(l *harness.Lab, s *harness.Sheet) error {
	wanted := math.Ceil(2000 * l.Scale)
	command := fmt.Sprintf("make soak FAULTS=%g", wanted)
	output, failure := l.InRepository(command)
	_, summary, _ := strings.Cut("\n"+output, "\nsoak: ")
	var faults, jobs, wrong, failed float64
	const format = "%g faults in %g jobs, %g wrong outputs, %g jobs failed"
	if _, err := fmt.Sscanf(summary, format, &faults, &jobs, &wrong, &failed); err != nil {
		return errors.Join(failure, fmt.Errorf("%s printed no summary: %w", command, err))
	}
	if failure != nil {
		fmt.Fprintln(os.Stderr, output)
	}
	table := harness.NewTable("Fault", "Landed")
	for _, kind := range regexp.MustCompile(`(?m)^soak kind: (\d+) (.*)`).FindAllStringSubmatch(output, -1) {
		table.Add("", kind[2], kind[1])
	}
	s.Tables = append(s.Tables, table)
	s.Commands = append(s.Commands, command)
	s.Note("Jobs", jobs)
	s.AtLeast("Faults", faults, wanted, "")
	s.AtMost("Wrong outputs", wrong, 0, "")
	s.AtMost("Jobs that failed otherwise", failed, 0, "")
	return nil
}

func measureSimulation(l *harness.Lab, s *harness.Sheet) error {
	schedules := max(math.Ceil(1e6*l.Scale), 10_000)
	command := fmt.Sprintf("go test ./internal/engine/master -run 'TestSimulation$' -v -timeout 3h -schedules %.0f",
		schedules)
	s.Intro = "The master's own code against simulated workers, networks and journals. A referee checks " +
		"every order, and that each\njob ends well once its faults stop."
	s.Commands = append(s.Commands, command)
	output, err := l.InRepository(command)
	if err != nil {
		return err
	}
	var events []string
	for _, event := range regexp.MustCompile(`(?m)\.go:\d+: (.*): (\d+)$`).FindAllStringSubmatch(output, -1) {
		events = append(events, event[1]+" "+event[2])
	}
	s.Tables = append(s.Tables, doc.Facts{{Label: "Events", Text: strings.Join(events, ", ")}})
	s.AtLeast("Schedules that passed", schedules, 1e6, "")
	return nil
}
