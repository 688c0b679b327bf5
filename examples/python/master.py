#!/usr/bin/env python3
"""A master in Python's standard library alone, on the JSON form of clew's protocols.

It runs each of its arguments as a shell command, in a container of its own, and runs again any that is
preempted or lost:

    clew submit --file examples/python/master.py -- python3 master.py 'echo one' 'echo two'

The messages are those of api/proto, with names in camelCase. 64-bit numbers arrive as strings, and a
field that is zero or empty is left out.
"""

import http.client
import itertools
import json
import os
import sys
import time
import urllib.error
import urllib.request

SIZE = {"memoryMb": 128, "vcores": 1}
# Calls go straight to the cluster, whatever http_proxy says.
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Refused(Exception):
    """An answer that trying again would not change."""


def call(servers, token, method, request):
    """Makes a call at each of the servers in turn, until one answers. Every call may be repeated."""
    headers = {"Content-Type": "application/json", "Authorization": "Bearer " + token}
    for server in servers:
        url = server if "://" in server else "http://" + server
        post = urllib.request.Request(f"{url}/clew.v1.{method}", json.dumps(request).encode(), headers)
        try:
            with OPENER.open(post, timeout=30) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            if error.code != 503:  # That is a manager that is busy, or stands by.
                raise Refused(f"{method}: {error.read().decode(errors='replace')}") from None
        except (OSError, http.client.HTTPException):
            pass
        time.sleep(0.2)
    raise Refused(f"{method}: no answer")


class Master:
    def __init__(self, commands):
        self.managers = os.environ["CLEW_RM"].split(",")
        with open(os.environ["CLEW_MASTER_TOKEN_FILE"], encoding="utf-8") as file:
            self.token = file.read().strip()
        self.waiting = [(f"command {i}", command) for i, command in enumerate(commands, 1)]
        self.running = {}  # By container id.
        self.total = len(commands)
        self.calls = itertools.count(1)
        self.transitions = itertools.count(1)
        self.heard = 0  # The number of the newest notice.
        self.unsent = []

    def tell(self, method, **request):
        # A master outlasts any outage of the managers.
        return call(itertools.cycle(self.managers), self.token, "MasterService/" + method, request)

    def report(self, task, state, container):
        self.unsent.append({"number": next(self.transitions), "task": task, "state": "TASK_STATE_" + state, "containerId": container})

    def start_over(self, inherited):
        """Ends what an earlier attempt left running. This master keeps no record, so it runs every command again."""
        left = {grant["containerId"] for grant in inherited}
        if left:
            self.tell("Allocate", number=next(self.calls), release=list(left))
        while left:
            for notice in self.tell("AwaitNotices", after=self.heard).get("notices", []):
                self.heard = int(notice["number"])
                left.discard(notice.get("ended", {}).get("containerId"))

    def run(self):
        """Returns why the job failed, or None."""
        while self.waiting or self.running:
            # The count is absolute. The manager lowers it by the grants that come after the one acknowledged.
            notices = self.tell(
                "Allocate", number=next(self.calls), acknowledged=self.heard, tasks=self.unsent,
                asks=[{"resource": SIZE, "count": len(self.waiting)}],
                progress=1 - (len(self.waiting) + len(self.running)) / self.total,
            ).get("notices")
            self.unsent = []
            while not notices:
                notices = self.tell("AwaitNotices", after=self.heard).get("notices")
            for notice in notices:
                self.heard = int(notice["number"])
                if "granted" in notice:
                    self.launch(notice["granted"])
                elif "ended" in notice and (failure := self.ended(notice["ended"])):
                    return failure
        return None

    def launch(self, grant):
        container = grant["containerId"]
        task, command = self.running[container] = self.waiting.pop(0)
        start = {"containerId": container, "token": grant.get("token"), "task": task, "spec": {"arguments": ["sh", "-c", command]}}
        try:
            reply = call([grant.get("nodeUrl", "")] * 25, grant["nodeToken"], "ContainerManagerService/StartContainers", {"starts": [start]})
        except Refused as refusal:
            reply = {"failures": str(refusal)}
        if "failures" in reply:  # Its end follows, and the command then waits again.
            print(f"{task} was not launched: {reply['failures']}", file=sys.stderr)
            self.tell("Allocate", number=next(self.calls), acknowledged=self.heard, release=[container])
        else:
            self.report(task, "STARTED", container)

    def ended(self, completion):
        container, end = completion["containerId"], completion["exit"]
        if container not in self.running:  # An earlier attempt's.
            return None
        task, command = self.running.pop(container)
        if end.get("status", 0) == 0:
            self.report(task, "SUCCEEDED", container)
        elif end["reason"].removeprefix("EXIT_REASON_") in ("EXITED", "SIGNALED", "LAUNCH_FAILED", "EXCEEDED_MEMORY"):
            self.report(task, "FAILED", container)
            return f"{task} {end.get('diagnostics', 'failed')}"
        else:
            self.report(task, "RETRYING", container)
            self.waiting.append((task, command))
        return None


def main():
    master = Master(sys.argv[1:])
    master.start_over(master.tell("RegisterMaster").get("inherited", []))
    failure = master.run()
    master.tell("FinishMaster", finalStatus="FINAL_STATUS_FAILED" if failure else "FINAL_STATUS_SUCCEEDED", diagnostics=failure, tasks=master.unsent)


if __name__ == "__main__":
    try:
        main()
    except Refused as refusal:
        sys.exit(str(refusal))
