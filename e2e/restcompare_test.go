package e2e

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// restValue is JSON or XML as it was written: members keep their order and may repeat, and a number keeps its spelling.
type restValue struct {
	name, kind, text string
	members          []*restValue
}

func parseRESTJSON(t *testing.T, decoder *json.Decoder, name string) *restValue {
	token, err := decoder.Token()
	require.NoError(t, err)
	value := &restValue{name: name, kind: fmt.Sprintf("%T", token), text: fmt.Sprint(token)}
	if number, ok := token.(json.Number); ok && strings.Contains(string(number), ".") {
		value.kind = "float"
	}
	if bracket, ok := token.(json.Delim); ok {
		for value.kind = bracket.String(); decoder.More(); {
			var key json.Token = ""
			if bracket == '{' {
				key, err = decoder.Token()
				require.NoError(t, err)
			}
			value.members = append(value.members, parseRESTJSON(t, decoder, key.(string)))
		}
		_, err = decoder.Token()
		require.NoError(t, err)
	}
	return value
}

func (v *restValue) UnmarshalXML(decoder *xml.Decoder, start xml.StartElement) error {
	var content struct {
		Text    string       `xml:",chardata"`
		Members []*restValue `xml:",any"`
	}
	err := decoder.DecodeElement(&content, &start)
	*v = restValue{name: start.Name.Local, kind: fmt.Sprint(start.Attr), text: content.Text, members: content.Members}
	return err
}

func (r restRecord) parse(t *testing.T) *restValue {
	switch {
	case strings.HasPrefix(r.body, "{"):
		decoder := json.NewDecoder(strings.NewReader(r.body))
		decoder.UseNumber()
		return parseRESTJSON(t, decoder, "")
	case strings.HasPrefix(r.body, "<?xml"):
		root := &restValue{}
		require.NoError(t, xml.Unmarshal([]byte(r.body), root), r.step)
		return &restValue{members: []*restValue{root}}
	}
	return &restValue{text: r.body}
}

// label names a member within its parent. The items of a list, which come in no set order, go by what they are about.
func (v *restValue) label() string {
	for _, key := range []string{"queuePath", "queueName", "id", "operation", "containerId", "fileName", "accessType", "resourceName", "key", "name", "state"} {
		at := slices.IndexFunc(v.members, func(member *restValue) bool { return member.name == key })
		if at >= 0 && v.name != "clusterInfo" {
			return v.name + "[" + v.members[at].text + "]"
		}
	}
	if len(v.members) == 0 && (v.name == "" || v.name == "containerids" || v.name == "containerLogFiles") && v.kind != "[" {
		return v.name + "[" + v.text + "]"
	}
	return v.name
}

// differ reports each way in which clew's value is not YARN's. A path ends with "?" if only one side has it.
func (v *restValue) differ(clew *restValue, path string, report func(path, how string)) {
	if v.kind != clew.kind {
		report(path+":type", fmt.Sprintf("YARN has a %s, and clew a %s", v.kind, clew.kind))
	} else if !sameRESTText(path, v.text, clew.text) {
		report(path, fmt.Sprintf("YARN has %.300q, and clew %.300q", v.text, clew.text))
	}
	var yarnOrder, clewOrder []string
	left := slices.Clone(clew.members)
	for _, member := range v.members {
		at := slices.IndexFunc(left, func(other *restValue) bool { return other.label() == member.label() })
		if at < 0 {
			report(path+"/"+member.label()+"?", "only YARN has it")
			continue
		}
		member.differ(left[at], path+"/"+member.label(), report)
		yarnOrder, left = append(yarnOrder, member.name), slices.Delete(left, at, at+1)
	}
	for _, member := range clew.members {
		if slices.Contains(left, member) {
			report(path+"/"+member.label()+"?", "only clew has it")
		} else {
			clewOrder = append(clewOrder, member.name)
		}
	}
	if !slices.Equal(yarnOrder, clewOrder) {
		report(path+":order", fmt.Sprint("YARN has ", yarnOrder, ", and clew ", clewOrder))
	}
}

var (
	// restTimes must agree in whether they have come, and restMeasures only in their types.
	restTimes    = regexp.MustCompile(`/(started|start|launch|finished|lastNodeUpdate|nmStartup)Time$|/(startedOn|lastHealthUpdate|lastrun)$`)
	restMeasures = regexp.MustCompile(`/(elapsedTime|(memory|vcore)Seconds|remainingTimeInSeconds|lastModifiedTime|utilized\w+|\w+Utilization)$|` +
		`/resourceUtilization/|/resourceSecondsMap/.*/value$`)
)

func sameRESTText(path, yarn, clew string) bool {
	a, notA := strconv.ParseFloat(yarn, 64)
	b, notB := strconv.ParseFloat(clew, 64)
	switch {
	case restMeasures.MatchString(path):
		return true
	case restTimes.MatchString(path):
		return (yarn == "0") == (clew == "0")
	case notA == nil && notB == nil && strings.Contains(yarn, ".") && strings.Contains(clew, "."):
		return math.Abs(a-b) < 0.01 // YARN computes with 32-bit floats.
	}
	return yarn == clew
}

// requireSameAnswers fails for each difference that restDifferences does not list.
func requireSameAnswers(t *testing.T, policy string, yarn, clew []restRecord) {
	require.NotEmpty(t, yarn)
	require.Len(t, clew, len(yarn))
	for i, want := range yarn {
		require.Equal(t, want.step, clew[i].step)
		report := func(path, how string) {
			where := policy + " " + want.step + " " + path
			if !slices.ContainsFunc(restDifferences, func(d restDifference) bool { return d.where.MatchString(where) }) {
				t.Errorf("%s: %s", where, how)
			}
		}
		if want.head != clew[i].head {
			report(":head", fmt.Sprintf("YARN has %q, and clew %q", want.head, clew[i].head))
		}
		want.parse(t).differ(clew[i].parse(t), "", report)
	}
}
