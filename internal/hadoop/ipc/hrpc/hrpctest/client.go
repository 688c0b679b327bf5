// Package hrpctest is a client of Hadoop's RPC for tests. It says what Java's says, one call at a time.
package hrpctest

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/internal/hadoop/credentials"
	"github.com/clew/clew/internal/hadoop/ipc/hrpc"
	"github.com/clew/clew/internal/hadoop/yarnpb"
)

const patience = time.Minute

// Client is one connection.
type Client struct {
	net.Conn
	// Reply is the newest header from the server.
	Reply  *yarnpb.ReplyHeader
	nextID int32
}

// Dial connects, and says nothing.
func Dial(t testing.TB, address string) *Client {
	t.Helper()
	socket, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = socket.Close() })
	return &Client{Conn: socket}
}

// Opening is the first bytes of a connection.
func Opening(auth byte) []byte { return append([]byte(hrpc.Magic), hrpc.Version, 0, auth) }

// Frame is a frame from a client.
func Frame(id int32, messages ...proto.Message) []byte {
	header := &yarnpb.CallHeader{Kind: new(int32(hrpc.KindProtobuf)), Operation: new(int32(0)), CallId: &id, ClientId: []byte("0123456789abcdef")}
	frame, _ := hrpc.AppendFrame(nil, append([]proto.Message{header}, messages...)...)
	return frame
}

// CallFrame is the frame of a call.
func CallFrame(id int32, protocol, method string, request proto.Message) []byte {
	return Frame(id, &yarnpb.MethodHeader{Protocol: &protocol, Method: &method, Version: new(uint64(1))}, request)
}

// Send drops errors: the next Receive meets them.
func (c *Client) Send(pieces ...[]byte) *Client {
	for _, piece := range pieces {
		_, _ = c.Write(piece)
	}
	return c
}

// As opens the connection under simple authentication. The real user may be empty.
func (c *Client) As(user, real string) *Client {
	return c.Send(Opening(hrpc.AuthNone), Frame(hrpc.CallContext, &yarnpb.ConnectionContext{User: &yarnpb.ConnectionContext_User{Effective: &user, Real: &real}}))
}

// Login opens the connection with a token.
func (c *Client) Login(token credentials.Token) error {
	var said yarnpb.Sasl
	c.Send(Opening(hrpc.AuthSASL), Frame(hrpc.CallSASL, &yarnpb.Sasl{State: yarnpb.SaslState_SASL_STATE_NEGOTIATE.Enum()}))
	if err := c.Receive(&said); err != nil {
		return err
	}
	chosen := said.GetAuths()[0]
	challenge, err := hrpc.ParsePairs(string(chosen.GetChallenge()))
	if err != nil || chosen.GetMethod() != hrpc.MethodToken {
		return errors.New("the server takes no token")
	}
	digest := hrpc.Digest{Identifier: token.Identifier, Nonce: challenge["nonce"], ClientNonce: "once", Count: "00000001"}
	c.Send(Frame(hrpc.CallSASL, &yarnpb.Sasl{State: yarnpb.SaslState_SASL_STATE_INITIATE.Enum(), Auths: []*yarnpb.Sasl_Auth{chosen},
		Token: fmt.Appendf(nil, `charset=utf-8,username="%s",realm="default",nonce="%s",nc=%s,cnonce="%s",digest-uri="/default",response=%s,qop=auth`,
			base64.StdEncoding.EncodeToString(token.Identifier), digest.Nonce, digest.Count, digest.ClientNonce, digest.Proof(token.Password))}))
	if err := c.Receive(&said); err != nil {
		return err
	}
	if string(said.GetToken()) != digest.ServerProof(token.Password) {
		return errors.New("the server does not know the password")
	}
	c.Send(Frame(hrpc.CallContext, &yarnpb.ConnectionContext{}))
	return nil
}

// Call returns a refusal as an *hrpc.Exception.
func (c *Client) Call(protocol, method string, request, response proto.Message) error {
	c.nextID++
	return c.Send(CallFrame(c.nextID, protocol, method, request)).Receive(response)
}

// Receive reads one reply.
func (c *Client) Receive(response proto.Message) error {
	_ = c.SetReadDeadline(time.Now().Add(patience))
	var length uint32
	if err := binary.Read(c, binary.BigEndian, &length); err != nil {
		return err
	}
	frame := make(hrpc.Frame, length)
	if _, err := io.ReadFull(c, frame); err != nil {
		return err
	}
	c.Reply = &yarnpb.ReplyHeader{}
	if err := frame.Next(c.Reply); err != nil {
		return err
	}
	if c.Reply.GetStatus() != yarnpb.ReplyStatus_REPLY_STATUS_SUCCESS {
		return &hrpc.Exception{Class: c.Reply.GetException(), Message: c.Reply.GetMessage()}
	}
	return frame.Next(response)
}
