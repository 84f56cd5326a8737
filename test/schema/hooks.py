"""Gets schemathesis past the 404s, by putting real names into most requests, and records every response."""

import json
import os
import random
import re
from pathlib import Path

import schemathesis

FOLDER = Path(os.environ["SCHEMA_FOLDER"])
KNOWN = json.loads((FOLDER / "known.json").read_text())
RECORD = (FOLDER / "responses.jsonl").open("a", buffering=1)
RECORDING = (Path(__file__).parent / "../fixtures/audio/tone.wav").read_bytes()
SHARE = 0.8
# Hypothesis resets the shared generator for every case.
DICE = random.Random(0)
# Which list a name comes from: the first pattern that matches "PATH NAME".
LISTS = [(re.compile(pattern), name) for pattern, name in KNOWN["rules"]]
NAMES = KNOWN["names"]
# What a successful request adds to a list: the route, the list, and the way to the name in its reply.
MAKERS = [
    ("/responses", "responses", ["id"]),
    ("/chat/completions", "completions", ["id"]),
    ("/models/submit", "spares", ["submission_id"]),
    ("/models/apply", "jobs", ["uuid"]),
    ("/v1/battles", "battles", ["id"]),
    ("/v1/battles/next", "battles", ["id"]),
    ("/v1/characters", "uploaded characters", ["id"]),
    ("/v1/chats", "chats", ["id"]),
    ("/v1/keys", "keys", ["id"]),
    ("/v1/invites", "invites", ["data", 0, "id"]),
]


def real(path, key, value):
    names = next((NAMES[name] for pattern, name in LISTS if pattern.search(f"{path} {key}")), None)
    if not names or DICE.random() > SHARE:
        return value
    return DICE.choice(names[-8:])


def with_real_names(path, fields):
    if not isinstance(fields, dict):
        return fields
    changed = {}
    for key, value in fields.items():
        if isinstance(value, list) and key in ("models", "submissions", "characters", "chats"):
            value = [real(path, key, each) if isinstance(each, str) else each for each in value]
        elif key == "weights" and isinstance(value, dict):
            value = {real(path, "model", name): weight for name, weight in value.items()}
        elif key == "submission":
            value = with_real_names(path, value) if isinstance(value, dict) else real(path, key, value)
        elif isinstance(value, str):
            value = real(path, key, value)
        changed[key] = value
    return changed


@schemathesis.hook
def before_call(context, case, kwargs):
    path = case.operation.path
    case.path_parameters = with_real_names(path, case.path_parameters)
    case.query = with_real_names(path, case.query)
    if isinstance(case.body, dict) and re.search("audio|tts|images", path):
        case.body.setdefault("model", "")
    case.body = with_real_names(path, case.body)
    if case.media_type == "application/octet-stream" and DICE.random() < SHARE:
        case.body = real(path, "file", "").encode()
    if case.media_type == "multipart/form-data" and isinstance(case.body, dict) and DICE.random() < SHARE:
        case.body["file"] = RECORDING


@schemathesis.hook
def after_call(context, case, response):
    operation, status = case.operation, response.status_code
    line = {"operation": operation.label, "status": status}
    if status >= 500 or b'"code":"internal"' in response.content:
        line |= {"reply": response.text, "url": response.request.url, "body": repr(response.request.body)[:2000]}
    RECORD.write(json.dumps(line) + "\n")
    if status != 200 or response.request.method != "POST" or not response.content.startswith(b"{"):
        return
    for route, name, keys in MAKERS:
        if operation.path.endswith(route):
            value = response.json()
            for key in keys:
                value = value[key]
            NAMES[name].append(value)
