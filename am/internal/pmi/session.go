// Package pmi serves version 1 of the Process Management Interface, through which the ranks of an MPICH program find
// each other. Each rank has a Session of its own, on a descriptor that nobody else can reach. The values that
// ranks put are passed among the sessions at each barrier, through an Exchange.
package pmi

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"strconv"
	"strings"
	"sync/atomic"
)

// The first three are what a program is told. A rank puts some hundreds of bytes, or a few KiB with many network devices.
const (
	maxNameBytes  = 256
	maxKeyBytes   = 64
	maxValueBytes = 1024
	maxLineBytes  = 4096
	maxPutBytes   = 256 << 10
)

// Phase is how far a program has come.
type Phase int32

// A program is Initialized from MPI_Init until MPI_Finalize.
const (
	Silent Phase = iota
	Initialized
	Finalized
)

// Abort is a program's demand to end the whole job.
type Abort struct{ Code int }

func (a Abort) Error() string { return fmt.Sprint("aborted with the code ", a.Code) }

// Session answers one rank.
type Session struct {
	Name         string // Of the job's key-value space.
	RanksOnNodes []int
	Exchange     Exchange

	phase    atomic.Int32
	known    Values
	unshared Values
	putBytes int
}

// Phase may be called while Serve runs.
func (s *Session) Phase() Phase { return Phase(s.phase.Load()) }

// Serve answers requests until the program closes its end. After an error, which may be an Abort, the program must be ended.
func (s *Session) Serve(program io.ReadWriter) error {
	s.known, s.unshared = Values{}, Values{}
	if mapping := processMapping(s.RanksOnNodes); len(mapping) < maxValueBytes { // Without it, ranks compare their hosts' names.
		s.known["PMI_process_mapping"] = mapping
	}
	lines := bufio.NewScanner(program)
	lines.Buffer(nil, maxLineBytes)
	for lines.Scan() {
		answer, err := s.answer(parse(lines.Text()))
		if err != nil {
			return err
		}
		_, _ = io.WriteString(program, "cmd="+answer+"\n") // If it has gone, its exit status says why.
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("the program sent a PMI request of more than %d bytes", maxLineBytes)
	}
	return nil
}

// parse splits a request into its fields. A value comes last, and may hold blanks.
func parse(line string) map[string]string {
	line, value, _ := strings.Cut(line, " value=")
	fields := map[string]string{"value": value}
	for field := range strings.FieldsSeq(line) {
		name, content, _ := strings.Cut(field, "=")
		fields[name] = content
	}
	return fields
}

func (s *Session) answer(request map[string]string) (string, error) {
	switch command := request["cmd"]; command {
	case "init":
		if version := request["pmi_version"]; version != "1" {
			return "", fmt.Errorf("the program speaks version %.10q of PMI, and clew serves version 1; build it with an MPICH that uses PMI-1", version)
		}
		s.phase.Store(int32(Initialized))
		return "response_to_init pmi_version=1 pmi_subversion=1 rc=0", nil
	case "get_maxes":
		return fmt.Sprintf("maxes kvsname_max=%d keylen_max=%d vallen_max=%d", maxNameBytes, maxKeyBytes, maxValueBytes), nil
	case "get_appnum":
		return "appnum appnum=0", nil
	case "get_my_kvsname":
		return "my_kvsname kvsname=" + s.Name, nil
	case "get_universe_size":
		size := 0
		for _, ranks := range s.RanksOnNodes {
			size += ranks
		}
		return fmt.Sprint("universe_size size=", size), nil
	case "put":
		return "put_result rc=0 msg=success", s.put(request["key"], request["value"])
	case "get":
		if value, found := s.known[request["key"]]; found {
			return "get_result rc=0 msg=success value=" + value, nil
		}
		return "get_result rc=-1 msg=key_not_found value=unknown", nil
	case "barrier_in":
		all, err := s.Exchange.Barrier(s.unshared)
		maps.Copy(s.known, all)
		s.unshared = Values{}
		return "barrier_out", err
	case "finalize":
		s.phase.Store(int32(Finalized))
		return "finalize_ack", nil
	case "abort":
		code, _ := strconv.Atoi(request["exitcode"])
		return "", Abort{Code: code}
	case "publish_name", "unpublish_name", "lookup_name":
		return strings.TrimSuffix(command, "_name") + "_result info=unsupported rc=1 msg=clew_has_no_name_service", nil
	}
	if request["mcmd"] == "spawn" {
		return "", errors.New("the program called MPI_Comm_spawn, and a gang cannot grow; start all its ranks with -n")
	}
	return "", fmt.Errorf("the program sent the PMI request %.40q, which clew does not know", request["cmd"])
}

func (s *Session) put(key, value string) error {
	if s.putBytes += 1 + len(key) + len(value); s.putBytes > maxPutBytes {
		return fmt.Errorf("the program has put more than %d bytes through PMI, which is the limit", maxPutBytes)
	}
	s.known[key], s.unshared[key] = value, value
	return nil
}

// processMapping says which ranks share a node, as blocks of (first node, nodes, ranks on each).
func processMapping(ranksOnNodes []int) string {
	mapping := "(vector"
	for first := 0; first < len(ranksOnNodes); {
		nodes := 1
		for first+nodes < len(ranksOnNodes) && ranksOnNodes[first+nodes] == ranksOnNodes[first] {
			nodes++
		}
		mapping += fmt.Sprintf(",(%d,%d,%d)", first, nodes, ranksOnNodes[first])
		first += nodes
	}
	return mapping + ")"
}
