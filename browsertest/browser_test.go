package browsertest

import (
	"context"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var screenshots = flag.String("screenshots", "", "a directory to save screenshots in")

type browser struct {
	t   *testing.T
	ctx context.Context
}

func openBrowser(t *testing.T, url string) browser {
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
	})
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox) // Chromium does not start as root otherwise
	}
	ctx, cancel := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	b := browser{t, ctx}
	b.do(chromedp.EmulateViewport(1280, 860), chromedp.Navigate(url))
	return b
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

// shows waits until a JavaScript expression has the value wanted.
func shows[T any](b browser, expression string, want T) {
	b.t.Helper()
	require.EventuallyWithT(b.t, func(t *assert.CollectT) {
		got, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
		require.NoError(t, err)
		assert.Equal(t, want, got, expression)
	}, 30*time.Second, 50*time.Millisecond)
}

func (b browser) hasText(selector, text string) {
	b.t.Helper()
	require.EventuallyWithT(b.t, func(t *assert.CollectT) {
		got, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](`document.querySelector("`+selector+`").innerText`))
		require.NoError(t, err)
		assert.Regexp(t, text, got, selector)
	}, 30*time.Second, 50*time.Millisecond)
}

func (b browser) has(count int, selector string) {
	b.t.Helper()
	shows(b, `document.querySelectorAll("`+selector+`").length`, count)
}

func (b browser) save(name string) {
	if *screenshots == "" {
		return
	}
	png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	require.NoError(b.t, err)
	require.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o644))
}
