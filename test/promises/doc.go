// Package promises tests what dsort promises to those who build on it.
//
// Past releases wrote the files in testdata, with made-up names for the host, its hardware and its paths. A later
// commit must not write them again. These are from 372b4a5:
//
//	results/    result files
//	journals/   version 1 of the journal, for a sort and a word count
//	summaries/  validate -o of the first 400 and the last 600 of 1,000 sorted records
//
// These are from cf02df0:
//
//	cf02df0/results/  result files
//	cf02df0/jobs/     what a job left when it was killed: its input, journal, output and scratch directories. The file
//	                  "want" is the right output, from GNU sort and uniq
//	api/              the public packages' export data, from go run golang.org/x/exp/cmd/apidiff -w
//	flags.txt         each command's flags, from its --help
//
// A new release replaces api/ and flags.txt with its own, and adds its result files and jobs.
package promises
