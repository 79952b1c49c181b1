// Package promises tests what dsort promises to those who build on it.
//
// Commit 372b4a5 wrote the files in testdata, and they must not be written again by a later one:
//
//	api/        the public packages' export data, from apidiff -w; make api compares with it
//	flags.txt   each command's flags, from its --help
//	results/    result files, with made-up names for the host, its hardware and its paths
//	summaries/  validate -o of the first 400 and the last 600 of 1,000 sorted records
//
// The same goes for journals/, which has version 1 of the journal for a sort and a word count, with made-up names too.
package promises
