package hrpc_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/internal/hadoop/credentials"
	"github.com/clew/clew/internal/hadoop/ipc/hrpc"
	"github.com/clew/clew/internal/hadoop/ipc/hrpc/hrpctest"
	"github.com/clew/clew/internal/hadoop/yarnpb"
)

const protocol = "test.Protocol"

var (
	goodToken = credentials.Token{Identifier: []byte("id"), Password: []byte("password")}
	hello     = slices.Concat(hrpctest.Opening(hrpc.AuthNone), hrpctest.Frame(hrpc.CallContext, &yarnpb.ConnectionContext{}))
)

type callerKey struct{}

type fixture struct {
	address string
	gate    chan struct{}
	unknown chan string
}

func serve(t testing.TB) fixture {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	f := fixture{listener.Addr().String(), make(chan struct{}), make(chan string, 1)}
	server := &hrpc.Server{
		Protocols: map[string]hrpc.Protocol{protocol: {
			"who": hrpc.Handle(func(ctx context.Context, _ *yarnpb.AllocateRequest) (*yarnpb.GroupsResponse, error) {
				caller := ctx.Value(callerKey{}).(hrpc.Caller)
				return &yarnpb.GroupsResponse{Groups: []string{caller.Token, caller.User, caller.ProxyFor}}, nil
			}),
			"wait": hrpc.Handle(func(ctx context.Context, _ *yarnpb.Empty) (*yarnpb.Empty, error) {
				select {
				case <-f.gate:
				case <-ctx.Done():
				}
				return nil, nil
			}),
			"large": hrpc.Handle(func(context.Context, *yarnpb.Empty) (*yarnpb.GroupsResponse, error) {
				return &yarnpb.GroupsResponse{Groups: slices.Repeat([]string{strings.Repeat("g", 1<<20)}, 30)}, nil
			}),
			"panic": hrpc.Handle(func(context.Context, *yarnpb.Empty) (*yarnpb.Empty, error) { panic("on purpose") }),
		}},
		Redeem: func(_ []byte, knows func([]byte) bool) (string, error) {
			if knows([]byte("older")) || knows(goodToken.Password) {
				return "token", nil
			}
			return "", &hrpc.Exception{Class: hrpc.ClassInvalidToken, Message: "forged"}
		},
		Admit: func(caller hrpc.Caller) error {
			if caller.User == "stranger" {
				return errors.New("no strangers")
			}
			return nil
		},
		Around: func(ctx context.Context, caller hrpc.Caller, call func(context.Context) error) error {
			return call(context.WithValue(ctx, callerKey{}, caller))
		},
		OnUnknown: func(protocol, method string) {
			select {
			case f.unknown <- protocol + " " + method:
			default:
			}
		},
		Logger: slog.New(slog.DiscardHandler),
	}
	ctx, done := t.Context(), make(chan struct{})
	go func() {
		server.Serve(ctx, listener)
		close(done)
	}()
	t.Cleanup(func() { <-done })
	return f
}

func who(c *hrpctest.Client) string {
	var response yarnpb.GroupsResponse
	if err := c.Call(protocol, "who", &yarnpb.Empty{}, &response); err != nil {
		return err.Error()
	}
	return strings.Join(response.GetGroups(), "|")
}

func sasl(state yarnpb.SaslState, method, token string) []byte {
	return hrpctest.Frame(hrpc.CallSASL, &yarnpb.Sasl{State: &state, Token: []byte(token), Auths: []*yarnpb.Sasl_Auth{{Method: &method}}})
}

var negotiating = slices.Concat(hrpctest.Opening(hrpc.AuthSASL), sasl(yarnpb.SaslState_SASL_STATE_NEGOTIATE, "", ""))

func TestEachWayInNamesTheCaller(t *testing.T) {
	f := serve(t)
	withToken, fallenBack := hrpctest.Dial(t, f.address), hrpctest.Dial(t, f.address)
	if err := errors.Join(withToken.Login(goodToken), fallenBack.Send(negotiating).Receive(&yarnpb.Sasl{})); err != nil {
		t.Fatal(err)
	}
	fallenBack.Send(sasl(yarnpb.SaslState_SASL_STATE_INITIATE, hrpc.MethodSimple, ""),
		hrpctest.Frame(hrpc.CallContext, &yarnpb.ConnectionContext{User: &yarnpb.ConnectionContext_User{Effective: new("web")}}))
	for want, client := range map[string]*hrpctest.Client{
		"token||": withToken, "|web|": fallenBack, "no strangers": hrpctest.Dial(t, f.address).As("stranger", ""),
		"|etl|": hrpctest.Dial(t, f.address).As("etl", ""), "|oozie|etl": hrpctest.Dial(t, f.address).As("etl", "oozie"),
	} {
		if got := who(client); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	forger := hrpctest.Dial(t, f.address)
	if err := forger.Login(credentials.Token{Identifier: goodToken.Identifier}); err == nil || forger.Reply.GetException() != hrpc.ClassInvalidToken {
		t.Errorf("a forged token gets %v", forger.Reply)
	} else if err := forger.Receive(nil); !errors.Is(err, io.EOF) {
		t.Errorf("the forger's connection is still open: %v", err)
	}
}

func TestASlowCallHoldsUpNoOther(t *testing.T) {
	f := serve(t)
	client := hrpctest.Dial(t, f.address).Send(hello, hrpctest.CallFrame(77, protocol, "wait", &yarnpb.Empty{}), hrpctest.Frame(hrpc.CallPing))
	if got := who(client); got != "||" {
		t.Fatal(got)
	}
	close(f.gate)
	if err := client.Receive(&yarnpb.Empty{}); err != nil || client.Reply.GetCallId() != 77 {
		t.Errorf("got %v, %v", client.Reply, err)
	}
}

func TestAFailedCallLeavesItsConnectionOpen(t *testing.T) {
	f := serve(t)
	client := hrpctest.Dial(t, f.address).Send(hello)
	for _, c := range []struct {
		protocol, method string
		code             yarnpb.ErrorCode
		class            string
	}{
		{protocol, "reserve", yarnpb.ErrorCode_ERROR_CODE_NO_SUCH_METHOD, "RpcNoSuchMethodException"},
		{"other", "who", yarnpb.ErrorCode_ERROR_CODE_NO_SUCH_PROTOCOL, "RpcNoSuchProtocolException"},
		{protocol, "panic", yarnpb.ErrorCode_ERROR_CODE_SERVER, "RpcServerException"},
	} {
		_ = client.Call(c.protocol, c.method, &yarnpb.Empty{}, &yarnpb.Empty{})
		if reply := client.Reply; reply.GetCode() != c.code || reply.GetException() != "org.apache.hadoop.ipc."+c.class || who(client) != "||" {
			t.Errorf("%s gets %v", c.method, reply)
		}
		if c.method != "panic" && <-f.unknown != c.protocol+" "+c.method {
			t.Errorf("%s is not counted", c.method)
		}
	}
}

func length(n uint32) []byte { return binary.BigEndian.AppendUint32(nil, n) }

// badInput is what a client sends, by a part of the answer.
func badInput() map[string][]byte {
	call := func(request *yarnpb.AllocateRequest) []byte {
		return slices.Concat(hello, hrpctest.CallFrame(1, protocol, "who", request))
	}
	initiate := func(method, token string) []byte {
		return slices.Concat(negotiating, sasl(yarnpb.SaslState_SASL_STATE_INITIATE, method, token))
	}
	return map[string][]byte{
		"version 8":               []byte("hrpc\x08\x00\x00"),
		`"SSH-"`:                  []byte("SSH-2.0-OpenSSH"),
		"protocol 7 is unknown":   hrpctest.Opening(7),
		"limit here is 16384":     slices.Concat(hrpctest.Opening(hrpc.AuthNone), length(1<<20)),
		"limit here is 16777216":  slices.Concat(hello, length(1<<32-1)),
		"has no header":           slices.Concat(hello, length(2), []byte{9, 9}),
		"call id -3 here":         slices.Concat(hrpctest.Opening(hrpc.AuthNone), hrpctest.CallFrame(1, protocol, "who", &yarnpb.Empty{})),
		"frame -3 is not a call":  slices.Concat(hello, hrpctest.Frame(hrpc.CallContext, &yarnpb.ConnectionContext{})),
		"place is not UTF-8":      call(&yarnpb.AllocateRequest{Asks: []*yarnpb.Ask{{Place: new("\xff")}}}),
		"no Kerberos":             initiate("KERBEROS", ""),
		"open quote":              initiate(hrpc.MethodToken, `username="`),
		"answers another":         initiate(hrpc.MethodToken, `username="",nonce="old",cnonce="x"`),
		"begin with NEGOTIATE":    slices.Concat(hrpctest.Opening(hrpc.AuthSASL), sasl(yarnpb.SaslState_SASL_STATE_SUCCESS, "", "")),
		"request of who: the mes": slices.Concat(hello, hrpctest.Frame(1, &yarnpb.MethodHeader{Protocol: new(protocol), Method: new("who"), Version: new(uint64(1))})),
	}
}

func TestBadInputEndsItsOwnConnectionAlone(t *testing.T) {
	f := serve(t)
	bystander, inputs := hrpctest.Dial(t, f.address).Send(hello), badInput()
	inputs["more than 1000000 values"] = slices.Concat(hello, hrpctest.CallFrame(1, protocol, "who", &yarnpb.AllocateRequest{PlacementRequests: make([][]byte, 1_000_001)}))
	for want, input := range inputs {
		client := hrpctest.Dial(t, f.address).Send(input)
		err := client.Receive(&yarnpb.Sasl{})
		if err == nil { // It was the offer.
			err = client.Receive(&yarnpb.Sasl{})
		}
		if !strings.Contains(fmt.Sprint(err), want) || client.Reply.GetStatus() != yarnpb.ReplyStatus_REPLY_STATUS_FATAL || !errors.Is(client.Receive(nil), io.EOF) {
			t.Errorf("want a fatal %q and the end, got %v", want, err)
		}
	}
	if answer, _ := io.ReadAll(hrpctest.Dial(t, f.address).Send([]byte("GET / HTTP/1.1\r\n\r\n"))); !bytes.Contains(answer, []byte("web address")) {
		t.Errorf("a browser gets %q", answer)
	}
	if got := who(bystander); got != "||" {
		t.Errorf("the bystander gets %q", got)
	}
}

func TestLargeFramesShareABoundedMemory(t *testing.T) {
	f := serve(t)
	var clients []*hrpctest.Client
	for i := range 40 {
		client := hrpctest.Dial(t, f.address).As(fmt.Sprint("user", i), "")
		who(client)
		clients = append(clients, client.Send(length(16<<20)))
	}
	if got := who(hrpctest.Dial(t, f.address).Send(hello)); got != "||" {
		t.Errorf("a small call meanwhile gets %q", got)
	}
	var stats runtime.MemStats
	runtime.GC()
	if runtime.ReadMemStats(&stats); stats.HeapAlloc > 128<<20 {
		t.Errorf("40 frames that never come hold %d MiB", stats.HeapAlloc>>20)
	}
	for _, client := range clients {
		_ = client.Close()
	}
	large := &yarnpb.AllocateRequest{PlacementRequests: [][]byte{make([]byte, 15<<20)}}
	if err := hrpctest.Dial(t, f.address).Send(hello).Call(protocol, "who", large, &yarnpb.GroupsResponse{}); err != nil {
		t.Errorf("the truncated frames kept their memory: %v", err)
	}
}

func TestOneCallersStalledFramesHoldUpNobodyElse(t *testing.T) {
	f := serve(t)
	for range 40 {
		client := hrpctest.Dial(t, f.address).As("stalled", "")
		who(client)
		client.Send(length(16 << 20))
	}
	large := &yarnpb.AllocateRequest{PlacementRequests: [][]byte{make([]byte, 20<<10)}}
	if err := hrpctest.Dial(t, f.address).As("etl", "").Call(protocol, "who", large, &yarnpb.GroupsResponse{}); err != nil {
		t.Error(err)
	}
}

func TestUnreadRepliesShareABoundedMemory(t *testing.T) {
	f := serve(t)
	var unread []*hrpctest.Client
	ask := func() (replyBytes uint32) {
		client := hrpctest.Dial(t, f.address).Send(hello, hrpctest.CallFrame(1, protocol, "large", &yarnpb.Empty{}))
		if err := binary.Read(client, binary.BigEndian, &replyBytes); err != nil {
			t.Fatal(err)
		}
		unread = append(unread, client)
		return replyBytes
	}
	for ask() > 1<<20 {
		if len(unread) > 8 {
			t.Fatalf("%d replies of 30 MiB wait to be read", len(unread))
		}
	}
	patient := hrpctest.Dial(t, f.address).Send(hello)
	if err := patient.Call(protocol, "large", &yarnpb.Empty{}, &yarnpb.Empty{}); patient.Reply.GetException() != "java.io.IOException" || who(patient) != "||" {
		t.Errorf("want to be told to call again, and small calls answered; got %v", err)
	}
	for _, client := range unread {
		_ = client.Close()
	}
	require.Eventually(t, func() bool { return patient.Call(protocol, "large", &yarnpb.Empty{}, &yarnpb.Empty{}) == nil }, time.Minute, 10*time.Millisecond)
}

// FuzzConnection requires that whatever a client sends, it gets whole frames, an end, and never a token.
func FuzzConnection(f *testing.F) {
	for _, input := range badInput() {
		f.Add(input)
	}
	f.Add(slices.Concat(hello, hrpctest.CallFrame(1, protocol, "who", &yarnpb.AllocateRequest{Release: []*yarnpb.ContainerID{{}}})))
	server := serve(f)
	f.Fuzz(func(t *testing.T, input []byte) {
		if bytes.HasPrefix(input, []byte("GET ")) || bytes.HasPrefix(input, []byte("POST")) {
			return
		}
		client := hrpctest.Dial(t, server.address).Send(input)
		socket := client.Conn.(*net.TCPConn)
		_, _ = socket.CloseWrite(), socket.SetLinger(0)
		for {
			var response yarnpb.GroupsResponse
			err := client.Receive(&response)
			if _, refused := errors.AsType[*hrpc.Exception](err); errors.Is(err, io.EOF) {
				return
			} else if err != nil && !refused || slices.Index(response.GetGroups(), "token") == 0 {
				t.Fatalf("got %v, %v", &response, err)
			}
		}
	})
}
