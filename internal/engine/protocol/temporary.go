package protocol

// Stage is StageEntry.
type Stage = StageEntry
