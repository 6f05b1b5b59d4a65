"""Whether the service answers. This is claude-tray's only network request."""

import contextlib
import http.client
import os
import ssl
import urllib.request

from tray.base.errors import Refused, reason
from tray.claude import variables

_TIMEOUT = 5
_NOT_THE_SERVICE = (403, 407, 429)  # a proxy's refusal, or a plea to wait


def check_service(url: str) -> None:
    """Raise Refused unless a plain request is answered. A redirect is a captive portal's answer."""
    context = ssl.create_default_context()
    with contextlib.suppress(OSError, KeyError):
        context.load_verify_locations(
            os.environ[variables.EXTRA_CERTIFICATES]
        )  # as Claude Code does
    opener = urllib.request.OpenerDirector()
    opener.addheaders = [("User-Agent", "claude-tray")]
    opener.add_handler(urllib.request.ProxyHandler())
    opener.add_handler(urllib.request.HTTPHandler())
    opener.add_handler(urllib.request.HTTPSHandler(context=context))
    opener.add_handler(urllib.request.UnknownHandler())
    try:
        with opener.open(url, timeout=_TIMEOUT) as response:
            status = response.status
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = getattr(error, "reason", None)
        why = reason(cause if isinstance(cause, Exception) else error)
        raise Refused(f"the service does not answer ({why}), so no attempt was spent") from error
    if status >= 500 or 300 <= status < 400 or status in _NOT_THE_SERVICE:
        raise Refused(f"the service answers with status {status}, so no attempt was spent")
