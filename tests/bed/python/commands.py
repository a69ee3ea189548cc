"""The line protocol of tests/bed/src/process.rs, and what the Python drivers share."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor


def settings(pairs):
    return dict(pair.split("=", 1) for pair in pairs)


def gather(next_record, count, timeout_ms):
    """`next_record` takes the seconds left, and gives (partition, offset, value) or None."""
    records = []
    deadline = time.monotonic() + int(timeout_ms) / 1000
    while len(records) < int(count) and (left_s := deadline - time.monotonic()) > 0:
        if record := next_record(left_s):
            records.append(word(*record))
    return records


def word(partition, offset, value):
    return f"{partition}:{offset}:{value.decode()}"


def one_line(error):
    return " ".join(str(error).split())


class Fleet:
    """Many drivers in one process, for tests/bed/src/fleet.rs."""

    def __init__(self, new_pod, library_error):
        self._new_pod = new_pod
        self._library_error = library_error
        self._pods = []

    def run(self, size, *words):
        size, script = int(size), "\t".join(words)
        self._pods += [self._new_pod() for _ in range(len(self._pods), size)]
        scripts = [script.replace("{pod}", str(number)) for number in range(size)]
        with ThreadPoolExecutor(size) as threads:
            return list(threads.map(self._follow, self._pods, scripts))

    def _follow(self, pod, script):
        began, failure = time.monotonic(), ""
        try:
            for step in script.split("\t&&\t"):
                command, *args = step.split("\t")
                getattr(pod, command)(*args)
        except self._library_error as error:
            failure = f" {one_line(error)}"
        return f"{(time.monotonic() - began) * 1000:.0f}{failure}"


def serve(driver, library_error, new_pod=None):
    """Any other exception is the driver's or the test's mistake, and ends the process."""
    fleet = Fleet(new_pod or type(driver), library_error)
    for line in sys.stdin:
        command, *args = line.rstrip("\n").split("\t")
        run = fleet.run if command == "fleet" else getattr(driver, command)
        try:
            reply = ["ok", *(run(*args) or [])]
        except library_error as error:
            reply = ["error", one_line(error)]
        print(*reply, sep="\t", flush=True)
    os._exit(0)
