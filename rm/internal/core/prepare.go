package core

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/cluster"
)

// A submission is one event, so it must fit one commit. The rest is in every listing, and so smaller.
const (
	maxLaunchBytes     = 512 << 10
	maxSubmissionBytes = 32 << 10
	maxNameBytes       = 1024
	maxWordBytes       = 256
	maxTags            = 32
	maxDurationMs      = 100 * 365 * 24 * 60 * 60 * 1000
)

// Prepared is a submission that is well formed, with its secrets sealed.
type Prepared struct {
	ID         cluster.AppID
	submission *api.Submission
	launch     *api.SealedLaunch
}

// Prepare does the part of a submission that needs no state, so any goroutine may call it.
func Prepare(key auth.Key, request *api.SubmitApplicationRequest) (*Prepared, error) {
	if size := proto.Size(request.GetMasterLaunch()); size > maxLaunchBytes {
		return nil, invalid("the master's command, environment and file list take %d bytes, and the limit is %d (512 KiB); put large data in a file", size, maxLaunchBytes)
	}
	submission, err := known(request.GetSubmission())
	if err != nil {
		return nil, err
	}
	id, err := cluster.ParseAppID(submission.GetApplicationId())
	if err != nil {
		return nil, err
	}
	if err := checkSubmission(submission); err != nil {
		return nil, err
	}
	submission.ApplicationId = id.String()
	submission.Name, submission.Type = cmp.Or(submission.GetName(), "N/A"), cmp.Or(submission.GetType(), "YARN")
	submission.Tags = slices.Compact(slices.Sorted(slices.Values(submission.GetTags())))
	prepared := &Prepared{ID: id, submission: submission}
	if submission.GetUnmanaged() {
		if request.GetMasterLaunch() != nil {
			return nil, invalid("an unmanaged master is not launched by the cluster; leave out its launch spec")
		}
		return prepared, nil
	}
	launch, err := known(request.GetMasterLaunch())
	if err != nil {
		return nil, err
	}
	if (len(launch.GetArguments()) == 0) == (len(launch.GetShell()) == 0) {
		return nil, invalid("the master's launch spec needs either arguments or shell fragments")
	}
	prepared.launch, err = key.Seal(launch, id.String())
	if size := proto.Size(prepared.launch); size > chunkBytes-2*maxSubmissionBytes {
		return nil, invalid("the master's environment has too many names: sealed, its spec takes %d bytes; put large data in a file", size)
	}
	return prepared, err
}

func checkSubmission(submission *api.Submission) error {
	if len(submission.GetTags()) > maxTags {
		return invalid("the application has %d tags, and the limit is %d", len(submission.GetTags()), maxTags)
	}
	fields := []field{
		{"the name", submission.GetName(), maxNameBytes}, {"the queue", submission.GetQueue(), maxNameBytes},
		{"the type", submission.GetType(), maxWordBytes}, {"the label", submission.GetLabel(), maxWordBytes},
		{"the master's label", submission.GetMasterLabel(), maxWordBytes},
	}
	for _, tag := range submission.GetTags() {
		if tag == "" {
			return invalid("a tag is empty; leave it out")
		}
		fields = append(fields, field{"a tag", tag, maxWordBytes})
	}
	if err := checkLengths(fields...); err != nil {
		return err
	}
	if size := proto.Size(submission); size > maxSubmissionBytes {
		return invalid("the submission, without its launch spec, takes %d bytes, and the limit is %d", size, maxSubmissionBytes)
	}
	if submission.GetMaxAttempts() < 0 {
		return invalid("the number of attempts is %d; give 1 or more, or 0 for the default", submission.GetMaxAttempts())
	}
	return cmp.Or(checkDuration("the lifetime", submission.GetLifetimeMs()), checkDuration("the failure window", submission.GetFailureWindowMs()))
}

// field is a caller's text that is refused, not cut, when it is too long.
type field struct {
	what, value string
	maxBytes    int
}

func checkLengths(fields ...field) error {
	for _, f := range fields {
		if len(f.value) > f.maxBytes {
			return invalid("%s is %d bytes long, and the limit is %d", f.what, len(f.value), f.maxBytes)
		}
	}
	return nil
}

func checkDuration(what string, ms int64) error {
	if ms < 0 || ms > maxDurationMs {
		return invalid("%s is %d ms; give 0 to 100 years", what, ms)
	}
	return nil
}
