"""Two workers, PostgreSQL and an S3 server finish a batch of returns while one worker is killed.

    python benchmarks/cluster.py [--conversations 200] [--at-once 20]

Needs the `cluster` extra, and `initdb`, `postgres` and `weed` on PATH (conda-forge's postgresql and
seaweedfs). Temporal is the embedded server and the model is scripted. Everything is encrypted, listens
on loopback and is deleted afterwards. The verdict comes from the shop's rows and the bucket.
"""

import argparse
import asyncio
import os
import re
import secrets
import shutil
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from datetime import date, timedelta
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from activities.shop import labels, open_shop, orders  # noqa: E402
from onlyif import Settings, connect  # noqa: E402
from onlyif.runtime import server  # noqa: E402
from onlyif.store.cipher import new_key  # noqa: E402
from onlyif.testing import MessagesServer, extracted, photo_file  # noqa: E402

HOST = "127.0.0.1"


def free_ports(count):
    with ExitStack() as held:
        return [held.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def process(command, log, ready, end=signal.SIGKILL, **options):
    """Runs `command`, and waits until its log says `ready`."""
    with log.open("wb") as output:
        started = subprocess.Popen(command, stdout=output, stderr=output, **options)
    try:
        deadline = time.monotonic() + 120
        while ready not in (text := log.read_text(errors="replace")):
            if started.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"{log.stem} did not start:\n{text[-2000:]}")
            time.sleep(0.1)
        yield started
    finally:
        started.send_signal(end)
        started.wait()


@contextmanager
def postgres():
    """Gives the variable that points the sample back ends at it."""
    (port,), password = free_ports(1), secrets.token_hex(16)
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "password").write_text(password)
        if user:
            shutil.chown(folder, user)
        make = ["initdb", "--pgdata=data", "--username=onlyif", "--pwfile=password", "--auth=scram-sha-256"]
        subprocess.run(make, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)
        run = ["postgres", "-D", "data", "-h", HOST, "-p", str(port), "-k", ""]
        with process(run, folder / "postgres.log", "ready to accept", signal.SIGQUIT, cwd=folder, user=user):
            yield {"SAMPLE_DATABASE_URL": f"postgresql+psycopg://onlyif:{password}@{HOST}:{port}/postgres"}


@contextmanager
def s3(folder):
    """Gives the variables that point the content store at it."""
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    credentials = {"AWS_ACCESS_KEY_ID": "onlyif", "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16)}
    run = ["weed", "server", "-dir=.", f"-ip={HOST}", "-master.peers=none", "-master.volumeSizeLimitMB=1024"]
    run += [
        "-volume.max=0",
        "-s3",
        "-s3.port.iceberg=0",
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    folder.mkdir()
    with process(run, folder / "s3.log", "Start Seaweed S3 API", cwd=folder, env=os.environ | credentials):
        master = {"S3_MASTER": f"{HOST}:{ports['master.port']}.{ports['master.port.grpc']}"}
        subprocess.run(
            ["sh", ROOT / "deploy/bucket.sh"],
            env=os.environ | master,
            check=True,
            timeout=60,
            capture_output=True,
        )
        yield credentials | {
            "ONLYIF_STORE_URL": "s3://content",
            "AWS_ENDPOINT_URL_S3": f"http://{HOST}:{ports['s3.port']}",
            "AWS_ALLOW_HTTP": "true",
        }


async def converse(count, at_once, workers):
    # Every fourth order is too old to return.
    ages = {str(10_000 + n): 47 if n % 4 == 3 else 5 for n in range(count)}
    rows = [
        {"id": id, "customer": "c", "item": "headphones", "electronics": True}
        | {"delivered_on": date.today() - timedelta(age)}
        for id, age in ages.items()
    ]
    with open_shop() as shop:
        await shop.write(lambda db: db.execute(orders.insert(), rows))
    client, room, photo = await connect(worker=False), asyncio.Semaphore(at_once), photo_file()
    waits, told, in_flight_at_kill = [], {}, 0
    open_now = set()

    async def say(order, *text, **more):
        began = time.monotonic()
        reply = await client.say("returns", order, *text, **more)
        waits.append(time.monotonic() - began)
        return reply

    async def customer(order):
        nonlocal in_flight_at_kill
        async with room:
            open_now.add(order)
            await say(order, "Hello, I would like to send something back")
            reply = await say(order, f"It is order {order}, and the sound crackles")
            if reply.step.name == "defect_photo":
                reply = await say(order, attach=[photo])
            told[order] = reply
            open_now.remove(order)
            if len(told) == count // 2:
                in_flight_at_kill = len(open_now)
                workers[0].kill()

    began = time.monotonic()
    errors = [e for e in await asyncio.gather(*map(customer, ages), return_exceptions=True) if e]
    seconds = time.monotonic() - began

    with open_shop() as shop:
        made = await shop.read(lambda db: db.execute(labels.select()).all())
    per_order, codes = Counter(row.order_id for row in made), {row.order_id: row.code for row in made}
    due = [order for order, age in ages.items() if age <= 30]
    stored = [order for order in due if len(await client.store.names(order, "files/")) == 1]
    faults = {
        "callers that got an error": len(errors),
        "labels missing": sum(order not in per_order for order in due),
        "labels made twice": sum(per_order.values()) - len(per_order),
        "labels outside the window": len(per_order.keys() - due),
        "customers not told their label's code": sum(
            order not in told or code not in told[order].text for order, code in codes.items()
        ),
        "photos missing from the bucket": len(due) - len(stored),
    }
    print(f"{len(told)} of {count} conversations finished in {seconds:.1f} s, {at_once} at once")
    print(f"worker 1 ended with {workers[0].poll()} while {in_flight_at_kill} were open")
    print(f"{len(waits)} turns: median {statistics.median(waits):.2f} s, slowest {max(waits):.1f} s")
    print(f"{len(made)} labels in PostgreSQL for {len(due)} orders inside the window")
    for name, number in faults.items():
        print(f"{name}: {number}")
    for error in errors[:3]:
        print(repr(error), file=sys.stderr)
    return not any(faults.values())


def read_order(request):
    order = re.search(r"It is order (\d+)", request.text)
    return extracted(order_id=order[1], symptom="crackles") if order else extracted()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--conversations", type=int, default=200)
    parser.add_argument("--at-once", type=int, default=20)
    options = parser.parse_args()
    if missing := [name for name in ("initdb", "postgres", "weed") if not shutil.which(name)]:
        sys.exit(f"Not on PATH: {', '.join(missing)}. Install conda-forge's postgresql and seaweedfs.")
    for name in list(os.environ):
        if name.startswith(("ONLYIF_", "ANTHROPIC_", "TEMPORAL_", "AWS_", "OTEL_")):
            del os.environ[name]

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        temporal = Settings(home=folder / "temporal")
        stack.callback(server.stop, temporal)
        model = stack.enter_context(MessagesServer(latency=0.1))
        model.script("extract", read_order)
        os.environ |= stack.enter_context(postgres()) | stack.enter_context(s3(folder / "s3"))
        os.environ |= {
            "TEMPORAL_ADDRESS": asyncio.run(server.ensure(temporal)).address,
            "TEMPORAL_CONFIG_FILE": os.devnull,
            "ANTHROPIC_BASE_URL": model.url,
            "ANTHROPIC_API_KEY": "scripted",
            "ONLYIF_ENCRYPTION_KEYS": new_key(),
            "ONLYIF_HOME": str(folder / "caller"),
        }
        workers = []
        for name in ("worker-1", "worker-2"):
            # Homes of their own, so that nothing is shared through the disk.
            env, log = os.environ | {"ONLYIF_HOME": str(folder / name)}, folder / f"{name}.log"
            worker = process([sys.executable, "worker.py"], log, "Worker ready", cwd=ROOT, env=env)
            workers.append(stack.enter_context(worker))
        passed = asyncio.run(converse(options.conversations, options.at_once, workers))
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
