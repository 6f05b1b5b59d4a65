"""This module checks whether the Remote Control service answers.

This is claude-tray's only network request. See docs/architecture/watching.md.
"""

import contextlib
import http.client
import ssl
import urllib.request

from tray.base.errors import Refused, describe_error
from tray.scanning.outages import Route

_TIMEOUT_SECONDS = 5
_BLOCKED_STATUSES = (403, 407, 429)  # a proxy's refusal, or a rate limit


class Probe:
    """A request to the service by one route. Reuse it, since loading certificates is slow."""

    def __init__(self, route: Route) -> None:
        """Prepare the request, without sending it. Unreadable extra certificates are ignored."""
        self._url = route.url
        context = ssl.create_default_context()
        if route.certificates:
            with contextlib.suppress(OSError):
                context.load_verify_locations(route.certificates)  # as Claude Code does

        # Built by hand, so that it neither follows a redirect nor raises for an error status.
        self._opener = urllib.request.OpenerDirector()
        self._opener.addheaders = [("User-Agent", "claude-tray")]
        self._opener.add_handler(urllib.request.ProxyHandler(_proxies_by_scheme(route)))
        self._opener.add_handler(urllib.request.HTTPHandler())
        self._opener.add_handler(urllib.request.HTTPSHandler(context=context))
        self._opener.add_handler(urllib.request.UnknownHandler())

    def check(self) -> None:
        """Send the request and wait for it. Raises Refused if the service seems unreachable.

        That is so on a network error, 5 s of silence, a redirect, or the status 403, 407, 429 or
        5xx. Any other status, even 404, is taken for an answer from the service.
        """
        try:
            with self._opener.open(self._url, timeout=_TIMEOUT_SECONDS) as response:
                status = response.status
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", None)
            why = describe_error(cause if isinstance(cause, Exception) else error)
            raise Refused(f"Anthropic's service does not answer ({why})") from error

        is_a_redirect = 300 <= status < 400  # as from a captive portal
        if status >= 500 or is_a_redirect or status in _BLOCKED_STATUSES:
            raise Refused(f"Anthropic's service answers with status {status}")


def _proxies_by_scheme(route: Route) -> dict[str, str]:
    """Return the route's proxy in the form that urllib takes. It is empty if none applies."""
    scheme, _, address = route.url.lower().partition("://")
    host, _, _ = address.partition("/")
    is_exempt = urllib.request.proxy_bypass_environment(  # type: ignore[attr-defined]
        host, {"no": route.no_proxy}
    )
    return {scheme: route.proxy} if route.proxy and not is_exempt else {}
