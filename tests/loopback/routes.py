"""Which route answers a request, and which quota pays for it."""

import math
import re
from urllib.parse import unquote

from tests.loopback import commits, discussions, downloads, history, metadata
from tests.loopback.protocol import WRITES, Refusal, Reply, Request, error_reply

_REPO = r"(?P<repo>[^/]+(?:/[^/]+)?)"
_REVISION = r"(?P<revision>[^/]+)"
_API = rf"/api/models/{_REPO}"
_PR = rf"{_API}/discussions/(?P<num>\d+)"
_CACHED = r"/api/resolve-cache/models/(?P<repo>[^/]+/[^/]+)"
_READ = "GET HEAD"

_ROUTES = [
    ("resolve-cache", _READ, rf"{_CACHED}/{_REVISION}/(?P<file>.+)", downloads.resolve),
    ("resolve", _READ, rf"/(?!api/){_REPO}/resolve/{_REVISION}/(?P<file>.+)", downloads.resolve),
    ("list", _READ, r"/api/models", metadata.listing),
    ("tree", _READ, rf"{_API}/tree/{_REVISION}(?:/(?P<file>.*))?", metadata.tree),
    ("discussions", _READ, rf"{_API}/discussions", discussions.listing),
    ("discussion", _READ, _PR, discussions.details),
    ("commits", _READ, rf"{_API}/commits/{_REVISION}", history.commits),
    ("info", _READ, rf"{_API}(?:/revision/{_REVISION})?", metadata.info),
    ("whoami", _READ, r"/api/whoami-v2", discussions.whoami),
    ("members", _READ, r"/api/organizations/(?P<repo>[^/]+)/members", discussions.members),
    ("paths-info", "POST", rf"{_API}/paths-info/{_REVISION}", metadata.paths_info),
    ("preupload", "POST", rf"{_API}/preupload/{_REVISION}", commits.preupload),
    ("commit", "POST", rf"{_API}/commit/{_REVISION}", commits.commit),
    ("lfs-batch", "POST", rf"/{_REPO}\.git/info/lfs/objects/batch", commits.lfs_batch),
    ("lfs-verify", "POST", rf"/{_REPO}\.git/info/lfs/objects/verify", commits.lfs_verify),
    ("comment", "POST", rf"{_PR}/comment", discussions.comment),
    ("edit-comment", "POST", rf"{_PR}/comment/(?P<file>\w+)/edit", discussions.edit_comment),
    ("status", "POST", rf"{_PR}/status", discussions.status),
    ("merge", "POST", rf"{_PR}/merge", discussions.merge),
]  # fmt: skip
_CDN_ROUTES = [
    ("cdn", _READ, r"/cdn/(?P<file>\w+)", downloads.cdn),
    ("lfs-put", "PUT", r"/upload/(?P<file>\w+)", commits.lfs_put),
    ("lfs-complete", "POST", r"/upload/(?P<file>\w+)", commits.lfs_complete),
]
_PATTERNS = {
    on_cdn: [(kind, methods, re.compile(pattern)) for kind, methods, pattern, _ in routes]
    for on_cdn, routes in ((False, _ROUTES), (True, _CDN_ROUTES))
}
_HANDLERS = {kind: handler for kind, _, _, handler in _ROUTES + _CDN_ROUTES}
_ON_CDN = {kind for kind, *_ in _CDN_ROUTES}
_NOT_MIRRORED = WRITES | {
    "list",
    "commits",
    "members",
    "whoami",
    "discussions",
    "discussion",
    "unknown",
}
KINDS = frozenset({*_HANDLERS, "unknown"})
_UNLIMITED = 10**9


def classify(raw, *, on_cdn):
    request = Request("unknown", raw.method, raw.raw_path, raw.query, raw.headers)
    path = request.path
    for kind, methods, pattern in _PATTERNS[on_cdn]:
        if raw.method in methods and (match := pattern.fullmatch(path)):
            request.kind = kind
            for name, value in match.groupdict().items():
                setattr(request, name, value and unquote(value))
            break
    return request


def answer(hub, request):
    if request.kind in _ON_CDN:
        return _HANDLERS[request.kind](hub, request)
    mirror = hub.switches.mirror
    if mirror and request.kind in _NOT_MIRRORED:
        return Reply(403)
    if request.kind == "unknown":
        return error_reply(404, "Sorry, we can't find the page you are looking for.")
    request.account = hub.accounts.get(request.token)
    if request.token and request.account is None and not mirror:
        return error_reply(401, "Invalid credentials in Authorization header")
    headers = {}
    try:
        headers = {} if mirror else _charge(hub, request)
        reply = _HANDLERS[request.kind](hub, request)
    except Refusal as refusal:
        reply = refusal.reply
    reply.headers |= headers
    return reply


def _charge(hub, request):
    if request.kind == "commit":
        left, wait = _spend(hub, request, "commits", 1)
        if left < 0:
            message = "You have exceeded the rate limit for repository commits."
            retry = f"You can retry this action in {math.ceil(wait / 60)} minutes."
            raise Refusal(error_reply(429, f"{message} {retry}"))
    bucket = "resolvers" if request.kind.startswith("resolve") else "api"
    free = request.kind == "resolve-cache" and not hub.switches.charge_both_hops
    left, wait = _spend(hub, request, bucket, 0 if free else 1)
    quota, window = hub.switches.quotas.get(bucket, _UNLIMITED), math.ceil(hub.switches.window)
    headers = {
        "RateLimit": f'"{bucket}";r={max(left, 0)};t={math.ceil(wait)}',
        "RateLimit-Policy": f'"fixed window";"{bucket}";q={quota};w={window}',
    }
    if left < 0 and not free:
        raise Refusal(
            error_reply(429, f"You have exceeded the {bucket} rate limit.", None, headers)
        )
    return headers


def _spend(hub, request, bucket, cost):
    """What is left of the caller's quota after this request, and the seconds until it resets."""
    now, key = hub.clock(), (request.token, bucket)
    ends, used = hub.spent.get(key, (now, 0))
    if now >= ends:
        ends, used = now + hub.switches.window, 0
    hub.spent[key] = (ends, used + cost)
    return hub.switches.quotas.get(bucket, _UNLIMITED) - used - cost, ends - now
