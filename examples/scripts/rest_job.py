"""Submits a command over YARN's REST API with the yarn-api-client package, follows it, and kills it.

usage: CLEW_RM=URL rest_job.py COMMAND, with CLEW_TOKEN_FILE or, under simple authentication, HADOOP_USER_NAME
"""

import os
import sys
import time
from pathlib import Path

from yarn_api_client import NodeManager, ResourceManager
from yarn_api_client.auth import SimpleAuth


def with_token(request):
    request.headers["Authorization"] = "Bearer " + Path(os.environ["CLEW_TOKEN_FILE"]).read_text().strip()
    return request


def wait_for(probe):
    while not (found := probe()):
        time.sleep(0.2)
    return found


def launched_master():
    app = manager.cluster_application(app_id).data["app"]
    if app["finalStatus"] != "UNDEFINED":
        sys.exit(f"{app_id} has ended: {app['diagnostics']}")
    attempt = manager.cluster_application_attempts(app_id).data["appAttempts"]["appAttempt"][-1]
    return attempt if attempt["appAttemptState"] in ("LAUNCHED", "RUNNING") else None


auth = with_token if os.environ.get("CLEW_TOKEN_FILE") else SimpleAuth(os.environ["HADOOP_USER_NAME"])
manager = ResourceManager(os.environ["CLEW_RM"].split(","), auth=auth)

metrics = manager.cluster_metrics().data["clusterMetrics"]
print(f"{metrics['activeNodes']} node(s), {metrics['availableMB']} MB free")

app_id = manager.cluster_new_application().data["application-id"]
manager.cluster_submit_application({
    "application-id": app_id,
    "application-name": "rest-job",
    "application-tags": {"tag": ["example"]},
    "resource": {"memory": 512, "vCores": 1},
    "am-container-spec": {"commands": {"command": sys.argv[1]}},
})
print("submitted", app_id)

master = wait_for(launched_master)
containers = NodeManager(master["nodeHttpAddress"], auth=auth).node_containers().data["containers"]["container"]
print(f"its master is {master['appAttemptState']} on {master['nodeId']}, which has {len(containers)} container(s)")
print("priority", manager.cluster_change_application_priority(app_id, 5).data["priority"])

for app in manager.cluster_applications(states=["ACCEPTED", "RUNNING"], application_tags=["example"]).data["apps"]["app"]:
    print("listed", app["id"], app["user"], app["state"])

manager.cluster_application_kill(app_id)
wait_for(lambda: manager.cluster_application_state(app_id).data["state"] == "KILLED")
app = manager.cluster_application(app_id).data["app"]
print(f"killed: {app['finalStatus']}, {app['diagnostics']}")
