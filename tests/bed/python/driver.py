"""librdkafka behind the commands of tests/bed/src/client.rs."""

import os
import sys
import time

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

TIMEOUT_S = 60


def settings(pairs):
    return dict(pair.split("=", 1) for pair in pairs)


class Driver:
    def __init__(self):
        self._producer = None
        self._consumer = None

    def producer(self, *pairs):
        self._producer = Producer(settings(pairs))

    def init(self):
        self._producer.init_transactions(TIMEOUT_S)

    def begin(self):
        self._producer.begin_transaction()

    def send(self, topic, partition, value):
        reports = []
        # Without this, the first write to a topic waits for a one-second timer.
        self._producer.list_topics(topic, TIMEOUT_S)
        self._producer.produce(
            topic,
            value,
            partition=int(partition),
            on_delivery=lambda error, _: reports.append(error),
        )
        self._producer.flush(TIMEOUT_S)
        if reports != [None]:
            raise KafkaException(*reports or ["not delivered in time"])

    def offsets(self, topic, partition, offset):
        self._producer.send_offsets_to_transaction(
            [TopicPartition(topic, int(partition), int(offset))],
            self._consumer.consumer_group_metadata(),
            TIMEOUT_S,
        )

    def commit(self):
        self._producer.commit_transaction(TIMEOUT_S)

    def abort(self):
        self._producer.abort_transaction(TIMEOUT_S)

    def consumer(self, *pairs):
        if self._consumer is not None:
            self._consumer.close()
        self._consumer = Consumer(settings(pairs) | {"fetch.wait.max.ms": 100})

    def subscribe(self, *topics):
        self._consumer.subscribe(list(topics))

    def poll(self, count, timeout_ms):
        records = []
        deadline = time.monotonic() + int(timeout_ms) / 1000
        while len(records) < int(count) and time.monotonic() < deadline:
            record = self._consumer.poll(0.05)
            if record is None:
                continue
            if record.error():
                raise KafkaException(record.error())
            value = record.value().decode()
            records.append(f"{record.partition()}:{record.offset()}:{value}")
        return records


def main():
    driver = Driver()
    for line in sys.stdin:
        command, *args = line.rstrip("\n").split("\t")
        try:
            reply = ["ok", *(getattr(driver, command)(*args) or [])]
        except KafkaException as error:
            reply = ["error", " ".join(str(error).split())]
        print(*reply, sep="\t", flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
