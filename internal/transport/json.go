package transport

import (
	"context"
	"encoding/json"

	"github.com/filbertgrid/filbert/internal/base"
)

// Caller is a Peer or a Client.
type Caller interface {
	Call(ctx context.Context, m Method, parts ...[]byte) ([]byte, error)
}

// HandleJSON is HandleSlow for rare calls. JSON mangles text that is not
// UTF-8, so users' keys travel as []byte.
func HandleJSON[Q, A any](t *Transport, m Method, h func(ctx context.Context, from base.MemberID, q Q) (A, error)) {
	t.HandleSlow(m, func(ctx context.Context, from base.MemberID, body []byte) ([]byte, error) {
		var question Q
		if err := json.Unmarshal(body, &question); err != nil {
			return nil, err
		}
		answer, err := h(ctx, from, question)
		if err != nil {
			return nil, err
		}
		return json.Marshal(answer)
	})
}

// CallJSON calls a method that was registered with HandleJSON.
func CallJSON[A, Q any](ctx context.Context, c Caller, m Method, question Q) (A, error) {
	var answer A
	body, err := json.Marshal(question)
	if err != nil {
		return answer, err
	}
	if body, err = c.Call(ctx, m, body); err != nil {
		return answer, err
	}
	err = json.Unmarshal(body, &answer)
	return answer, err
}
