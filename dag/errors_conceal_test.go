package dag_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
)

func TestAConcealedCauseShowsOnlyWhenRevealed(t *testing.T) {
	cause := dag.Errorf(dag.Unavailable, "it failed at /srv/model.py")
	err := fmt.Errorf("model m: %w", dag.Conceal(&dag.RowError{Err: cause}, "it failed"))
	if err.Error() != "model m: it failed" || dag.CodeOf(err) != dag.Unavailable || !errors.Is(err, cause) {
		t.Errorf("concealed, it is %q with the code %s", err, dag.CodeOf(err))
	}
	if inner, ok := errors.AsType[*dag.RowError](err); ok {
		t.Errorf("%q can be taken out of it", inner)
	}
	revealed := dag.Reveal(dag.Reveal(err))
	if revealed.Error() != "model m: row 0: it failed at /srv/model.py" || dag.CodeOf(revealed) != dag.Unavailable {
		t.Errorf("revealed, it is %q with the code %s", revealed, dag.CodeOf(revealed))
	}
	if dag.Conceal(nil, "it failed") != nil || dag.Reveal(nil) != nil {
		t.Error("no error became one")
	}
}
