// Package browser drives headless Chromium for tests, over its DevTools pipe.
package browser

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"ostler.example/ostler/internal/testenv"
)

// Tab is the one tab of a browser that ends with its test. It serves one goroutine.
type Tab struct {
	t        testing.TB
	commands *os.File
	replies  *os.File
	reader   *bufio.Reader
	session  string
	calls    int
	// Requests holds every URL that pages have asked for.
	Requests []string
}

// Open starts Chromium with a window of that size. An uncaught exception in a page fails the test.
func Open(t testing.TB, width, height int) *Tab {
	t.Helper()
	program := testenv.Tool(t, "chromium")
	// Not t.TempDir, which fails the test if a helper process writes there as it dies.
	profile, err := os.MkdirTemp("", "ostler-browser")
	check(t, err)
	command := exec.Command(program, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--hide-scrollbars",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--remote-debugging-pipe",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir="+profile)
	if os.Geteuid() == 0 {
		command.Args = append(command.Args, "--no-sandbox")
	}
	theirCommands, commands, err := os.Pipe()
	check(t, err)
	replies, theirReplies, err := os.Pipe()
	check(t, err)
	command.ExtraFiles, command.SysProcAttr = []*os.File{theirCommands, theirReplies}, &syscall.SysProcAttr{Setpgid: true}
	check(t, command.Start())
	theirCommands.Close()
	theirReplies.Close()
	t.Cleanup(func() {
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL) // it may have ended by itself
		_ = command.Wait()
		commands.Close()
		replies.Close()
		_ = os.RemoveAll(profile)
	})
	tab := &Tab{t: t, commands: commands, replies: replies, reader: bufio.NewReader(replies)}
	var made struct{ TargetID, SessionID string }
	tab.Call("Target.createTarget", map[string]any{"url": "about:blank"}, &made)
	tab.Call("Target.attachToTarget", map[string]any{"targetId": made.TargetID, "flatten": true}, &made)
	tab.session = made.SessionID
	tab.Call("Runtime.enable", nil, nil)
	tab.Call("Network.enable", nil, nil)
	tab.Call("Emulation.setDeviceMetricsOverride", map[string]any{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}, nil)
	return tab
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("chromium: %v", err)
	}
}

// Call runs a method of the DevTools protocol, and decodes its result unless that is nil.
func (b *Tab) Call(method string, params map[string]any, result any) {
	b.t.Helper()
	check(b.t, b.call(method, params, result))
}

type refusal struct{ Message string }

func (r *refusal) Error() string { return r.Message }

func (b *Tab) call(method string, params map[string]any, result any) error {
	b.t.Helper()
	b.calls++
	request, err := json.Marshal(struct {
		ID      int            `json:"id"`
		Method  string         `json:"method"`
		Params  map[string]any `json:"params,omitempty"`
		Session string         `json:"sessionId,omitempty"`
	}{b.calls, method, params, b.session})
	check(b.t, err)
	_, err = b.commands.Write(append(request, 0))
	check(b.t, err)
	check(b.t, b.replies.SetReadDeadline(time.Now().Add(3*time.Minute))) // it only bounds a hang
	for {
		text, err := b.reader.ReadBytes(0)
		check(b.t, err)
		var reply struct {
			ID     int
			Method string
			Params struct{ Request struct{ URL string } }
			Result json.RawMessage
			Error  *refusal
		}
		check(b.t, json.Unmarshal(text[:len(text)-1], &reply))
		switch {
		case reply.Method == "Runtime.exceptionThrown":
			b.t.Errorf("the page threw: %s", text)
		case reply.Method == "Network.requestWillBeSent":
			b.Requests = append(b.Requests, reply.Params.Request.URL)
		case reply.ID != b.calls:
		case reply.Error != nil:
			return reply.Error
		case result == nil:
			return nil
		default:
			return json.Unmarshal(reply.Result, result)
		}
	}
}

// Go starts loading a page.
func (b *Tab) Go(url string) {
	b.t.Helper()
	b.Call("Page.navigate", map[string]any{"url": url}, nil)
}

// Eval returns a JavaScript expression's value as a string. It is empty if the expression throws, or the page is being replaced.
func (b *Tab) Eval(expression string) string {
	b.t.Helper()
	var reply struct{ Result struct{ Value string } }
	_ = b.call("Runtime.evaluate", map[string]any{"expression": "String(" + expression + ")"}, &reply)
	return reply.Result.Value
}

// Wait returns the page's visible text once that holds all of the phrases.
func (b *Tab) Wait(phrases ...string) (text string) {
	b.t.Helper()
	found := false
	defer func() {
		if !found {
			b.t.Logf("the page says:\n%.3000s", text)
		}
	}()
	for _, phrase := range phrases {
		testenv.Eventually(b.t, "the page to say "+phrase, func() bool {
			text = b.Eval("document.body.innerText")
			return strings.Contains(text, phrase)
		})
	}
	found = true
	return text
}

// Screenshot saves the whole page as NAME.png in the folder that OSTLER_TEST_SCREENSHOTS names, if that is set.
func (b *Tab) Screenshot(name string) {
	b.t.Helper()
	folder := os.Getenv("OSTLER_TEST_SCREENSHOTS")
	if folder == "" {
		return
	}
	var picture struct{ Data []byte }
	b.Call("Page.captureScreenshot", map[string]any{"captureBeyondViewport": true}, &picture)
	check(b.t, os.WriteFile(folder+"/"+name+".png", picture.Data, 0o644))
}
