package agent

import (
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/test/actor"
)

func TestMain(m *testing.M) {
	actor.Main(m, func(ctx context.Context, part string, args []string) (err error) {
		ctx, report := Supervised(ctx)
		switch part {
		case "token":
			fmt.Println(os.Getenv(auth.Env), os.Getenv(supervisedEnv))
		case "supervise":
			fmt.Println(os.Getpid())
			err = superviseAlone(ctx, call.WorkRequest{Args: args}, func(string) {})
		default:
			err = actor.Play(ctx, part, args)
		}
		if report(err) {
			return nil
		}
		return err
	})
}

func superviseAlone(ctx context.Context, w call.WorkRequest, note func(string)) error {
	_, err := supervise(ctx, w, nil, note)
	return err
}
