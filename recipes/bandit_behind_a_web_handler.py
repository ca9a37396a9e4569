"""A bandit picks each visitor's offer behind a small web handler, and hears of clicks later.

python bandit_behind_a_web_handler.py               # simulated visitors, and a store that is thrown away
python bandit_behind_a_web_handler.py STORE         # serve an existing store on port 8000, until Ctrl-C

STORE is a SQLite file or a postgresql:// address. `application` is plain WSGI, so any WSGI server can run it.
"""

import json
import sys
import tempfile
import threading
from http.client import HTTPConnection
from urllib.parse import parse_qsl
from wsgiref.simple_server import WSGIRequestHandler, make_server

import numpy as np

from suite import SuiteError, bandits

HOUR, OFFERS = 3600, {"none": 0.08, "free delivery": 0.22, "10% off": 0.12}  # With their simulated click rates.


def application(live: bandits.Bandit):
    live.warm_up()

    def handle(request, respond):
        asked, status = dict(parse_qsl(request.get("QUERY_STRING", ""))), "200 OK"
        try:
            match request["REQUEST_METHOD"], request["PATH_INFO"]:
                case "POST", "/offer":  # A visitor who returns gets the same offer, under the same id.
                    answer = live.choose(unit=asked.get("user"))._asdict()
                case "POST", "/click":  # Sending a click twice does no harm.
                    answer = live.reward(asked.get("id", ""), 1)._asdict()
                case _:
                    status, answer = "404 Not Found", {"error": "POST to /offer?user=NAME or /click?id=ID."}
        except bandits.StoreUnavailable as error:
            print(error, file=sys.stderr)
            status, answer = "503 Service Unavailable", {"error": "Try again."}
        except SuiteError as error:
            print(error, file=sys.stderr)  # The reason may name the store, so it is not for the visitor.
            status, answer = "400 Bad Request", {"error": "The request was refused."}
        respond(status, [("Content-Type", "application/json")])
        return [json.dumps(answer).encode()]

    return handle


class Quiet(WSGIRequestHandler):
    def log_request(self, *_):
        pass


def post(port: int, path: str) -> dict:
    (connection := HTTPConnection("127.0.0.1", port, timeout=120)).request("POST", path)
    return json.load(connection.getresponse())


def simulate(folder: str) -> None:
    print("Simulating a day of visitors, whose clicks come up to 70 minutes later.\n")
    rng, now, clicks, seen = np.random.default_rng(0), 1.8e9, [], set()
    live = bandits.Bandit(list(OFFERS), store=f"{folder}/a.db", window=HOUR, floor=0.05, clock=lambda: now, rng=0)
    with live, make_server("127.0.0.1", 0, application(live), handler_class=Quiet) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for user in rng.integers(4000, size=1440):
            now += 60
            offer = post(server.server_port, f"/offer?user={user}")
            if user not in seen and rng.random() < OFFERS[offer["arm"]]:
                clicks.append((now + rng.uniform(0, 70 * 60), offer["id"]))
            seen.add(user)
            for click in [click for click in clicks if click[0] <= now]:
                post(server.server_port, f"/click?id={click[1]}")
                clicks.remove(click)
        server.shutdown()
        print(live, live.log()["status"].value_counts().to_string(), sep="\n\n", end="\n\n")
        print(bandits.evaluate(live, "free delivery", versus="none", rng=0), end="\n\n")
        print(f"Wrote {live.report('bandit_behind_a_web_handler.html')}")


if __name__ == "__main__":
    try:
        if len(sys.argv) > 1:
            make_server("127.0.0.1", 8000, application(bandits.Bandit.open(sys.argv[1]))).serve_forever()
        with tempfile.TemporaryDirectory() as scratch:
            simulate(scratch)
    except SuiteError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
