package dashboard

import (
	"embed"
	"encoding/json"
	"io/fs"
	"net/http"
	"net/netip"
	"net/url"

	"github.com/filbertgrid/filbert/internal/admin"
)

//go:embed static
var static embed.FS

// New serves the dashboard to browsers on this machine.
func New(client *admin.Client) http.Handler {
	files, _ := fs.Sub(static, "static") // fails only for a malformed name
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(files))
	mux.Handle("GET /api/state", api(client, readState))
	mux.Handle("GET /api/entries", api(client, readEntries))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'")
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		if !fromOwnPage(r) {
			http.Error(w, "The dashboard answers only its own page, opened at localhost or a loopback address.", http.StatusForbidden)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

// fromOwnPage keeps other sites out. Host stops one whose name has been made to
// resolve to this machine; its port may differ, behind a tunnel. Sec-Fetch-Site
// covers the requests that carry no Origin, but a link to the page may come from anywhere.
func fromOwnPage(r *http.Request) bool {
	host := (&url.URL{Host: r.Host}).Hostname()
	if ip, err := netip.ParseAddr(host); host != "localhost" && (err != nil || !ip.IsLoopback()) {
		return false
	}
	if origin := r.Header.Get("Origin"); origin != "" && origin != "http://"+r.Host {
		return false
	}
	site := r.Header.Get("Sec-Fetch-Site")
	return site == "" || site == "none" || site == "same-origin" || r.URL.Path == "/"
}

func api[A any](client *admin.Client, read func(*http.Request, *admin.Client) (A, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		answer, err := read(r, client)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(answer) // the browser has gone
	}
}
