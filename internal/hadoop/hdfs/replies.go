package hdfs

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/ipc/hrpc"
	"github.com/clew/clew/internal/hadoop/yarnpb"
	"github.com/clew/clew/internal/rpc"
)

const (
	// maxReplyBytes has room for the blocks of a file of several terabytes.
	maxReplyBytes = 64 << 20
	errLongReply  = refusal("the reply is longer than the limit of 64 MiB; check that the port is the name node's for RPC, and not that of its pages")
	// reportPatience is how long data nodes get to tell the name node of a block that they have taken.
	reportPatience = time.Minute
)

var errNotYet = api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE, "the data nodes have not reported a block yet")

func readFrame(from io.Reader) (hrpc.Frame, error) {
	var length uint32
	if err := binary.Read(from, binary.BigEndian, &length); err != nil {
		return nil, err
	} else if length > maxReplyBytes {
		return nil, errLongReply
	}
	frame := make(hrpc.Frame, length)
	_, err := io.ReadFull(from, frame)
	return frame, err
}

// nameNodeConn stands between the library and a name node. It bounds a reply, since a URL may name any server.
// And as Java does, it repeats a call to add a block or to complete a file that came before the data nodes'
// report. The library forgets the last block once it has asked, so a repeat of its own would lose the file.
type nameNodeConn struct {
	net.Conn
	ctx     context.Context
	request []byte // The library writes each in one piece, and then waits for its reply.
	reply   bytes.Reader
}

func (c *nameNodeConn) Write(p []byte) (int, error) {
	c.request = append(c.request[:0], p...)
	return c.Conn.Write(p)
}

func (c *nameNodeConn) Read(p []byte) (int, error) {
	if c.reply.Len() == 0 {
		frame, err := c.nextReply()
		if err != nil {
			return 0, err
		}
		c.reply.Reset(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
	}
	return c.reply.Read(p)
}

func (c *nameNodeConn) nextReply() (frame hrpc.Frame, err error) {
	_ = rpc.Retry(c.ctx, reportPatience, func() error {
		if frame != nil {
			if _, err = c.Conn.Write(c.request); err != nil {
				return err
			}
		}
		if frame, err = readFrame(c.Conn); err == nil && c.cameTooSoon(frame) {
			return errNotYet
		}
		return err
	})
	return frame, err
}

func (c *nameNodeConn) cameTooSoon(reply hrpc.Frame) bool {
	request, called, header, result := hrpc.Frame(c.request[4:]), &yarnpb.MethodHeader{}, &yarnpb.ReplyHeader{}, &yarnpb.CompleteResponse{}
	if request.Next(&yarnpb.CallHeader{}) != nil || request.Next(called) != nil || reply.Next(header) != nil {
		return false
	}
	return strings.HasSuffix(header.GetException(), ".NotReplicatedYetException") ||
		called.GetMethod() == "complete" && reply.Next(result) == nil && !result.GetDone()
}

// guarded turns the library's panic over a malformed answer into an error, so that a node outlives it.
func guarded(work func() error) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("the answer is malformed: %v", fault)
		}
	}()
	return work()
}
