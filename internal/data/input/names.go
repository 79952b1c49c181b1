package input

import (
	"fmt"
	"regexp"
	"strings"
)

// hadoopMarker matches the names that Hadoop and Spark keep beside their data: those of the output committer, the job's
// history, TeraSort's splitters, Parquet's summaries, the log of a streaming query, and Databricks' transactions.
var hadoopMarker = regexp.MustCompile(`^_(SUCCESS|temporary(_\$folder\$)?|logs|partition\.lst|metadata|` +
	`common_metadata|spark_metadata|started_\d+|committed_(vacuum)?\d+)$`)

// A Hadoop job keeps its tasks' files in hadoopAttempts until it commits them, and writes hadoopSuccess at its end.
const hadoopAttempts, hadoopSuccess = "_temporary", "_SUCCESS"

// outputName matches the names of the files that jobs write.
var outputName = regexp.MustCompile(`^(partition\.|mr-out-|part-)\d+$`)

// isSkipped reports whether a name in an input directory or prefix is left out of the input. It refuses a name which
// shows that the directory cannot be taken as it is.
func isSkipped(dir, name string) (bool, error) {
	switch {
	case strings.HasPrefix(name, UnfinishedMarker):
		return false, unfinishedError(dir)
	case strings.HasPrefix(name, "."):
		return true, nil
	case !strings.HasPrefix(name, "_"):
		return false, nil
	case hadoopMarker.MatchString(name):
		return true, nil
	}
	return false, fmt.Errorf("%s starts with _ but is no marker of Hadoop's or Spark's, so it may or may not be data; "+
		"rename it, move it away, or name the inputs one by one", entryPath(dir, name))
}

func unfinishedError(dir string) error {
	return fmt.Errorf("%s is incomplete: the job that writes it did not finish; "+
		"resume that job or run it again; a sort then needs --force", dir)
}

func killedHadoopJobError(dir string) error {
	return fmt.Errorf("%s is incomplete: it has files in %s and no %s, so the Hadoop or Spark job that writes it did "+
		"not finish; run that job again, or remove %[2]s if the data is whole", dir, hadoopAttempts, hadoopSuccess)
}

// entryPath does not clean the path as filepath.Join would, since that is wrong for ".." after a link.
func entryPath(dir, name string) string { return strings.TrimSuffix(dir, "/") + "/" + name }
