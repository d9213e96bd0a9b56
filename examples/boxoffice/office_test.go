package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/grid"
)

func officeOfOne(t *testing.T) *office {
	node, err := grid.Start(t.Context(), grid.Config{})
	require.NoError(t, err)
	t.Cleanup(func() { _ = node.Close() })
	o, err := openOffice(t.Context(), node, mustOpen(t, emptyDatabase(t, "sqlite")), time.Hour)
	require.NoError(t, err)
	return o
}

func TestSeatsThatComeFreeGoToTheWaitlistInOrder(t *testing.T) {
	o, ctx := officeOfOne(t), t.Context()
	require.NoError(t, o.pick(ctx, "alice", []string{"A1", "A2"}))
	for _, user := range []string{"bob", "carol", "dave"} {
		require.NoError(t, o.ledger.startWaiting(ctx, user))
	}
	require.NoError(t, o.pick(ctx, "alice", nil))
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		claims, err := o.seats.Map().GetAll(ctx, "A1", "A2")
		require.NoError(t, err)
		assert.ElementsMatch(t, []string{"bob", "carol"}, []string{claims["A1"].Holder, claims["A2"].Holder})
	}, 10*time.Second, 10*time.Millisecond)
}

func TestASaleThatTheGridMissedIsRefusedAndRestored(t *testing.T) {
	o, ctx := officeOfOne(t), t.Context()
	require.NoError(t, o.ledger.book(ctx, grid.Hold{Holder: "alice", Fence: 1, Keys: []string{"A1"}}, false))
	require.NoError(t, o.pick(ctx, "bob", []string{"A1"}))
	require.ErrorIs(t, o.pay(ctx, "bob", []string{"A1"}, false), errSold)
	claim, err := o.seats.Map().Get(ctx, "A1")
	require.NoError(t, err)
	assert.Equal(t, grid.Claim{Holder: "alice", Confirmed: true}, claim)
}

func TestAUserGetsOneCoupon(t *testing.T) {
	o, ctx := officeOfOne(t), t.Context()
	require.NoError(t, o.pick(ctx, "alice", []string{"A1", "A2"}))
	// As by an instance that died before its confirmation.
	require.NoError(t, o.ledger.book(ctx, grid.Hold{Holder: "alice", Fence: 1, Keys: []string{"A2", "A1"}}, true))
	require.NoError(t, o.pay(ctx, "alice", []string{"A1", "A2"}, true), "the same purchase may be repeated")

	require.NoError(t, o.pick(ctx, "alice", []string{"B1"}))
	err := o.pay(ctx, "alice", []string{"B1"}, true)
	require.ErrorIs(t, err, errCouponUsed)
	status, _ := explain(err)
	assert.Equal(t, http.StatusPaymentRequired, status)
	require.NoError(t, o.pay(ctx, "alice", []string{"B1"}, false), "the seat is still held")
	sales, err := o.ledger.sales(ctx)
	require.NoError(t, err)
	assert.ElementsMatch(t, []sale{{"A1", "alice", true}, {"A2", "alice", true}, {"B1", "alice", false}}, sales)
}

func TestRequestsAreChecked(t *testing.T) {
	handler := routes(t.Context(), officeOfOne(t), nil)
	for _, request := range []struct {
		path, site string
		want       int
	}{
		{"/pick?seats=a1,+A2", "same-origin", http.StatusOK},
		{"/pick?seats=B1", "cross-site", http.StatusForbidden},
		{"/pick?seats=Z9", "same-origin", http.StatusBadRequest},
		{"/pick?seats=B1,B2,B3,B4,B5,B6,B7", "same-origin", http.StatusBadRequest},
		{"/pick?seats=%zz", "same-origin", http.StatusBadRequest},
		{"/pick?seat=B1", "same-origin", http.StatusBadRequest},
		{"/pick?seats=", "same-origin", http.StatusOK},
		{"/pay", "same-origin", http.StatusBadRequest},
		{"/pay?seats=A1", "same-origin", http.StatusGone},
	} {
		r, w := httptest.NewRequest(http.MethodPost, request.path, nil), httptest.NewRecorder()
		r.Header.Set("Sec-Fetch-Site", request.site)
		handler.ServeHTTP(w, r)
		assert.Equal(t, request.want, w.Code, request.path)
	}
}

func TestAnOversizedFormIsRefused(t *testing.T) {
	r := httptest.NewRequest(http.MethodPost, "/pick", strings.NewReader("seats=A1&more="+strings.Repeat("x", maxBodyBytes)))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	w := httptest.NewRecorder()
	routes(t.Context(), officeOfOne(t), nil).ServeHTTP(w, r)
	assert.Equal(t, http.StatusBadRequest, w.Code)
}

func TestTheCountdownIsThatOfTheFirstSeatToGo(t *testing.T) {
	h := &hall{taken: map[string]grid.Event[grid.Claim]{
		"A1": {Value: grid.Claim{Holder: "alice"}, Expires: time.Now().Add(time.Minute)},
		"A2": {Value: grid.Claim{Holder: "alice"}, Expires: time.Now().Add(time.Hour)},
	}}
	v, _ := h.viewFor("alice")
	assert.InDelta(t, 60_000, v.LeftMs, 10_000)
}
