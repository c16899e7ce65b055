import asyncio
import json
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from itertools import pairwise

import numpy as np
import pytest

from figures_lib import Experiment
from figures_lib.lab.server import MOST_CLIENTS, frame, receive
from figures_lib.problems.spectroscopy import resonance


class Client:
    def __init__(self, process):
        self.process, self.greeting = process, process.stdout.readline()
        self.port = int(self.greeting.split(":")[1].split(",")[0])

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=60)

    def send(self, data):
        """The reply, or None if the connection is closed without one."""
        with self.connect() as connection, connection.makefile("rb") as stream:
            connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)
            header = stream.read(10)
            return json.loads(stream.read(int(header))) if header else None

    def __call__(self, command, **fields):
        return self.send(framed(json.dumps({"command": command, **fields}).encode()))


def framed(body):
    return str(len(body)).zfill(10).encode() + body


@contextmanager
def serving(script):
    arguments = [sys.executable, "-m", "figures_lib", "serve", script, "--port", "0"]
    with subprocess.Popen(arguments, stdout=-1, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            yield Client(process)
        finally:
            process.kill()


def test_every_command_agrees_with_the_experiment(script):
    direct = Experiment(*resonance(), target="centre")
    with serving(script) as client:
        assert client.greeting.startswith("Listening on 127.0.0.1:")
        assert client("ready") == "OK"
        for y in (49_000, 50_200.5, [49_700]):
            x = client("optset")
            assert x == list(direct.ask().values())
            assert client("newdat", x=x, y=y, s=[400]) == "OK"
            direct.tell({"x": x[0]}, y, 400)
        assert client("getmean") == list(direct.mean.values())
        assert client("getstd") == list(direct.sd.values())
        particles, weights = client("getpar"), client("getwgt")
        assert client("getpdf") == particles
        assert np.allclose(client("getcov"), np.cov(particles, aweights=weights, bias=True))
        assert client("getset") == [list(resonance()[1]["x"])]
        assert client("goodset")[0] in client("getset")[0]
        assert len({client("goodset", pickiness=0)[0] for _ in range(60)}) > 40
        assert client("getcon") == [0.1]
        assert client("done") == "OK"
        assert client.process.wait(30) == 0


def test_a_killed_server_resumes_and_newrun_keeps_the_old_log(script):
    script.write_text(
        script.read_text()
        + "def newrun(message):\n"
        + "    if 'levels' in message:\n"
        + "        return Experiment(experiment.model, {'x': list(range(message['levels']))})\n"
    )
    with serving(script) as client:
        prior = client("getmean")
        client("newdat", x=[3], y=49_000, s=500)
        mean = client("getmean")
    with serving(script) as client:
        assert client("getmean") == mean
        assert (client("newrun"), client("getmean")) == ("OK", prior)
        client("newdat", x=[2], y=50_001, s=None)
        assert "error" in client("newrun", levels="many")
        assert client("newrun", levels=5) == "OK"
        assert client("getset") == [[0, 1, 2, 3, 4]] and client("optset")[0] in range(5)
    logs = [script.with_suffix(f"{n}.csv").read_text().splitlines() for n in (".1", ".2", "")]
    assert [[line.split(",")[2] for line in log[1:]] for log in logs] == [
        ["49000.0"],
        ["50001.0"],
        [],
    ]


def test_it_serves_on_after_anything(script):
    reading, rng = {"x": [3], "y": 5e4, "s": 500}, np.random.default_rng(0)
    with serving(script) as client:
        before = client("getmean")
        for change in [
            {"x": 3},
            {"x": [3, 4]},
            {"x": ["3"]},
            {"x": [10**400]},
            {"y": float("nan")},
            {"y": "5"},
            {"y": True},
            {"y": [1, 2]},
            {"s": 0},
            {"s": -1},
        ]:
            assert "error" in client("newdat", **reading | change)
        assert "has no y" in client("newdat", x=[3], s=1)["error"]
        assert "no command 'dance'" in client("dance")["error"]
        assert "error" in client("goodset", pickiness=-1)
        for body in [b"{", b"\xff", b"", b"[]", b"null", b'{"command": 1}', b"[" * 100_000]:
            assert "error" in client.send(framed(body))
        assert "ten digits" in client.send(b"-000000001")["error"]
        assert "must not exceed" in client.send(b"9999999999")["error"]
        for cut_short in [b"", b"00000", b"0000000020{}"]:
            assert client.send(cut_short) is None
        for _ in range(100):
            message = bytearray(framed(b'{"command": "goodset", "pickiness": 15}'))
            message[rng.integers(len(message))] = rng.integers(256)
            client.send(message)
        assert client("status")["readings"] == 0
        assert client("newdat", **reading | {"y": 1e9})["logged"]
        assert client("status") == {"readings": 1, "left_out": 1, "misfit": None}
        assert client("getmean") == before


def test_stalled_clients_block_nobody(script):
    with serving(script) as client, ExitStack() as stack:
        for _ in range(MOST_CLIENTS + 5):
            stack.enter_context(client.connect()).sendall(b"00000")
        never_reads = stack.enter_context(client.connect())
        never_reads.sendall(frame({"command": "getpar"}) * 300)
        assert client("ready") == "OK"
        assert client("done") == "OK"
        assert client.process.wait(30) == 0


@pytest.mark.parametrize("seed", range(25))
def test_messages_survive_being_split_anywhere(seed):
    rng = np.random.default_rng(seed)
    values = [
        {"".join(rng.choice(list('0é"\n𝜃'), n)): rng.normal(size=n).tolist()}
        for n in rng.integers(40, size=6)
    ]
    raw = [framed(json.dumps(value, ensure_ascii=False).encode()) for value in values]
    stream = b"".join(raw + list(map(frame, values)))
    cuts = [0, *sorted(rng.integers(len(stream), size=rng.integers(200))), len(stream)]

    async def exchange():
        reader = asyncio.StreamReader()

        async def feed():
            for start, end in pairwise(cuts):
                reader.feed_data(stream[start:end])
                await asyncio.sleep(0)

        async def read():
            return [json.loads(await receive(reader)) for _ in range(12)]

        return (await asyncio.gather(feed(), read()))[1]

    assert asyncio.run(exchange()) == values * 2


def test_restart_restores_the_experiment_that_newrun_returned(script, command):
    script.write_text(
        "from scipy.stats import norm\n"
        "from figures_lib import Experiment, Model\n"
        "def build(gain):\n"
        "    model = Model(lambda x, a: gain * a * x, {'a': norm()}, 0.1)\n"
        "    return Experiment(model, {'x': [1]})\n"
        "experiment = build(1)\n"
        "def newrun(message):\n"
        "    return build(message['gain']) if 'gain' in message else None\n"
    )
    with serving(script) as client:
        client("newrun", gain=10)
        client("newdat", x=[1], y=2)
    output = command("next", script, "--log", script.with_suffix(".csv"))[1]
    assert float(output.split("a = ")[1].split()[0]) == pytest.approx(0.2, abs=0.01)
    with serving(script) as client:
        assert client("getmean") == pytest.approx([0.2], abs=0.01)
        client("newrun")
        client("newdat", x=[1], y=2)
    with serving(script) as client:
        assert client("getmean") == pytest.approx([2 / 1.01], abs=0.05)
