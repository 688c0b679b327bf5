package job

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/clew/clew/am/mapreduce/internal/storage"
	"github.com/clew/clew/api"
)

// The words after `clew` that start a master and a task.
const (
	MasterCommand = "mapreduce-master"
	TaskCommand   = "mapreduce-task"
)

// The master passes each variable with Prefix on to its tasks, which keep them from their programs.
// The log holds the values sealed, and a node blanks them in what it quotes of a container's output.
const (
	Prefix             = "CLEW_MAPREDUCE_"
	SpecVariable       = Prefix + "SPEC"
	ShuffleKeyVariable = Prefix + "SHUFFLE_KEY"
	AssignmentVariable = Prefix + "ASSIGNMENT"
	// StoragePrefix comes before the variables that reach S3 or HDFS, and ProgramPrefix before those of -cmdenv.
	StoragePrefix = Prefix + "STORAGE_"
	ProgramPrefix = Prefix + "PROGRAM_"
)

// SplitsFile is in the master's folder, and lists the splits as JSON.
const SplitsFile = ".clew-splits.json"

// Decode reads a variable that holds JSON.
func Decode[T Spec | Assignment](variable string) (*T, error) {
	value := new(T)
	if err := json.Unmarshal([]byte(os.Getenv(variable)), value); err != nil {
		return nil, fmt.Errorf("%s cannot be read (%w); only `clew mapreduce` starts this command, on a node at least as new as itself", variable, err)
	}
	return value, nil
}

// Systems returns the file systems as a master or a task reaches them.
func Systems() *storage.Systems {
	return &storage.Systems{Variable: func(name string) string {
		if value, given := os.LookupEnv(StoragePrefix + name); given {
			return value
		}
		return os.Getenv(name)
	}}
}

// Kind is that of a task.
type Kind string

// Their names are those in events and in Hadoop's settings.
const (
	Map    Kind = "map"
	Reduce Kind = "reduce"
)

// TaskID is the same for each try of a task.
type TaskID struct {
	Kind  Kind
	Index int
}

func (id TaskID) String() string { return fmt.Sprint(id.Kind, " ", id.Index) }

// ParseTaskID is the inverse of String.
func ParseTaskID(name string) (TaskID, bool) {
	kind, number, _ := strings.Cut(name, " ")
	index, err := strconv.Atoi(number)
	return TaskID{Kind(kind), index}, err == nil && index >= 0 && (Kind(kind) == Map || Kind(kind) == Reduce)
}

// Assignment is what one container is to do.
type Assignment struct {
	Task TaskID
	// Try counts from 0, and from 1,000 under the second master, as in Hadoop.
	Try     int
	NodeURL string
	Split   storage.Split
}

// Receipt says that a try has done all its work. A task stores it beside the output, where the next
// master finds it, and then sends it in its last report, under ReceiptKey.
type Receipt struct {
	Task               TaskID
	Container, NodeURL string
	// Took leaves out a reducer's wait for the maps.
	Took     time.Duration
	Counters []*api.Counter
}

// ReceiptKey is among a report's values.
const ReceiptKey = "receipt"

// CopiedShare is a reducer's progress once it has all map output.
const CopiedShare float32 = 1.0 / 3

// MaxCounters bounds the counters of a task, and of a job.
const MaxCounters = 500

// Reducers post an OutputsRequest to OutputsPath, and a Loss to LossPath.
const (
	OutputsPath = "/api/outputs"
	LossPath    = "/api/loss"
)

// MapOutput says where a finished map's output is. A map that has run again is listed again.
type MapOutput struct {
	Map                int
	Container, NodeURL string
}

// OutputsRequest asks for the list from a place on. A place in another master's list counts as its start.
type OutputsRequest struct {
	Master string
	From   int
}

// OutputsResponse comes as soon as there is an output to tell of, or after some seconds.
type OutputsResponse struct {
	Outputs []MapOutput
	Next    OutputsRequest
}

// Loss says that a reducer cannot get an output.
type Loss struct {
	Output MapOutput
	// WholeNode is set if the node does not answer.
	WholeNode bool
	Why       string
}
