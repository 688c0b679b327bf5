package telemetry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
)

// signal is a kind of telemetry, as OTLP's paths and variables name it.
type signal string

const (
	signalTraces  signal = "traces"
	signalMetrics signal = "metrics"
)

// destination is where a signal goes. The OTLP clients read headers, timeouts, compression and
// certificates from the environment themselves.
type destination struct {
	url  string
	grpc bool
}

const otlpPrefix = "OTEL_EXPORTER_OTLP_"

// otlpSetting returns the signal's own form of a variable or, if that is not set, the common one.
func otlpSetting(s signal, name string) (variable, value string) {
	variable = otlpPrefix + strings.ToUpper(string(s)) + "_" + name
	if setting(variable) == "" {
		variable = otlpPrefix + name
	}
	return variable, setting(variable)
}

func setting(variable string) string { return strings.TrimSpace(os.Getenv(variable)) }

// destinations returns where each signal goes. A signal that goes nowhere is absent: the clients
// would fall back to localhost, so none is made without an endpoint.
func destinations(flag string, logger *slog.Logger) (map[signal]destination, error) {
	if flag != "" {
		if _, err := parseEndpoint(flag); err != nil {
			return nil, fmt.Errorf("--otlp %w", err)
		}
	}
	if strings.EqualFold(setting("OTEL_SDK_DISABLED"), "true") {
		if flag != "" {
			logger.Warn("--otlp is ignored, because OTEL_SDK_DISABLED is true")
		}
		return nil, nil
	}
	found := map[signal]destination{}
	warnings := unsupportedSettings()
	for _, s := range []signal{signalTraces, signalMetrics} {
		to, ok := destinationOf(s, flag, func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) })
		if ok {
			found[s] = to
		}
	}
	slices.Sort(warnings)
	for _, warning := range slices.Compact(warnings) {
		logger.Warn(warning)
	}
	return found, nil
}

func destinationOf(s signal, flag string, warn func(string, ...any)) (to destination, ok bool) {
	chooser := "OTEL_" + strings.ToUpper(string(s)) + "_EXPORTER"
	chosen := false
	for name := range strings.SplitSeq(strings.ToLower(setting(chooser)), ",") {
		switch name = strings.TrimSpace(name); {
		case name == "otlp":
			chosen = true
		case name == "", name == "none", name == "prometheus" && s == signalMetrics:
		default:
			warn("%s names %.40q, which clew does not have; use otlp or none", chooser, name)
		}
	}
	if !chosen && setting(chooser) != "" {
		return to, false
	}

	variable, raw := otlpSetting(s, "ENDPOINT")
	isBase := variable == otlpPrefix+"ENDPOINT"
	if flag != "" {
		// People paste the traces URL as often as the collector's.
		raw, isBase = strings.TrimSuffix(strings.TrimRight(flag, "/"), "/v1/traces"), true
	}
	if raw == "" {
		if chosen {
			warn("%s is otlp, but nothing is sent without --otlp or %s", chooser, variable)
		}
		return to, false
	}

	switch variable, protocol := otlpSetting(s, "PROTOCOL"); protocol {
	case "grpc":
		to.grpc = true
	case "", "http/protobuf":
	default:
		warn("%s is %.40q, which clew does not speak; it uses http/protobuf, and also has grpc", variable, protocol)
	}
	if to.grpc && !strings.Contains(raw, "://") {
		raw = bareScheme(s) + raw
	}
	endpoint, err := parseEndpoint(raw)
	if err != nil {
		warn("%s is ignored: it %v", variable, err)
		return destination{}, false
	}
	if variable, compression := otlpSetting(s, "COMPRESSION"); !slices.Contains([]string{"", "gzip", "none"}, strings.ToLower(compression)) {
		warn("%s is %.40q, which is ignored; use gzip or none", variable, compression)
	}
	if isBase && !to.grpc {
		endpoint = endpoint.JoinPath("v1", string(s))
	}
	to.url = endpoint.String()
	return to, true
}

// bareScheme says how to reach a gRPC endpoint that is only a host and a port.
func bareScheme(s signal) string {
	if _, insecure := otlpSetting(s, "INSECURE"); strings.EqualFold(insecure, "true") {
		return "http://"
	}
	return "https://"
}

// parseEndpoint does not quote a URL that it refuses, which may hold a password.
func parseEndpoint(raw string) (*url.URL, error) {
	endpoint, err := url.Parse(raw)
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.Hostname() == "" {
		return nil, errors.New("must be an http or https URL, such as http://collector:4318")
	}
	if endpoint.User != nil || endpoint.RawQuery != "" {
		return nil, errors.New("must have no password and no query; put credentials in " + otlpPrefix + "HEADERS")
	}
	return endpoint, nil
}

var (
	generalSettings = []string{
		"OTEL_SDK_DISABLED", "OTEL_SERVICE_NAME", "OTEL_RESOURCE_ATTRIBUTES", "OTEL_TRACES_EXPORTER", "OTEL_METRICS_EXPORTER",
		"OTEL_METRIC_EXPORT_INTERVAL", "OTEL_METRIC_EXPORT_TIMEOUT", "OTEL_METRIC_EXPORT_MAX_BATCH_SIZE", "OTEL_METRICS_EXEMPLAR_FILTER",
	}
	otlpSettings = []string{"ENDPOINT", "PROTOCOL", "INSECURE", "HEADERS", "TIMEOUT", "COMPRESSION", "CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"}
)

func unsupportedSettings() (warnings []string) {
	for _, entry := range os.Environ() {
		variable, value, _ := strings.Cut(entry, "=")
		if !strings.HasPrefix(variable, "OTEL_") || value == "" || slices.Contains(generalSettings, variable) {
			continue
		}
		name, isOTLP := strings.CutPrefix(variable, otlpPrefix)
		name = strings.TrimPrefix(strings.TrimPrefix(name, "TRACES_"), "METRICS_")
		if !isOTLP || !slices.Contains(otlpSettings, name) {
			warnings = append(warnings, fmt.Sprintf("%.80q is set, but clew does not use it; docs/traces.md lists the settings that it does", variable))
		}
	}
	return warnings
}

// newResource describes the cluster and not this manager, so that any manager sends the same span.
func newResource(ctx context.Context, logger *slog.Logger) *resource.Resource {
	described, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "clew")), resource.WithFromEnv())
	if err != nil {
		logger.Warn("part of OTEL_RESOURCE_ATTRIBUTES is ignored; write it as key=value,key=value")
	}
	return described
}
