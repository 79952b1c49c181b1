package journal

import (
	"encoding/json"

	"github.com/dsort/dsort/internal/data/input"
)

// migrate gives a record that an earlier release has written the form that this release writes. No other code knows
// the old forms. These differences need no code:
//
//   - An incarnation may have a "boot" field, which is ignored.
//   - An argument may lack Paths. It is then compared by its Value, as arguments that name no file are.
//   - A granted result may lack a digest. Its file cannot be proved, so its task runs again.
func migrate(r *Record) {
	if r.Plan != nil {
		r.Plan.Config = withKeySize(r.Plan.Config)
	}
}

// withKeySize adds the size of a typed key to the settings of a sort, which used to leave it out.
func withKeySize(config json.RawMessage) json.RawMessage {
	var sort input.Records
	if json.Unmarshal(config, &sort) != nil || sort.Key == "" || sort.KeySize != 0 {
		return config
	}
	key := sort.Key
	sort.Key = ""
	layout, err := sort.WithKey(key)
	if err != nil {
		return config // the master refuses it for not being its own settings
	}
	sort.Layout = layout
	migrated, _ := json.Marshal(sort) // numbers and text always encode
	return migrated
}
