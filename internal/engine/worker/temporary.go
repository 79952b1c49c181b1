package worker

import "github.com/dsort/dsort/internal/engine/peers/shufflenet"

func useShufflenetByDefault(w *Worker) {
	if w.PeerNetwork == nil {
		w.PeerNetwork = shufflenet.Listen
	}
}
