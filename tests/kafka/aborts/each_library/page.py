"""Writes docs/reference/straggler-clients.md from the records of results.rs: page.py RESULTS PAGE

A scenario that left no record has failed.
"""

import json
import os
import platform
import re
import sys
from pathlib import Path

HEARTBEATS = {
    "Java": "`metadata.max.age.ms`",
    "librdkafka": "`topic.metadata.refresh.interval.ms`",
    "franz-go": "`MetadataMaxAge` and `MetadataMinAge`",
    "sarama": "`Metadata.RefreshFrequency`",
    "KafkaJS": "None: `metadataMaxAge` acts only as it sends",
    "aiokafka": "`metadata_max_age_ms`",
    "kafka-python": "`metadata_max_age_ms`",
}

FROZEN = "a_frozen_producer_is_silent"
CUT_OFF = "a_producer_whose_packets_are_dropped_is_silent"
# Each column's title, its scenario through the proxy, and its direct one.
FAULTS = {
    "`kill -9`": (
        "a_killed_producer_is_disconnected",
        "a_kill_blocks_until_the_timeout",
    ),
    "SIGSTOP": (FROZEN, "a_freeze_blocks_until_the_timeout"),
    "Dropped packets": (CUT_OFF, "dropped_packets_block_until_the_timeout"),
    "Clean exit": (
        "a_producer_that_exits_aborts_or_is_disconnected",
        "an_exit_aborts_or_blocks_until_the_timeout",
    ),
    "Healthy 15 s pause": (
        "a_pause_with_a_heartbeat_commits",
        "a_pause_blocks_until_the_commit",
    ),
}
VARIATIONS = {
    "Never idle, SIGSTOP": "a_producer_that_was_never_idle_is_silent_once_frozen",
    "No heartbeat, SIGSTOP": "a_frozen_producer_with_no_heartbeat_is_left_to_no_writes",
    "Default id, `kill -9`": "a_default_client_id_does_not_hide_a_kill",
    "Default id, SIGSTOP": "a_default_client_id_does_not_hide_a_freeze",
    "Neighbour, `kill -9`": "a_living_neighbour_leaves_a_kill_to_no_writes",
    "Neighbour, SIGSTOP": "a_living_neighbour_leaves_a_freeze_to_no_writes",
}
HEALTHY = {
    "A 15 s pause, with the default client id": [
        "a_pause_with_a_default_client_id_commits"
    ],
    "A 15 s pause, with no heartbeat": [
        "a_pause_with_no_heartbeat_is_reported_and_commits"
    ],
    "A 15 s pause after steady work, which ends KafkaJS's Metadata requests": [
        "a_pause_after_steady_work_commits"
    ],
    "No heartbeat, beside a client with the same client id that has one and is then killed or frozen": [
        "an_idle_producers_heartbeat_is_not_its_neighbours",
        "a_working_producers_heartbeat_is_not_its_neighbours",
        "a_consumers_heartbeat_is_not_its_neighbours",
    ],
}
REAPING = {
    "A 70 s pause with a heartbeat, in which it closes some connections": [
        "a_pause_that_reaps_some_connections_commits"
    ],
    "A 70 s pause with none, in which it closes them all": [
        "a_pause_that_reaps_every_connection_commits"
    ],
}
# Where each library's text has the name of its error. sarama's has none.
ERROR_NAME = re.compile(r"(?:errors\.|code=|\] |^(?=\w+:))(\w+)")
# A scenario's name, which is padded to pick its coordinator, and a producer id.
NUMBERS = re.compile(r"(test|Id:|Id=)\d+x*")

FAILED = "**failed**"
PAGE = """\
# Stragglers, client by client

Which [trigger](aborts.md) catches which fault, and the seconds from the fault until a blocked `read_committed`
consumer moves. In brackets is the same with no proxy, at a `transaction.timeout.ms` of 60 s. Each producer has a
`client.id` of its own and its heartbeat setting at 1 s, under this rule:

```toml
abort_disconnected_after = "2s"
abort_silent_after = "3s"
abort_no_writes_after = "20s"
```

{faults}

- Silence counts from the last heartbeat, up to 1 s before the fault. `no_writes` counts from the last write, about
  1 s before it, and would abort a healthy pause of that length too. After `kill -9` it counts from the disconnection.
- A broker looks for timeouts every 10 s, so a direct run takes 59 to 69 s whatever the library.
- Java's `close()` aborts an open transaction, as does that of confluent-kafka for Python, through which librdkafka is
  run. librdkafka's other bindings were not tried.

## Other setups

{variations}

*Never idle* commits a few transactions each second until the fault. aiokafka, like KafkaJS, does not give its name, so
its heartbeat counts only once two beats have come with no write between them. *Default id* is alone on its host.
*Neighbour* has the default client id too, beside a working producer of the same library with a heartbeat. Only Java's
default tells the two apart, since it holds the transactional id.

## Healthy producers

{healthy}

The look-alike is an idle plain producer, a working transactional one or a consumer, and starts before or after the
producer: twelve runs for each library. The last three rows have no `abort_no_writes_after`.

## What a survivor sees

A producer that is thawed, or whose packets pass again, sends one more record and commits. No consumer ever reads any
part of its transaction. {comparison}

{errors}

## Method

`scripts/stragglers` runs the scenarios in `tests/kafka/aborts/each_library/`, up to twenty at a time, and writes this
page. Each figure is from one run, with a debug build and three brokers of Apache Kafka {kafka} at
`transaction.version` 2. The machine has {hardware}.

A producer commits one transaction, runs for 9 s so that it can show a heartbeat, and writes one record in the next.
The consumer is franz-go, and reads straight from the brokers. A test fails unless the expected trigger fires, and the
consumer moves within 1 s after its threshold, or 2 s for `kill -9` beside a neighbour.

Packets are dropped by a forwarder on loopback, in front of the proxy or, in a direct run, of the brokers. It passes
neither bytes nor closes, and keeps its sockets open. Unlike a real loss, TCP's own acknowledgements go on.
"""


class Results:
    def __init__(self, file):
        self.all = list(map(json.loads, file.read_text().splitlines()))
        self._unused = {result["scenario"] for result in self.all}

    def get(self, scenario, library):
        self._unused.discard(scenario)
        own = (it for it in self.all if it["library"] == library)
        return next((it for it in own if it["scenario"] == scenario), None)

    def version(self, library):
        return next((it["version"] for it in self.all if it["library"] == library), "")

    def errors(self, scenario, library):
        """At the next send and at commit, without the numbers that differ at each run."""
        errors = (self.get(scenario, library) or {}).get("errors", [FAILED] * 2)
        return [NUMBERS.sub(r"\1N", it or "none") for it in errors]

    def assert_all_used(self):
        if self._unused:
            sys.exit(f"page.py has no place for {', '.join(sorted(self._unused))}")


def table(titles, rows):
    rows = [titles, ["---"] * len(titles), *rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def cell(result):
    if not result:
        return FAILED
    untriggered = "commits" if "pause" in result["scenario"] else "its own abort"
    what = f"`{result['trigger']}`" if result["trigger"] else untriggered
    return f"{what} {result['seconds']:.1f}"


def faults(results):
    def row(library):
        yield f"{library} {results.version(library)}"
        yield HEARTBEATS[library]
        for proxied, direct in FAULTS.values():
            direct = results.get(direct, library)
            seconds = f"{direct['seconds']:.1f}" if direct else FAILED
            yield f"{cell(results.get(proxied, library))} ({seconds})"
        error = results.errors(FROZEN, library)[0]
        name = ERROR_NAME.search(error)
        yield f"`{name[1] if name else error}`"

    titles = ["Client", "Heartbeat setting", *FAULTS, "A survivor's next send"]
    return table(titles, map(row, HEARTBEATS))


def variations(results):
    def row(library):
        return [
            library,
            *(cell(results.get(it, library)) for it in VARIATIONS.values()),
        ]

    return table(["Client", *VARIATIONS], map(row, HEARTBEATS))


def healthy(results):
    def rows(cases, libraries, who):
        for title, scenarios in cases.items():
            found = [results.get(it, name) for it in scenarios for name in libraries]
            spared = {f"`{why}`" for it in found if it for why in it["spared"]}
            outcome = "Commits" if all(found) else FAILED
            yield [title, who, outcome, ", ".join(sorted(spared)) or "Never"]

    return table(
        ["Case", "Clients", "Outcome", "Logged as `spared`"],
        [*rows(HEALTHY, HEARTBEATS, "All"), *rows(REAPING, ["franz-go"], "franz-go")],
    )


def errors(results):
    for library in HEARTBEATS:
        send, commit = results.errors(FROZEN, library)
        if send == commit:
            yield f"- {library}, at both: `{send}`"
        else:
            yield f"- {library}, at the send: `{send}`\n  At commit: `{commit}`"


def comparison(results):
    def differs(library):
        runs = (*FAULTS["SIGSTOP"], *FAULTS["Dropped packets"])
        return len({tuple(results.errors(run, library)) for run in runs}) > 1

    if odd := list(filter(differs, HEARTBEATS)):
        return f"These are after SIGSTOP. They differ by fault, or in a direct run, for {', '.join(odd)}."
    return "The errors are the same after both faults, and after a broker's timeout in a direct run."


def hardware():
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    model = re.search(r"model name\s*: (.*)", text)
    processor = model[1] if model else platform.machine()
    return f"{os.cpu_count()} cores ({processor}), under {platform.system()}"


def main(file, page):
    results = Results(Path(file))
    text = PAGE.format(
        faults=faults(results),
        variations=variations(results),
        healthy=healthy(results),
        comparison=comparison(results),
        errors="\n".join(errors(results)),
        kafka=results.all[0]["kafka"],
        hardware=hardware(),
    )
    results.assert_all_used()
    Path(page).write_text(text)
    if FAILED in text:
        sys.exit(f"{page} shows failures")


if __name__ == "__main__":
    main(*sys.argv[1:])
