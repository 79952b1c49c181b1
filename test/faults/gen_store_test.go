package faults_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/test/teststore"
)

func TestGenReplacesOnlyItsOwnObjects(t *testing.T) {
	t.Parallel()
	s := startStore(t)
	records := make([]byte, 10*gensort.RecordSize)
	check(t, gensort.Fill(records, gensort.Binary, gensort.Number{}))
	s.Put("data", []byte("precious"))
	s.start("gen", "10", bucket+"data").fails("is not data that gen made")
	s.want("data", []byte("precious"))
	s.start("gen", "--force", "-b7", "20", bucket+"data").succeeds()
	s.start("gen", "10", bucket+"data").succeeds()
	s.want("data", records)
}

func TestGenKeepsAnObjectThatItMayNotRead(t *testing.T) {
	t.Parallel()
	var store teststore.Server
	writeOnly := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet || r.Method == http.MethodHead {
			teststore.Refuse(w, http.StatusForbidden, "AccessDenied")
			return
		}
		store.ServeHTTP(w, r)
	}))
	defer writeOnly.Close()
	env := teststore.Environment(writeOnly.URL)
	store.Put("taken", []byte("precious"))
	start(t, env, dsort, "gen", "10", bucket+"free").succeeds()
	start(t, env, dsort, "gen", "10", bucket+"taken").fails("exists already")
	if _, data := store.Objects("taken"); string(data) != "precious" {
		t.Errorf("the object holds %.20q", data)
	}
}
