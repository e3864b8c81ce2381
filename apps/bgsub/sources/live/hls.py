"""HLS, with every playlist, key and segment fetched by Python.

FFmpeg applies no option for certificates to a playlist's segments, and skips in silence one that
it cannot fetch.
"""

from __future__ import annotations

import io
import re
import ssl
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from http.client import HTTPException, HTTPResponse, IncompleteRead
from pathlib import Path
from urllib import request
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urljoin, urlsplit

import av
from av import Packet

from _appkit.errors import InputError
from bgsub.sources.ffmpeg.container import Video
from bgsub.sources.ffmpeg.integrity import OTHER_HOST, UNTRUSTED, OnDamage

MAX_PLAYLIST_BYTES = 1 << 26
_SIGNATURE = b"#EXTM3U"
_ADDRESSES = re.compile(r'^[^#\s][^\r\n]*|(?<=URI=")[^"]*', re.MULTILINE)
_ENCRYPTED = "crypto+"  # which FFmpeg puts before the URL of an AES-128 segment
_NAME_MISMATCHES = (62, 64)  # OpenSSL's codes, for a host name and for an IP address
_OPTIONS = {"http_persistent": "0", "http_multiple": "0"}  # these need FFmpeg's own connections
_FAILURES = (OSError, HTTPException, ValueError)


class Playlist(Video):
    """`options` and `timeout` are as for any `Video`."""

    def __init__(
        self,
        url: str,
        name: str,
        on_damage: OnDamage,
        options: dict[str, str],
        timeout: tuple[float, float],
    ) -> None:
        parts = urlsplit(url)
        address = parts._replace(netloc=parts.netloc.rpartition("@")[2])
        passwords = request.HTTPPasswordMgrWithDefaultRealm()
        if parts.username:
            user, password = unquote(parts.username), unquote(parts.password or "")
            passwords.add_password(None, f"{address.scheme}://{address.netloc}", user, password)
        self._opener = _opener(passwords, options.get("ca_file"))
        self._timeout = timeout[1]
        self._failures: dict[str, str] = {}  # by URL, since none can be raised through FFmpeg
        how = {"format": "hls", "io_open": self._open}
        try:
            super().__init__(address.geturl(), name, on_damage, options | _OPTIONS, timeout, **how)
        except InputError:
            if self._failures:
                raise InputError(f"{name}: {next(iter(self._failures.values()))}") from None
            raise

    def packets(self) -> Iterator[Packet]:
        for packet in super().packets():
            self._report_failures()
            yield packet
        self._report_failures()

    def _report_failures(self) -> None:
        for url in list(self._failures):
            reason = self._failures.pop(url)
            if not urlsplit(url).path.endswith(
                ".m3u8"
            ):  # another variant's, or one that is tried again
                self.report(reason)

    def _open(self, url: str, _flags: int, options: dict[str, str]) -> io.BytesIO | _Body:
        headers = {}
        if "end_offset" in options:
            headers["Range"] = f"bytes={options.get('offset', 0)}-{int(options['end_offset']) - 1}"
        address = quote(url.removeprefix(_ENCRYPTED), safe="%/:=&?~#+!$,;'@()*[]")
        try:
            response = self._opener.open(
                request.Request(address, None, headers), None, self._timeout
            )
            head = response.read(len(_SIGNATURE))
            if head != _SIGNATURE and not url.startswith(_ENCRYPTED):
                return _Body(head, response, partial(self._fail, url))
            with response:
                if head != _SIGNATURE:
                    return io.BytesIO(_decrypted(head + response.read(), options))
                # FFmpeg cannot learn where a redirection led, so it is given whole addresses.
                text = (head + response.read(MAX_PLAYLIST_BYTES)).decode(errors="replace")
                text = _ADDRESSES.sub(lambda found: urljoin(response.url, found[0].strip()), text)
                return io.BytesIO(text.encode())
        except (*_FAILURES, av.FFmpegError) as error:
            self._fail(url, error)
            return io.BytesIO()

    def _fail(self, url: str, error: Exception) -> None:
        """The reason leaves out the URL, which may hold a token."""
        cause = getattr(error, "reason", error)
        if isinstance(error, HTTPError):
            error.close()
            reason = f"its server answered {error.code}"
        elif isinstance(cause, ssl.SSLCertVerificationError):
            reason = OTHER_HOST if cause.verify_code in _NAME_MISMATCHES else UNTRUSTED
        else:
            reason = getattr(cause, "strerror", None) or "the transfer failed"
        self._failures[url] = f"a part of the playlist could not be fetched: {reason}"


class _Body:
    """A segment as it arrives, of which `head` has been read."""

    def __init__(
        self, head: bytes, response: HTTPResponse, on_failure: Callable[[Exception], None]
    ) -> None:
        self._head, self._response, self._on_failure = io.BytesIO(head), response, on_failure
        self.close = response.close

    def read(self, size: int) -> bytes:
        try:
            data = self._head.read(size) or self._response.read1(size)
            if not data and self._response.length:
                raise IncompleteRead(data)
        except _FAILURES as error:
            self._on_failure(error)
            return b""
        return data


def _opener(passwords: request.HTTPPasswordMgr, store: str | None) -> request.OpenerDirector:
    """For HTTP and HTTPS alone, so that a playlist cannot name a file of this machine."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if store:
        context.load_verify_locations(store)
    opener = request.OpenerDirector()
    for handler in (
        request.ProxyHandler(),
        request.UnknownHandler(),
        request.HTTPHandler(),
        request.HTTPSHandler(context=context),
        request.HTTPCookieProcessor(),
        request.HTTPDigestAuthHandler(passwords),
        request.HTTPBasicAuthHandler(passwords),
        request.HTTPRedirectHandler(),
        request.HTTPErrorProcessor(),
        request.HTTPDefaultErrorHandler(),
    ):
        opener.add_handler(handler)
    return opener


def _decrypted(segment: bytes, options: dict[str, str]) -> bytes:
    """By FFmpeg, since Python has no AES."""
    secrets = {name: options[name] for name in ("key", "iv")}
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "segment")).write_bytes(segment)
        with av.open(f"crypto:file:{path}", format="data", options=secrets) as plain:
            return b"".join(map(bytes, plain.demux()))
