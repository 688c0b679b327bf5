package pmi

import (
	"bytes"
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// converse plays a program that sends some requests, and returns the answers.
func converse(s *Session, requests string) (string, error) {
	var answers bytes.Buffer
	err := s.Serve(struct {
		io.Reader
		io.Writer
	}{strings.NewReader(requests), &answers})
	return answers.String(), err
}

func TestRanksShareValuesAndAStrangerIsTurnedAway(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address := listener.Addr().String()
	var ranks sync.WaitGroup
	play := func(exchange Exchange, err error, own, other string) {
		if !assert.NoError(t, err) {
			return
		}
		defer exchange.Close()
		answers, err := converse(&Session{RanksOnNodes: []int{1, 1}, Exchange: exchange},
			"cmd=put kvsname=k key="+own+" value=of "+own+"=1\ncmd=get kvsname=k key="+other+"\ncmd=barrier_in\ncmd=get kvsname=k key="+other+"\ncmd=barrier_in\n")
		assert.NoError(t, err)
		assert.Equal(t, "cmd=put_result rc=0 msg=success\ncmd=get_result rc=-1 msg=key_not_found value=unknown\ncmd=barrier_out\n"+
			"cmd=get_result rc=0 msg=success value=of "+other+"=1\ncmd=barrier_out\n", answers)
	}
	ranks.Go(func() {
		exchange, err := Gather(listener, "secret", 2)
		play(exchange, err, "a", "b")
	})
	for secret, rank := range map[string]int{"sekret": 1, "secret": 2} {
		stranger, err := Dial(address, secret, rank)
		require.NoError(t, err)
		_, err = stranger.Barrier(Values{"b": "forged"})
		require.ErrorIs(t, err, ErrPeerGone)
		stranger.Close()
	}
	exchange, err := Dial(address, "secret", 1)
	play(exchange, err, "b", "a")
	ranks.Wait()
	_, err = listener.Accept()
	require.ErrorIs(t, err, net.ErrClosed)
}

func TestProcessMapping(t *testing.T) {
	require.Equal(t, "(vector,(0,2,4),(2,1,3),(3,1,4))", processMapping([]int{4, 4, 3, 4}))
}

func TestRequestsThatEndAProgram(t *testing.T) {
	for says, requests := range map[string]string{
		"aborted with the code 7": "cmd=abort exitcode=7\n",
		"version \"2\" of PMI":    "cmd=init pmi_version=2 pmi_subversion=0\n",
		"a gang cannot grow":      "mcmd=spawn\nnprocs=1\n",
		"clew does not know":      "cmd=dance\n",
		"more than 4096 bytes":    strings.Repeat("x", 5000),
		"which is the limit":      strings.Repeat("cmd=put key=a value="+strings.Repeat("x", 1000)+"\n", 300),
	} {
		_, err := converse(&Session{}, requests)
		require.ErrorContains(t, err, says)
	}
}

// FuzzSession requires one line in answer to each request, up to the first error.
func FuzzSession(f *testing.F) {
	f.Add("cmd=init pmi_version=1\ncmd=put key=a value=b c\ncmd=barrier_in\ncmd=get key=a\ncmd=lookup_name service=s\ncmd=finalize")
	f.Fuzz(func(t *testing.T, requests string) {
		answers, err := converse(&Session{RanksOnNodes: []int{1}, Exchange: hub{}}, requests+"\n")
		if err == nil {
			require.Equal(t, strings.Count(requests, "\n")+1, strings.Count(answers, "\n"))
		}
	})
}
