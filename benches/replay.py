#!/usr/bin/env python3
"""Measures `policy replay` and `policy suggest` on audit logs that it generates.

Each kind of log is written at the full size, and at a tenth of it. The longer log covers ten times
as many days. A command that is linear therefore shows a ratio of about ten.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
POLICY = str(REPOSITORY / "policies/recommended.toml")
COMMANDS = {"replay": ["replay", POLICY], "suggest": ["suggest"]}
BEGINNING = datetime(2026, 11, 2, tzinfo=UTC).timestamp()
TEAMS = [
    f"{domain}-{role}"
    for domain in [
        "orders",
        "billing",
        "search",
        "fraud",
        "catalog",
        "ledger",
        "returns",
        "pricing",
    ]
    for role in ["api", "batch", "events", "reports", "platform"]
]


@dataclass
class Start:
    principal: str
    source: str
    client_id: str
    transactional_id: str | None = None
    known: bool = False
    holder: dict[str, object] | None = None
    timeout_ms: int = 60_000
    count: int = 1

    def line(self, time: float) -> str:
        record = {
            "version": 1,
            "time": f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%S.%fZ}",
            "event": "start",
            "policy_hash": "8e5dc6acaec8c230",
            "transactional_id": self.transactional_id,
            "principal": self.principal,
            "source": self.source,
            "client_id": self.client_id,
            "timeout_ms": self.transactional_id and self.timeout_ms,
            "recovering": False,
            "known": self.known,
            "by_holder": False,
            "holder": self.holder,
            "committer": self.transactional_id and "unknown",
            "rule": "default",
            "mode": "observe",
            "verdict": "admit",
            "reason": None,
            "held_ms": 0,
            "outcome": "granted",
            "count": self.count,
            "span_ms": 300 * (self.count - 1),
        }
        return json.dumps(record, separators=(",", ":")) + "\n"


def new_uuid(dice: random.Random) -> str:
    return str(uuid.UUID(int=dice.getrandbits(128), version=4))


def host(dice: random.Random, team: str) -> str:
    return f"10.{TEAMS.index(team)}.{dice.randrange(4)}.{dice.randrange(1, 250)}"


def mixed(dice: random.Random) -> Iterator[Start]:
    """Gives the starts of forty teams, among which are frameworks and offenders."""
    stable: set[str] = set()
    checkpoint = 0
    while True:
        team = dice.choice(TEAMS)
        source, kind = host(dice, team), dice.random()
        if kind < 0.35:
            yield Start(team, source, f"producer-{dice.randrange(1, 9)}")
        elif kind < 0.40:
            yield Start(TEAMS[0], host(dice, TEAMS[0]), "rdkafka", count=3)
        elif kind < 0.70:
            name = f"{team}-writer-{dice.randrange(50)}"
            start = Start(team, source, f"producer-{name}", name, known=name in stable)
            if start.known and dice.random() < 0.2:
                start.holder = {
                    "principal": team,
                    "source": host(dice, team),
                    "client_id": start.client_id,
                    "idle_ms": dice.randrange(30_000),
                }
            stable.add(name)
            yield start
        elif kind < 0.73:
            checkpoint += 1
            for subtask in range(4):
                yield Start(
                    TEAMS[2],
                    f"10.2.0.{subtask + 1}",
                    f"producer-clicks-sink-{subtask}-1",
                    f"clicks-sink-{subtask}-{checkpoint}",
                    timeout_ms=3_600_000,
                )
        elif kind < 0.80:
            process = f"{team}-stream-{new_uuid(dice)}"
            client_id = f"{process}-StreamThread-1-producer"
            yield Start(team, source, client_id, f"{process}-1", timeout_ms=10_000)
        elif kind < 0.85:
            yield Start(team, source, "sarama", f"webhook-{dice.randrange(4_000_000)}")
        else:
            name = f"{team}-job-{new_uuid(dice)}"
            yield Start(team, source, f"producer-{name}", name)


def unique(dice: random.Random) -> Iterator[Start]:
    """Gives starts that each have a new UUID in their id, and another in their client id."""
    while True:
        team = dice.choice(TEAMS)
        client_id, name = f"worker-{new_uuid(dice)}", f"checkout-{new_uuid(dice)}"
        yield Start(team, host(dice, team), client_id, name)


@dataclass
class Log:
    starts: Callable[[random.Random], Iterator[Start]]
    lines_per_second: float

    def write(self, path: Path, size: int) -> int:
        """Writes `size` bytes, and gives the number of lines."""
        dice, time, lines = random.Random(1), BEGINNING, 0
        with path.open("w") as file:
            for start in self.starts(dice):
                time += dice.expovariate(self.lines_per_second)
                size -= file.write(start.line(time))
                lines += 1
                if size <= 0:
                    break
        return lines


LOGS = {"mixed": Log(mixed, 1), "unique": Log(unique, 10)}


@dataclass
class Cost:
    cpu_seconds: float
    peak_mib: float


def measure(binary: Path, arguments: list[str], log: Path) -> Cost:
    with tempfile.TemporaryFile("w+") as errors:
        command = [str(binary), "policy", *arguments, str(log)]
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
        errors.seek(0)
        # `replay` exits with 1 when a client would fare worse.
        if os.waitstatus_to_exitcode(status) not in (0, 1):
            sys.exit(f"{' '.join(command)} failed:\n{errors.read()}")
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return Cost(
        usage.ru_utime + usage.ru_stime, usage.ru_maxrss * bytes_per_unit / 2**20
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--megabytes", type=int, default=1_000, help="the longer log's size"
    )
    parser.add_argument("--binary", type=Path, help="measure this, and build nothing")
    parser.add_argument("--only", choices=LOGS, help="measure one kind of log")
    flags = parser.parse_args()
    if not flags.binary:
        build = ["cargo", "build", "--release", "--bin", "fencepost"]
        subprocess.run(build, cwd=REPOSITORY, check=True)
    binary = flags.binary or REPOSITORY / "target/release/fencepost"

    print("| Log | Lines | Command | CPU | Over a tenth of the log | Peak memory |")
    print("|---|---|---|---|---|---|")
    for kind in [flags.only] if flags.only else LOGS:
        with tempfile.TemporaryDirectory() as folder:
            short, long = Path(folder, "short.log"), Path(folder, "long.log")
            LOGS[kind].write(short, flags.megabytes * 100_000)
            lines = LOGS[kind].write(long, flags.megabytes * 1_000_000)
            for name, arguments in COMMANDS.items():
                tenth, whole = (
                    measure(binary, arguments, log) for log in (short, long)
                )
                ratio = whole.cpu_seconds / tenth.cpu_seconds
                print(
                    f"| `{kind}` | {lines:,} | `{name}` | {whole.cpu_seconds:.1f} s "
                    f"| {ratio:.1f} | {whole.peak_mib:.0f} MiB |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
