package cli

import (
	"errors"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/cli/flagvalue"
	"github.com/dsort/dsort/internal/data/record"
)

// LayoutFlags adds the flags that describe a record.
func LayoutFlags(flags *pflag.FlagSet, layout *record.Layout) {
	flags.IntVar(&layout.Size, "record-size", record.Gensort.Size, "use records of this many `BYTES`")
	flags.IntVar(&layout.KeySize, "key-size", record.Gensort.KeySize, "use a key of this many `BYTES`")
	flags.IntVar(&layout.KeyOffset, "key-offset", record.Gensort.KeyOffset, "skip this many `BYTES` before the key")
	var keys []string
	addKey := func(text string) (_ []string, err error) {
		if flags.Changed("key-size") || flags.Changed("key-offset") {
			return nil, errTwoKindsOfKey
		}
		*layout, err = layout.WithKey(text)
		return append(keys, text), err
	}
	flags.Var(flagvalue.New(&keys, "keyArray", addKey, shellescape.QuoteCommand), "key",
		"order by a typed key, `OFFSET:TYPE[:desc]`; repeat it to break ties. TYPE is bytesN, u8, i8, or one of "+
			"u16 to u64, i16 to i64, f32 and f64 followed by le or be")
	for _, name := range []string{"key-size", "key-offset"} {
		flagvalue.Intercept(flags.Lookup(name), func(text string) (string, error) {
			if layout.Key != "" {
				return "", errTwoKindsOfKey
			}
			return text, nil
		})
	}
}

// RawFlag adds --raw.
func RawFlag(flags *pflag.FlagSet, raw *bool) {
	flags.BoolVar(raw, "raw", false, "take files as records even if they look like CSV, gzip or another format")
}

var errTwoKindsOfKey = errors.New("--key has its own offset and size, so it does not go with --key-size or " +
	"--key-offset; write plain bytes as --key OFFSET:bytesN")
