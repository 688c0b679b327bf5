package config

import (
	"math"
	"time"
)

// Files holds the settings of localized files and kept logs. A zero field means that the files do not say.
type Files struct {
	// CacheBytes is the size of a node's cache.
	CacheBytes int64 `json:"cacheBytes,omitempty"`
	// LogsStayLocal keeps a node from sending logs to the store.
	LogsStayLocal bool `json:"logsStayLocal,omitempty"`
	// KeptLogDir is where logs are kept instead of in the store: a URL, or a path in fs.defaultFS.
	KeptLogDir string `json:"keptLogDir,omitempty"`
	// KeptLogRetention is how long the store keeps logs. Negative is for ever.
	KeptLogRetention time.Duration `json:"keptLogRetentionNs,omitempty"`
}

func (r *reader) readFiles() (f Files) {
	if size := r.get(nm + "localizer.cache.target-size-mb"); size.found {
		f.CacheBytes = max(1, size.integer(0, 0, math.MaxInt64>>20)<<20) // 0 would mean "not said".
	}
	f.LogsStayLocal = !r.get("yarn.log-aggregation-enable").boolean(true)
	if !f.LogsStayLocal {
		f.KeptLogDir = r.get(nm + "remote-app-log-dir").trimmed("")
	}
	if retention := r.get("yarn.log-aggregation.retain-seconds"); retention.found {
		seconds := retention.integer(-1, -maxMillis/1000, maxMillis/1000)
		if f.KeptLogRetention = time.Duration(seconds) * time.Second; seconds == 0 {
			retention.refuse("would remove logs as they come; write more seconds, or -1 for ever")
		}
	}
	return f
}
