package telemetry

import (
	"fmt"
	"strconv"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/text"
)

const (
	keyApplication         = "clew.application.id"
	keyApplicationName     = "clew.application.name"
	keyApplicationType     = "clew.application.type"
	keyTags                = "clew.application.tags"
	keyAttempt             = "clew.attempt.id"
	keyContainer           = "clew.container.id"
	keyUser                = "clew.user"
	keyQueue               = "clew.queue"
	keyNode                = "clew.node"
	keyTask                = "clew.task"
	keyState               = "clew.state"
	keyOutcome             = "clew.outcome"
	keyExitReason          = "clew.exit.reason"
	keyExitStatus          = "clew.exit.status"
	keyPreemptedFor        = "clew.preempted_for"
	keyMemory              = "clew.memory_mb"
	keyVcores              = "clew.vcores"
	keyNamedResource       = "clew.resource." // The resource's name follows.
	keyMbSeconds           = "clew.mb_seconds"
	keyVcoreSeconds        = "clew.vcore_seconds"
	keyPeakMemory          = "clew.peak_memory_mb"
	keyCPUSeconds          = "clew.cpu_seconds"
	keyContainers          = "clew.containers.granted"
	keyContainersFailed    = "clew.containers.failed"
	keyContainersPreempted = "clew.containers.preempted"
	keyContainersOmitted   = "clew.containers.omitted"
	keyWaitReason          = "clew.wait.reason"
	keyWaitQueue           = "clew.wait.queue"
	keyWaitSetting         = "clew.wait.setting"
	keyWaitExplanation     = "clew.wait.explanation"
	keySlice               = "clew.slice"
)

// A drawn span's attributes are all text. These are exported as numbers, so that a store can compare them.
var (
	wholeKeys = map[string]bool{
		keyExitStatus: true, keyMemory: true, keyVcores: true, keyPeakMemory: true, keySlice: true,
		keyContainers: true, keyContainersFailed: true, keyContainersPreempted: true, keyContainersOmitted: true,
	}
	decimalKeys = map[string]bool{keyMbSeconds: true, keyVcoreSeconds: true, keyCPUSeconds: true}
)

type attributes map[string]string

func (a attributes) text(key, value string) {
	if value != "" {
		a[key] = text.Cut(value, maxTextBytes)
	}
}

func (a attributes) number(key string, value int64) { a[key] = strconv.FormatInt(value, 10) }

func (a attributes) thousandths(key string, value int64) {
	a[key] = fmt.Sprintf("%d.%03d", value/1000, value%1000)
}

func (a attributes) usage(usage *api.Usage) {
	a.thousandths(keyMbSeconds, usage.GetMbMs())
	a.thousandths(keyVcoreSeconds, usage.GetVcoreMs())
}

func (a attributes) size(size *api.Resource) {
	a.number(keyMemory, size.GetMemoryMb())
	a.number(keyVcores, size.GetVcores())
	for name, amount := range size.GetNamed() {
		a.number(keyNamedResource+name, amount)
	}
}
