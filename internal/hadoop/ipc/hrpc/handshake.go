package hrpc

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/internal/hadoop/yarnpb"
)

// A connection opens with Magic, the version, a class of service, and whether SASL follows.
const (
	Magic    = "hrpc"
	Version  = 9
	AuthNone = 0
	AuthSASL = 0xDF
)

// The ids of frames that are not calls.
const (
	CallNone    = -1
	CallContext = -3
	CallPing    = -4
	CallSASL    = -33
)

// The ways to authenticate that SASL offers.
const (
	MethodToken  = "TOKEN"
	MethodSimple = "SIMPLE"
)

const notHTTP = "HTTP/1.1 404 Not Found\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n" +
	"This port speaks Hadoop's RPC. clew's pages and commands use the manager's web address.\n"

func badHeader(format string, args ...any) error {
	return withCode(yarnpb.ErrorCode_ERROR_CODE_BAD_HEADER, fmt.Errorf(format, args...))
}

func unauthorized(err error) error { return withCode(yarnpb.ErrorCode_ERROR_CODE_UNAUTHORIZED, err) }

// handshake reads all that comes before the first call, and learns the caller.
func (c *connection) handshake(ctx context.Context) error {
	var opening [len(Magic) + 3]byte
	if _, err := io.ReadFull(c.reader, opening[:]); err != nil {
		return err
	}
	switch magic, version, auth := string(opening[:4]), opening[4], opening[6]; {
	case magic == "GET " || magic == "POST":
		c.write([]byte(notHTTP))
		return io.EOF
	case magic != Magic || version != Version:
		return fault{yarnpb.ErrorCode_ERROR_CODE_WRONG_VERSION, &Exception{classVersion,
			fmt.Sprintf("the connection opens with %q, version %d; this port speaks version %d of Hadoop's RPC", magic, version, Version)}}
	case auth == AuthSASL:
		if err := c.negotiate(ctx); err != nil {
			return err
		}
	case auth != AuthNone:
		return badHeader("authentication protocol %d is unknown", auth)
	}

	var said yarnpb.ConnectionContext
	if err := c.expect(ctx, CallContext, &said); err != nil {
		return err
	}
	if user := said.GetUser(); c.caller.Token == "" && user.GetReal() == "" {
		c.caller.User = user.GetEffective()
	} else if c.caller.Token == "" {
		c.caller.User, c.caller.ProxyFor = user.GetReal(), user.GetEffective()
	}
	if err := c.Admit(c.caller); err != nil {
		return unauthorized(err)
	}
	return nil
}

// negotiate offers SIMPLE even where Admit will refuse it, because a client that finds no way in
// gives up with words of its own, and Admit's say what to do.
func (c *connection) negotiate(ctx context.Context) error {
	var said yarnpb.Sasl
	if err := c.expect(ctx, CallSASL, &said); err != nil {
		return err
	} else if said.GetState() != yarnpb.SaslState_SASL_STATE_NEGOTIATE {
		return badHeader("SASL must begin with NEGOTIATE")
	}
	nonce := rand.Text()
	offer := &yarnpb.Sasl{State: yarnpb.SaslState_SASL_STATE_NEGOTIATE.Enum()}
	if c.Redeem != nil {
		offer.Auths = append(offer.Auths, &yarnpb.Sasl_Auth{
			Method: new(MethodToken), Mechanism: new("DIGEST-MD5"), Protocol: new(""), ServerId: new(realm), Challenge: challenge(nonce),
		})
	}
	offer.Auths = append(offer.Auths, &yarnpb.Sasl_Auth{Method: new(MethodSimple), Mechanism: new("")})
	c.succeed(c.latest, offer)

	if err := c.expect(ctx, CallSASL, &said); err != nil {
		return err
	} else if said.GetState() != yarnpb.SaslState_SASL_STATE_INITIATE || len(said.GetAuths()) != 1 {
		return badHeader("SASL must go on with INITIATE, and one way to authenticate")
	}
	switch method := said.GetAuths()[0].GetMethod(); {
	case method == MethodSimple:
		return nil // The client waits for no answer.
	case method != MethodToken || c.Redeem == nil:
		return unauthorized(fmt.Errorf("%.20q was not offered; clew has no Kerberos", method))
	}
	digest, err := parseDigest(said.GetToken(), nonce)
	if err != nil {
		return unauthorized(&Exception{ClassInvalidToken, err.Error()})
	}
	var proof string
	c.caller.Token, err = c.Redeem(digest.Identifier, func(password []byte) bool {
		proof = digest.ServerProof(password)
		return digest.proves(password)
	})
	if err != nil {
		return unauthorized(err)
	}
	c.succeed(c.latest, &yarnpb.Sasl{State: yarnpb.SaslState_SASL_STATE_SUCCESS.Enum(), Token: []byte(proof)})
	return nil
}

// expect reads the next frame of the handshake.
func (c *connection) expect(ctx context.Context, id int32, message proto.Message) error {
	length, err := c.readLength(smallFrameBytes)
	if err != nil {
		return err
	}
	frame, _, err := c.readFrame(ctx, length)
	if err != nil {
		return err
	}
	if got := c.latest.GetCallId(); got != id {
		return badHeader("the handshake needs a frame with call id %d here, and this has %d", id, got)
	}
	if err := frame.Next(message); err != nil {
		return withCode(yarnpb.ErrorCode_ERROR_CODE_BAD_REQUEST, err)
	}
	return nil
}
