package hdfs

import (
	"io"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/internal/hadoop/ipc/hrpc"
	"github.com/clew/clew/internal/hadoop/yarnpb"
)

const (
	clientProtocol = "org.apache.hadoop.hdfs.protocol.ClientProtocol"
	// greeting asks for version 9, with no SASL.
	greeting      = "hrpc\x09\x00\x00"
	protobufKind  = 2
	contextCallID = -3
)

// header has no client id, so the name node keeps no reply for a repeat, and calls need no numbers.
func header(callID int32) *yarnpb.CallHeader {
	return &yarnpb.CallHeader{Kind: new(int32(protobufKind)), Operation: new(int32(0)), CallId: &callID, ClientId: []byte{}}
}

// call is for what the library lacks. It goes to the name node that has just answered that.
func (s *session) call(method string, request, response proto.Message) (err error) {
	var out []byte
	if s.direct == nil {
		if s.direct, err = s.dial(s.activeNameNode(), nameNodeStall); err != nil {
			return err
		}
		caller := &yarnpb.ConnectionContext{User: &yarnpb.ConnectionContext_User{Effective: &s.user}, Protocol: new(clientProtocol)}
		if out, err = hrpc.AppendFrame([]byte(greeting), header(contextCallID), caller); err != nil {
			return err
		}
	}
	out, err = hrpc.AppendFrame(out, header(0), &yarnpb.MethodHeader{Method: &method, Protocol: new(clientProtocol), Version: new(uint64(1))}, request)
	if err != nil {
		return err
	}
	if _, err := s.direct.Write(out); err != nil {
		return err
	}
	return readReply(s.direct, response)
}

func readReply(from io.Reader, response proto.Message) error {
	frame, err := readFrame(from)
	if err != nil {
		return err
	}
	reply := &yarnpb.ReplyHeader{}
	if err := frame.Next(reply); err != nil {
		return err
	} else if reply.GetStatus() != yarnpb.ReplyStatus_REPLY_STATUS_SUCCESS {
		return exception{reply}
	}
	return frame.Next(response)
}

type exception struct{ reply *yarnpb.ReplyHeader }

func (e exception) Exception() string { return e.reply.GetException() }
func (e exception) Message() string   { return e.reply.GetMessage() }
func (e exception) Error() string     { return e.Exception() + ": " + e.Message() }
