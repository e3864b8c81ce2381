"""Cameras on loopback, which ask for a password."""

import base64
import re
import socketserver
import ssl
import struct
import subprocess
import threading
from contextlib import contextmanager, suppress
from itertools import chain, repeat

USER, PASSWORD = "admin", "s3cr3t"
_AUTHORISED = b"Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()) + b"\r\n"
_CHALLENGE = b'401 Unauthorized\r\nWWW-Authenticate: Basic realm="camera"\r\n'
_SDP = (
    b"v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=camera\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\n"
    b"a=rtpmap:96 H264/90000\r\na=fmtp:96 packetization-mode=1\r\na=control:track\r\n"
)


def certify(folder, name="IP:127.0.0.1"):
    """A camera's own certificate, and the context in which it serves that."""
    key, certificate = folder / "key.pem", folder / "camera.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=cam"
    files = ["-addext", f"subjectAltName={name}", "-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), *files], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return certificate, context


@contextmanager
def _serve(scheme, answer, stall, tls=None):
    """`answer(request, send)` returns True once it has sent the stream, or will send nothing."""
    over = threading.Event()

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with suppress(ConnectionError, ssl.SSLError):
                while request := self.read_request():
                    if answer(request, self.wfile.write):
                        over.wait(30 if stall else 0)
                        return

        def read_request(self):
            lines = []
            while (line := self.rfile.readline()).strip():
                lines.append(line)
            return b"".join(lines)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        if tls is not None:
            scheme += "s"
            server.socket = tls.wrap_socket(server.socket, True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{scheme}://{USER}:{PASSWORD}@127.0.0.1:{server.server_address[1]}/live"
        finally:
            over.set()
            server.shutdown()


def _in_turn(footage):
    """One piece for each connection, and the last for all later ones. None stands for a reboot."""
    return chain(footage, repeat(footage[-1]))


def http_camera(*bodies, headers=b"", stall=False, tls=None):
    turns = _in_turn(bodies)

    def answer(request, send):
        if _AUTHORISED not in request:
            send(b"HTTP/1.1 " + _CHALLENGE + b"Content-Length: 0\r\n\r\n")
            return False
        if (body := next(turns)) is not None:
            send(b"HTTP/1.1 200 OK\r\nConnection: close\r\n" + headers + b"\r\n" + body)
        return True

    return _serve("http", answer, stall, tls)


def web_site(folder, tls=None, cut=None):
    """A folder's files. `/live/NAME` leads to `/files/NAME`, and the one named `cut` breaks off."""

    def answer(request, send):
        _, top, name = request.split()[1].decode().split("/")
        status, body = b"404 Not Found\r\n", b""
        if _AUTHORISED not in request:
            status = _CHALLENGE
        elif top == "live" and name.endswith(".m3u8"):
            status = b"302 Found\r\nLocation: /files/%s\r\n" % name.encode()
        elif top == "files" and (folder / name).exists():
            status, body = b"200 OK\r\n", (folder / name).read_bytes()
            if span := re.search(rb"Range: bytes=(\d+)-(\d+)", request):
                status, body = b"206 Partial Content\r\n", body[int(span[1]) : int(span[2]) + 1]
        send(b"HTTP/1.1 " + status + b"Connection: close\r\nContent-Length: %d\r\n\r\n" % len(body))
        send(body[: 188 * 3] if name == cut else body)
        return True

    return _serve("http", answer, False, tls)


def rtsp_camera(*access_units, stall=False, tls=None):
    """H.264 over RTP, interleaved in the TCP connection (RFC 2326 and 6184)."""
    turns = _in_turn(access_units)

    def answer(request, send):
        method = request.split()[0]
        sequence = re.search(rb"CSeq: \d+\r\n", request)[0]
        if method != b"OPTIONS" and _AUTHORISED not in request:
            send(b"RTSP/1.0 " + _CHALLENGE + sequence + b"\r\n")
            return False
        rest = {
            b"DESCRIBE": b"Content-Length: %d\r\n\r\n%s" % (len(_SDP), _SDP),
            b"SETUP": b"Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\nSession: 1\r\n\r\n",
        }
        send(b"RTSP/1.0 200 OK\r\n" + sequence + rest.get(method, b"\r\n"))
        if method == b"PLAY":
            send(b"".join(_rtp_packets(next(turns) or [])))
        return method == b"PLAY"

    return _serve("rtsp", answer, stall, tls)


def _rtp_packets(access_units):
    sequence = 0
    for index, unit in enumerate(access_units):
        nals = re.split(rb"\x00?\x00\x00\x01", unit)[1:]
        for nal in nals:
            sequence += 1
            marker = 0x80 if nal is nals[-1] else 0
            packet = struct.pack(">BBHII", 0x80, marker | 96, sequence, 3600 * index, 1) + nal
            yield struct.pack(">cBH", b"$", 0, len(packet)) + packet
