package main

import (
	"context"
	"crypto/rand"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/filbertgrid/filbert/grid"
)

const (
	maxSeats        = 6
	maxBodyBytes    = 64 << 10
	redrawInterval  = 100 * time.Millisecond
	userCookie      = "user"
	maxCookieLength = 64
)

//go:embed page
var embedded embed.FS

var errBadSeats = fmt.Errorf("choose up to %d seats from A1 to Q30", maxSeats)

// routes serves the page and its calls. Event streams end with ctx.
func routes(ctx context.Context, o *office, h *hall) http.Handler {
	page, _ := fs.Sub(embedded, "page")
	mux := http.NewServeMux()
	mux.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		userOf(w, r)
		http.FileServerFS(page).ServeHTTP(w, r)
	})
	mux.HandleFunc("GET /ready", action(func(*http.Request, string, []string) error { return o.node.Healthy() }))
	mux.HandleFunc("GET /events", func(w http.ResponseWriter, r *http.Request) { streamHall(ctx, w, r, o, h) })
	mux.HandleFunc("POST /pick", action(func(r *http.Request, user string, seats []string) error {
		if !r.Form.Has("seats") { // as in a form that cannot be read; an empty list gives the seats up
			return errBadSeats
		}
		return o.pick(r.Context(), user, seats)
	}))
	mux.HandleFunc("POST /pay", action(func(r *http.Request, user string, seats []string) error {
		if len(seats) == 0 {
			return errBadSeats
		}
		return o.pay(r.Context(), user, seats, r.FormValue("coupon") == "true")
	}))
	mux.HandleFunc("POST /waitlist", action(func(r *http.Request, user string, _ []string) error {
		return o.ledger.startWaiting(r.Context(), user)
	}))
	return http.NewCrossOriginProtection().Handler(http.MaxBytesHandler(mux, maxBodyBytes))
}

// userOf stands in for a login: a browser is whoever its random cookie says.
func userOf(w http.ResponseWriter, r *http.Request) string {
	if cookie, err := r.Cookie(userCookie); err == nil && cookie.Value != "" && len(cookie.Value) <= maxCookieLength {
		return cookie.Value
	}
	user := rand.Text()
	http.SetCookie(w, &http.Cookie{Name: userCookie, Value: user, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode})
	return user
}

func action(do func(r *http.Request, user string, seats []string) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		seats := strings.Fields(strings.ToUpper(strings.ReplaceAll(r.FormValue("seats"), ",", " ")))
		err := errBadSeats
		if len(seats) <= maxSeats && !slices.ContainsFunc(seats, func(s string) bool { return !slices.Contains(allSeats, s) }) {
			err = do(r, userOf(w, r), seats)
		}
		if err != nil {
			status, message := explain(err)
			http.Error(w, message, status)
		}
	}
}

func explain(err error) (status int, message string) {
	if locked, ok := errors.AsType[*grid.LockedError](err); ok {
		return http.StatusConflict, "Someone was quicker: " + strings.Join(locked.Keys, ", ") + "."
	}
	switch {
	case errors.Is(err, errBadSeats):
		return http.StatusBadRequest, "Please " + err.Error() + "."
	case errors.Is(err, errSold):
		return http.StatusConflict, "One of these seats has been sold already."
	case errors.Is(err, grid.ErrNotHeld):
		return http.StatusGone, "Your hold has run out. Please pick again."
	case errors.Is(err, grid.ErrExhausted):
		return http.StatusPaymentRequired, "The coupons are gone. Your seats are still held."
	case errors.Is(err, errCouponUsed):
		return http.StatusPaymentRequired, "You have used your coupon. Your seats are still held."
	case !errors.Is(err, context.Canceled):
		slog.Error("a request failed", "cause", err)
	}
	return http.StatusServiceUnavailable, "That did not work. It is safe to try again."
}

func streamHall(ctx context.Context, w http.ResponseWriter, r *http.Request, o *office, h *hall) {
	user := userOf(w, r)
	w.Header().Set("Content-Type", "text/event-stream")
	for {
		v, changed := h.viewFor(user)
		v.Coupons, _ = o.coupons.Get(r.Context()) // without a majority the page offers none
		data, _ := json.Marshal(v)
		if _, err := fmt.Fprintf(w, "data: %s\n\n", data); err != nil || http.NewResponseController(w).Flush() != nil {
			return
		}
		time.Sleep(redrawInterval) // changes meanwhile go out as one
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		case <-ctx.Done():
			return
		}
	}
}
