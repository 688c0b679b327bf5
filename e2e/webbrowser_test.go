package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/clew/clew/internal/testpeer"
)

// browser is a tab of a real Chromium. Its test fails if anything reaches the console that it did not expect.
type browser struct {
	t       testing.TB
	ctx     context.Context
	console output
	// expected matches the console's lines that a test causes on purpose.
	expected *regexp.Regexp
}

func newBrowser(t testing.TB) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testpeer.Program(t, "chromium")), chromedp.StartTimeout(patience),
		chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true), chromedp.WindowSize(1360, 900))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(allocator)
	b, messages, heard := &browser{t: t, ctx: ctx}, chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(heard)
		for message, err := range messages {
			if err == nil && message.Type != "debug" {
				_, _ = fmt.Fprintf(&b.console, "%s %s\n", strings.ReplaceAll(message.Text, "\n", " "), message.URL)
			}
		}
	}()
	t.Cleanup(func() {
		closeTab()
		stop()
		<-heard
		for line := range strings.Lines(b.console.String()) {
			if b.expected == nil || !b.expected.MatchString(line) {
				t.Errorf("the browser's console has: %s", line)
			}
		}
	})
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	require.NoError(b.t, chromedp.Do(ctx, steps...))
}

func (b *browser) open(url string) { b.t.Helper(); b.do(chromedp.Navigate(url)) }

// press types into whatever has the focus.
func (b *browser) press(keys string) { b.t.Helper(); b.do(chromedp.KeyEvent(keys)) }

// value returns an expression as text, or the error of a page that is on its way out.
func (b *browser) value(expression string) string {
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	text, err := chromedp.Run(ctx, chromedp.Evaluate[string](`document.readyState === "complete" ? String(`+expression+`) : "(loading)"`))
	if err != nil {
		return err.Error()
	}
	return text
}

// await waits until an expression holds some text.
func (b *browser) await(expression, wanted string) {
	b.t.Helper()
	var last string
	defer func() {
		if !strings.Contains(last, wanted) {
			b.t.Logf("at %s, it was: %.3000s", b.value("location"), last)
		}
	}()
	eventually(b.t, fmt.Sprintf("%s has %q", expression, wanted), func() bool {
		last = b.value(expression)
		return strings.Contains(last, wanted)
	})
}

// sees waits until the first element that a selector finds shows some text.
func (b *browser) sees(selector, wanted string) {
	b.t.Helper()
	b.await(fmt.Sprintf("document.querySelector(%q)?.innerText", selector), wanted)
}

func (b *browser) focus(selector string) {
	b.t.Helper()
	b.await(fmt.Sprintf("(e => (e?.focus(), document.activeElement === e))(document.querySelector(%q))", selector), "true")
}

// enter works a link or a button by keyboard.
func (b *browser) enter(selector string) { b.t.Helper(); b.focus(selector); b.press("\r") }

// look checks that the page fits a wide screen and a narrow one. CLEW_SCREENSHOTS names a folder for pictures of it.
func (b *browser) look(name string) {
	b.t.Helper()
	for _, screen := range []struct {
		name          string
		width, height int64
	}{{"narrow", 390, 800}, {"wide", 1360, 900}} {
		b.do(chromedp.EmulateViewport(screen.width, screen.height))
		b.await("document.documentElement.scrollWidth <= innerWidth", "true")
		b.await("[...document.querySelectorAll('#nav, #shown')].every(e => e.scrollWidth <= e.clientWidth)", "true")
		if dir := os.Getenv("CLEW_SCREENSHOTS"); dir != "" {
			for _, scheme := range []string{"dark", "light"} {
				b.prefer(scheme)
				picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
				require.NoError(b.t, err)
				require.NoError(b.t, os.WriteFile(filepath.Join(dir, name+"-"+screen.name+"-"+scheme+".png"), picture, 0o644))
			}
		}
	}
}

func (b *browser) prefer(scheme string) {
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
	require.NoError(b.t, err)
}

var signInURL = regexp.MustCompile(`http\S+/signin\?code=\w+`)

// signInLink is the one that `clew up` printed.
func (c *testCluster) signInLink() (link string) {
	eventually(c.t, "the link is printed", func() bool {
		link = signInURL.FindString(c.manager.stderr.String())
		return link != ""
	})
	return link
}
