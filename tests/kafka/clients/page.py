"""Writes docs/reference/clients.md from the records of results.rs: page.py RESULTS... PAGE

Each file of results is one line of brokers. A scenario that left no record has failed, unless
`LACKING` says why a library has no test of it.
"""

import json
import re
import sys
from pathlib import Path

LIBRARIES = [
    "Java",
    "librdkafka",
    "franz-go",
    "sarama",
    "KafkaJS",
    "aiokafka",
    "kafka-python",
]

# Each row's title, and the scenarios that must all pass for it.
ROWS = {
    "Plain producing": ["a_plain_producer_writes_with_no_producer_id"],
    "Idempotent producing": [
        "an_idempotent_producer_writes_in_sequence_with_one_producer_id"
    ],
    "Transactions with offsets": [
        "a_transaction_commits_or_aborts_its_records_and_its_offset_together"
    ],
    "`read_committed`": [
        "read_committed_stops_at_an_open_transaction_and_skips_an_aborted_one"
    ],
    "Consumer group": [
        "two_members_share_the_partitions_and_a_third_resumes_from_their_offsets"
    ],
    "Refusal": ["a_refusal_is_a_prompt_error_and_a_corrected_producer_works"],
    "Delay": [
        "an_idempotent_producer_over_budget_starts_late_with_no_error",
        "a_transactional_producer_over_budget_starts_late_with_no_error",
    ],
    "Abort after `kill -9`": [
        "a_crashed_producers_transaction_is_aborted_and_its_id_works_again"
    ],
    "TLS with PLAIN and SCRAM": ["the_proxy_knows_a_client_by_its_sasl_login"],
    "Mutual TLS": ["the_proxy_knows_a_client_by_its_certificate"],
    "`group.protocol=consumer`": [
        "members_share_and_resume_under_the_consumer_protocol"
    ],
    "Share group": ["a_share_group_takes_and_acknowledges_each_record_once"],
    "Streams, `exactly_once_v2`": [
        "streams_counts_each_word_exactly_once_across_a_crash"
    ],
    "Command-line tools": [
        "the_tools_manage_topics_and_their_configs",
        "the_tools_write_read_and_move_a_groups_offsets",
        "the_tools_load_a_topic_and_inspect_transactions",
        "the_tools_describe_the_cluster_at_the_proxys_addresses",
    ],
}

NOT_IMPLEMENTED = (
    {"sarama", "KafkaJS", "aiokafka", "kafka-python"},
    "The library does not implement it.",
)
ONLY_JAVA = (set(LIBRARIES) - {"Java"}, "It is a Java program.")
LACKING = {
    "`group.protocol=consumer`": NOT_IMPLEMENTED,
    "Share group": NOT_IMPLEMENTED,
    "Streams, `exactly_once_v2`": ONLY_JAVA,
    "Command-line tools": ONLY_JAVA,
}

FAILED = "**failed"
PAGE = """\
# Clients

`scripts/matrix` runs the scenarios in `tests/kafka/clients/` and writes this page. Each goes through the proxy to three
brokers of Apache Kafka {releases}. A cell names the lines of brokers on which the scenario passed.

{table}

{notes}

Each library keeps its default timeouts, retries and protocol versions. librdkafka is run through confluent-kafka for
Python.

Two more libraries have tests of their own, on plaintext:

- @platformatic/kafka 1.35.0 commits and aborts with a stable id. Its default id is a UUID, which `random_ids` refuses.
  It cannot start a second time with an id that the cluster has: the broker answers `PRODUCER_FENCED`.
- librdkafka 1.5.0 fails at once on a refused id, with `TRANSACTIONAL_ID_AUTHORIZATION_FAILED` and no reason. The reason
  reaches the application from librdkafka 1.5.2 and Java 2.4 on.

## What the application sees

**A delay** is a slow start and no error. The scenario's budget holds a producer back for about 12 s, so each library
is answered `COORDINATOR_LOAD_IN_PROGRESS` and asks again.

**A refusal** is an error from the producer's start, which no library retries. For a refused id it reads:

{refusals}
"""


class Table:
    def __init__(self, runs):
        self._runs = runs
        self.notes = []

    def __str__(self):
        results = [result for run in self._runs for result in run]
        versions = {result["library"]: result["version"] for result in results}
        rows = [["", *(f"{name} {versions.get(name, '')}" for name in LIBRARIES)]]
        rows.append(["---"] * len(rows[0]))
        for title in ROWS:
            rows.append([title, *(self._cell(title, name) for name in LIBRARIES)])
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)

    def _cell(self, title, library):
        lacking, reason = LACKING.get(title, ((), ""))
        if library in lacking:
            return f"no {self._note(reason)}"
        words, marks = [], []
        for run in self._runs:
            line = run[0]["kafka"].rsplit(".", 1)[0]
            own = [it for it in run if it["library"] == library]
            found = [it for it in own if it["scenario"] in ROWS[title]]
            if len(found) < len(ROWS[title]):
                words.append(f"{FAILED} on {line}**")
            elif reason := found[0]["unsupported"]:
                marks.append(self._note(f"Not on Kafka {line}: {reason}."))
            else:
                words.append(line)
        return " ".join([", ".join(words), *marks])

    def _note(self, text):
        if text not in self.notes:
            self.notes.append(text)
        return f"({self.notes.index(text) + 1})"


def refusals(results):
    for library in LIBRARIES:
        own = (result["saw"] for result in results if result["library"] == library)
        # One is enough: a library's errors differ only in the node that they name.
        if error := next(filter(None, own), None):
            # A port differs at each run, and a message may have backquotes of its own.
            error = re.sub(r"127\.0\.0\.1:\d+", "HOST:PORT", error)
            yield f"- {library}: `` {error} ``"


def main(*paths):
    *files, page = map(Path, paths)
    runs = [list(map(json.loads, file.read_text().splitlines())) for file in files]
    results = [result for run in runs for result in run]
    listed = {scenario for scenarios in ROWS.values() for scenario in scenarios}
    if unlisted := {result["scenario"] for result in results} - listed:
        sys.exit(f"page.py has no row for {', '.join(sorted(unlisted))}")
    table = Table(runs)
    text = PAGE.format(
        releases=" and of ".join(run[0]["kafka"] for run in runs),
        table=str(table),
        notes="\n".join(f"{n}. {note}" for n, note in enumerate(table.notes, 1)),
        refusals="\n".join(refusals(results)),
    )
    page.write_text(text)
    if FAILED in text:
        sys.exit(f"{page} shows failures")


if __name__ == "__main__":
    main(*sys.argv[1:])
