"""Whether the service answers. This is claude-tray's only network request."""

import contextlib
import http.client
import ssl
import urllib.request

from tray.base.errors import Refused, reason
from tray.scanning.outages import Route

_TIMEOUT = 5
_NOT_THE_SERVICE = (403, 407, 429)  # a proxy's refusal, or a plea to wait


class Probe:
    """Asks the service by one session's route. Keep it, since loading certificates is slow."""

    def __init__(self, route: Route) -> None:
        self._url = route.url
        context = ssl.create_default_context()
        if route.certificates:
            with contextlib.suppress(OSError):
                context.load_verify_locations(route.certificates)  # as Claude Code does
        self._opener = urllib.request.OpenerDirector()
        self._opener.addheaders = [("User-Agent", "claude-tray")]
        self._opener.add_handler(urllib.request.ProxyHandler(_proxies_of(route)))
        self._opener.add_handler(urllib.request.HTTPHandler())
        self._opener.add_handler(urllib.request.HTTPSHandler(context=context))
        self._opener.add_handler(urllib.request.UnknownHandler())

    def check(self) -> None:
        """Raise Refused unless a plain request is answered. A captive portal gives a redirect."""
        try:
            with self._opener.open(self._url, timeout=_TIMEOUT) as response:
                status = response.status
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", None)
            why = reason(cause if isinstance(cause, Exception) else error)
            raise Refused(f"the service does not answer ({why})") from error
        if status >= 500 or 300 <= status < 400 or status in _NOT_THE_SERVICE:
            raise Refused(f"the service answers with status {status}")


def _proxies_of(route: Route) -> dict[str, str]:
    scheme, _, address = route.url.lower().partition("://")
    is_exempt = urllib.request.proxy_bypass_environment(  # type: ignore[attr-defined]
        address.partition("/")[0], {"no": route.no_proxy}
    )
    return {scheme: route.proxy} if route.proxy and not is_exempt else {}
