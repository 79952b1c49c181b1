//go:build !amd64 || noasm

package extsort

var (
	extract      = extractGo
	gather       = gatherGo
	mergeRecords = mergeRecordsGo
)
