"""Asks Weir about one request: python3 check.py [API_KEY]"""

import json
import sys
import urllib.error
import urllib.request


def check(**request):
    """Returns Weir's status, headers and body. Unless the status is 200, send all three to your caller."""
    call = urllib.request.Request(
        "http://127.0.0.1:8080/v1/check", json.dumps(request).encode(), {"Content-Type": "application/json"}
    )
    try:
        answer = urllib.request.urlopen(call, timeout=10)
    except urllib.error.HTTPError as refusal:
        answer = refusal
    with answer:
        return answer.status, answer.headers, json.load(answer)


if __name__ == "__main__":
    sent = {"X-API-Key": sys.argv[1]} if len(sys.argv) > 1 else {}
    status, headers, body = check(method="GET", path="/search", ip="192.0.2.1", headers=sent)
    if status == 200:
        print(f"allowed: {headers['X-RateLimit-Remaining']} left")
    else:
        print(f"refused with {status}: {body['detail']}")
