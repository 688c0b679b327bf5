package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
)

// restRecord is one answer, with what is particular to its cluster replaced by STAMP, MANAGER and NODE.
type restRecord struct {
	step string
	// head is the status, the media type and any Location.
	head, body string
}

// restScript takes a twin through requests, and keeps the answers.
type restScript struct {
	*twin
	records []restRecord
}

const (
	asXML = "application/xml"
	// These are the scene's launched application, its attempt and its master.
	firstApp       = "/apps/application_STAMP_0001"
	firstAttempt   = firstApp + "/appattempts/appattempt_STAMP_0001_000001"
	firstContainer = "/containers/container_STAMP_0001_01_000001"
)

var (
	// ownNames are those of whoever built Hadoop, and of the machine.
	ownNames  = regexp.MustCompile(` by \S+( source checksum)|("host":")[^"/]{2,}/`)
	logLayout = regexp.MustCompile(`(?m)^(LogLastModifiedTime:)\w{3} \w{3} \d\d \d\d:\d\d:\d\d [+-]\d{4} \d{4}$|^(=)=+$`)
)

func (s *restScript) step(user, request, body string, headers ...string) restAnswer {
	answer := s.ask(user, request, body, headers...)
	port := s.url[strings.LastIndexByte(s.url, ':'):]
	general := strings.NewReplacer(s.stamp, "STAMP", s.url, "MANAGER", "http://localhost"+port, "MANAGER", s.nodeID, "NODE", s.nodeWeb, "NODE",
		`HostName":"localhost`, `HostName":"127.0.0.1`, "HostName>localhost", "HostName>127.0.0.1")
	kind, _, _ := strings.Cut(answer.header.Get("Content-Type"), ";")
	record := restRecord{
		step: strings.Join(strings.Fields(fmt.Sprintln(request, "as", user, strings.Join(headers, " "), body)), " "),
		head: strings.TrimSpace(fmt.Sprintln(answer.status, kind, general.Replace(answer.header.Get("Location")))),
		body: logLayout.ReplaceAllString(ownNames.ReplaceAllString(general.Replace(answer.body), "$1$2"), "$1$2"),
	}
	// STAMP has taken the place of a number.
	record.body = regexp.MustCompile(`(":)STAMP([,}])`).ReplaceAllString(record.body, "${1}1$2")
	if kind == "text/html" {
		record.body = ""
	}
	s.records = append(s.records, record)
	return answer
}

func (s *restScript) read(paths ...string) {
	for _, path := range paths {
		s.step("yarn", "GET "+path, "")
	}
}

func (s *restScript) readBoth(paths ...string) {
	for _, path := range paths {
		s.read(path)
		s.step("yarn", "GET "+path, "", "Accept", asXML)
	}
}

// filter keeps only which applications a query finds.
func (s *restScript) filter(name, query string) {
	var found []string
	for sequence, ids := 1, s.ask("yarn", "GET /apps?"+query, "").ids(); sequence <= sceneRunning; sequence++ {
		if strings.Contains(strings.Join(ids, " "), s.app(sequence)) {
			found = append(found, fmt.Sprint(sequence))
		}
	}
	s.records = append(s.records, restRecord{step: "the applications of " + name, head: "200", body: strings.Join(found, " ")})
}

func (s *restScript) whileEmpty() {
	s.readBoth("/apps", "/nodes?states=LOST")
	s.read("/appstatistics?states=running", nodeAPI+"/apps", nodeAPI+"/containers", "/metrics")
}

// reads changes nothing. Only Capacity gets those whose answers do not depend on the policy.
func (s *restScript) reads(withMasters bool) {
	s.readBoth("/scheduler")
	s.read("/metrics", "/apps", "/nodes")
	if s.policy != "capacity" {
		return
	}
	s.readBoth("/info", firstApp, "/appstatistics", "/nodes/NODE", firstApp+"/state", firstApp+"/queue", firstApp+"/priority", firstApp+"/timeouts",
		firstApp+"/timeouts/LIFETIME", "/apps/application_STAMP_0002/appattempts", firstAttempt, firstAttempt+"/containers", firstAttempt+firstContainer)
	s.read("", "/apps/application_STAMP_0004/appattempts", "/apps/application_STAMP_0004/appattempts/appattempt_STAMP_0004_000001/",
		"/apps/application_STAMP_0003/appattempts/appattempt_STAMP_0003_000001/containers", "/appstatistics?states=running,accepted&applicationTypes=SHELL",
		"/apps/application_STAMP_0004?deSelects=resourceRequests,timeouts,appNodeLabelExpression,amNodeLabelExpression,resourceInfo")
	s.step("yarn", "GET /metrics", "", "Accept", "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8")
	s.step("adhoc", "GET "+firstApp, "")
	s.step("adhoc", "GET "+firstAttempt+"/containers", "")
	s.step("", "GET "+firstApp+"/state", "")
	if withMasters {
		const running = "/apps/application_STAMP_0006/appattempts/appattempt_STAMP_0006_000001"
		s.read(running, running+"/containers", "/proxy/application_STAMP_0005/")
	}
	s.filters()
	s.readBoth(nodeAPI+"/info", nodeAPI+"/apps", nodeAPI+firstContainer, nodeAPI+firstContainer+"/logs")
	s.read(nodeAPI, nodeAPI+firstApp, nodeAPI+"/containers", nodeAPI+"/apps?user=adhoc&state=RUNNING", nodeAPI+firstContainer+"/logs/stdout",
		nodeAPI+firstContainer+"/logs/stdout?size=-3", nodeAPI+"/containerlogs/container_STAMP_0001_01_000001/stdout?size=3")
	s.read("/proxy/application_STAMP_0002/", "/proxy/application_STAMP_0004/")
	s.badReads()
}

func (s *restScript) filters() {
	for _, query := range []string{"states=accepted,RUNNING", "state=KILLED", "states=NEW", "states=FAILED&states=KILLED", "finalStatus=FAILED", "finalStatus=UNDEFINED",
		"user=adhoc", "user=nobody", "queue=etl", "queue=root.prod", "queue=root.default", "applicationTypes=report", "applicationTags=team-a",
		"applicationTags=Team-A,other", "name=report", "name=repor", "user=etl&states=ACCEPTED&limit=5"} {
		s.filter(query, query)
	}
	failed := s.ask("yarn", "GET /apps/application_STAMP_0002", "")
	for _, bound := range []string{"startedTimeBegin", "startedTimeEnd", "finishedTimeBegin", "finishedTimeEnd"} {
		field := strings.TrimSuffix(strings.TrimSuffix(bound, "Begin"), "End")
		s.filter(bound+" at the second's own", bound+"="+failed.field("app", field))
	}
}

func (s *restScript) badReads() {
	s.read("/apps/application_STAMP_9999", "/apps/bogus", "/apps/application_1_x", "/apps?states=BOGUS", "/apps?finalStatus=BOGUS", "/apps?limit=0",
		"/apps?limit=x", "/apps?queue=nosuch", "/apps?startedTimeBegin=5&startedTimeEnd=1", "/apps?finishedTimeBegin=5&finishedTimeEnd=1",
		"/apps?startedTimeBegin=-1", "/apps?finishedTimeEnd=x", "/apps?deSelects=bogus", "/appstatistics?applicationTypes=a,b", "/appstatistics?states=x",
		firstApp+"/appattempts/appattempt_STAMP_0001_000009", firstApp+"/appattempts/bogus", firstAttempt+"/containers/bogus",
		firstAttempt+"/containers/container_STAMP_0001_01_000009", firstApp+"/timeouts/bogus", "/nodes/localhost:1", "/nodes/bogus", "/nodes?states=BOGUS",
		nodeAPI+"/apps/application_STAMP_9999", nodeAPI+"/apps/bogus", nodeAPI+"/apps?state=BOGUS", nodeAPI+"/apps?user=",
		nodeAPI+"/containers/container_STAMP_9999_01_000001", nodeAPI+"/containers/bogus", nodeAPI+firstContainer+"/logs/nosuch")
	s.step("yarn", "GET /apps/bogus", "", "Accept", asXML)
}

// writes leaves the scene as it was, but for applications that have finished.
func (s *restScript) writes() {
	const broken = "/apps/application_STAMP_0002"
	submit := func(user string, more ...string) (path string) {
		id := strings.Replace(s.step(user, "POST /apps/new-application", "").field("application-id"), s.stamp, "STAMP", 1)
		s.step(user, "POST /apps", restSubmission(id, "sleep 600", more...))
		return "/apps/" + id
	}
	app := submit("etl", `"queue": "default", "priority": 2`)
	s.step("etl", "POST /apps", restSubmission(strings.TrimPrefix(app, "/apps/"), "true"))
	s.reaches(app+"/state", "ACCEPTED")
	s.step("etl", "PUT "+app+"/timeout", `{"timeout": {"type": "LIFETIME", "expiryTime": "2099-01-01T00:00:00.000+0000"}}`)
	s.step("etl", "PUT "+app+"/timeout", `{"timeout": {"type": "OTHER"}}`)
	s.step("etl", "PUT "+app+"/priority", `{"priority": 8}`)
	if s.policy == "capacity" {
		s.step("etl", "PUT "+app+"/priority", `<applicationpriority><priority>99</priority></applicationpriority>`, "Content-Type", asXML, "Accept", asXML)
		s.step("adhoc", "PUT "+app+"/priority", `{"priority": 1}`)
		s.step("adhoc", "PUT "+broken+"/priority", `{"priority": 3}`)
		s.step("adhoc", "PUT "+app+"/queue", `{"queue": "etl"}`)
		s.step("etl", "PUT "+app+"/queue", `{"queue": "etl"}`)
		s.step("adhoc", "PUT "+broken+"/queue", `{"queue": "default"}`)

		rejected := submit("etl", `"queue": "nosuch"`)
		s.reaches(rejected+"/state", "FAILED")
		s.read(rejected, rejected+"/appattempts")
		submit("adhoc", `"queue": "etl"`)
		submit("etl", `"resource": {"memory": 99999, "vCores": 1}`)
		s.step("etl", "POST /apps", restSubmission("bogus", "true"))
		s.step("etl", "POST /apps", `{}`)
		s.step("etl", "POST /apps", `{"a":`)
		s.step("etl", "POST /apps/new-application", "", "Accept", asXML)
		s.step("etl", "POST "+firstContainer+"/signal/x", "")
	}
	const killed = `{"state": "KILLED"}`
	if s.policy != "fifo" { // YARN's FIFO makes everybody an administrator of its queue.
		s.step("adhoc", "PUT "+app+"/state", killed)
		s.step("", "PUT "+app+"/state", killed)
	}
	s.step("etl", "PUT "+app+"/state", `{"state": "RUNNING"}`)
	s.step("etl", "PUT "+app+"/state", `{"state": "KILLED", "diagnostics": "wrong input"}`).is(http.StatusAccepted)
	s.reaches(app+"/state", "KILLED")
	s.step("etl", "PUT "+app+"/state", killed)
	s.step("adhoc", "PUT "+broken+"/state", killed)
	s.step("etl", "PUT /apps/application_STAMP_9999/state", killed)
}
