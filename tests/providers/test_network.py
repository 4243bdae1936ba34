"""Proxies and certificates, as the manual describes them."""

import asyncio
import os
import shutil
import ssl
import subprocess
import sys
from contextlib import closing

import pytest

from asynctree import Agent, solve
from tests.support import clients
from tests.support.server import Server

needs_openssl = pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")


@pytest.fixture(autouse=True)
def no_ambient_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """A key and a certificate for loopback, which is its own authority."""
    pem = tmp_path_factory.mktemp("tls") / "own.pem"
    key = ["-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    rest = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem]
    subprocess.run(["openssl", "req", "-x509", *key, *rest], check=True, capture_output=True)
    return pem


def context(purpose, pem):
    tls = ssl.create_default_context(purpose, cafile=pem)
    tls.load_cert_chain(pem)
    return tls


@pytest.fixture
async def tunnel():
    """A proxy's URL, and the loopback ports that it was asked to reach."""
    ports = []

    async def pour(reader, writer):
        with closing(writer):
            while data := await reader.read(2**16):
                writer.write(data)

    async def connect(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        ports.append(int(head.split()[1].rpartition(b":")[2]))
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", ports[-1])
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        ways = pour(reader, far_writer), pour(far_reader, writer)
        await asyncio.gather(*ways, return_exceptions=True)

    async with await asyncio.start_server(connect, "127.0.0.1", 0) as proxy:
        yield f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}", ports


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "ALL_PROXY"])
@pytest.mark.parametrize(("exempt", "counts"), [("", (1, 0)), ("127.0.0.1", (0, 1))])
async def test_the_proxy_variables_are_obeyed(chart, monkeypatch, variable, exempt, counts):
    with Server() as proxy, Server() as server:
        monkeypatch.setenv(variable, proxy.root)
        monkeypatch.setenv("NO_PROXY", exempt)
        await solve(chart, "How many?", model=server.agent(), strategy="direct")
    assert (proxy.count, server.count) == counts


@needs_openssl
async def test_https_through_a_proxy_to_an_authority_of_your_own(chart, pem, tunnel, tmp_path):
    proxy, ports = tunnel
    (tmp_path / "chart.png").write_bytes(chart)
    with Server(tls=context(ssl.Purpose.CLIENT_AUTH, pem)) as server:
        code = (
            "from asynctree import Agent, solve_sync;"
            f"agent = Agent(model='compatible:test', base_url='{server.url}');"
            "solve_sync('chart.png', 'How many?', model=agent, strategy='direct')"
        )
        env = os.environ | {"HTTPS_PROXY": proxy, "SSL_CERT_FILE": str(pem)}
        command = [sys.executable, "-c", code]
        await asyncio.to_thread(subprocess.run, command, cwd=tmp_path, env=env, check=True)
    assert (server.count, ports) == (1, [server.port])


@needs_openssl
async def test_a_client_brings_its_own_proxy_and_certificates(chart, pem, tunnel):
    from openai import DefaultAsyncHttpxClient

    proxy, ports = tunnel
    strict = context(ssl.Purpose.CLIENT_AUTH, pem)
    strict.verify_mode = ssl.CERT_REQUIRED
    http = DefaultAsyncHttpxClient(proxy=proxy, verify=context(ssl.Purpose.SERVER_AUTH, pem))
    with Server(tls=strict) as server:
        async with clients.openai(server.root, http_client=http) as client:
            agent = Agent(model="openai:test", client=client)
            await solve(chart, "How many?", model=agent, strategy="direct")
    assert (server.count, ports) == (1, [server.port])
