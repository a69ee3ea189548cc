"""librdkafka behind the commands of tests/bed/src/client.rs."""

from commands import gather, serve, settings, word
from confluent_kafka import (
    OFFSET_STORED,
    Consumer,
    KafkaException,
    Producer,
    ShareConsumer,
    TopicPartition,
    libversion,
)

TIMEOUT_S = 60
# Leaves it to the library's settings when a call gives up.
NO_TIMEOUT = -1


def fields(record):
    if record.error():
        raise KafkaException(record.error())
    return record.partition(), record.offset(), record.value()


def threes(words):
    return list(zip(words[::3], words[1::3], words[2::3]))


class Driver:
    def __init__(self, timeout_s):
        self._timeout_s = timeout_s
        self._producer = None
        self._consumer = None
        self._topics = set()

    def version(self):
        return [libversion()[0]]

    def producer(self, *pairs):
        self._producer = Producer(settings(pairs))
        self._topics.clear()

    def init(self):
        self._producer.init_transactions(self._timeout_s)

    def begin(self):
        self._producer.begin_transaction()

    def send(self, topic, partition, value):
        # Without this, the first write to a topic waits for a one-second timer. Later writes
        # skip it, because it is not retried when its broker stops.
        if topic not in self._topics:
            self._producer.list_topics(topic, self._timeout_s)
            self._topics.add(topic)
        self.write(topic, partition, value)

    def write(self, *words):
        records, reports = threes(words), []
        for topic, partition, value in records:
            self._producer.produce(
                topic,
                value,
                partition=int(partition),
                on_delivery=lambda error, _: reports.append(error),
            )
        try:
            self._producer.flush(self._timeout_s)
        except SystemError as error:
            # The binding's answer to a fatal error and a delivery report in one poll.
            raise error.__cause__ from None
        # Comparing a KafkaError with None raises TypeError.
        errors = [report for report in reports if report is not None]
        if errors or len(reports) < len(records):
            raise KafkaException(*errors[:1] or ["not delivered in time"])

    def enqueue(self, topic, partition, value):
        self._producer.produce(topic, value, partition=int(partition))

    def offsets(self, topic, partition, offset):
        self._producer.send_offsets_to_transaction(
            [TopicPartition(topic, int(partition), int(offset))],
            self._consumer.consumer_group_metadata(),
            self._timeout_s,
        )

    def commit(self):
        self._producer.commit_transaction(self._timeout_s)

    def abort(self):
        self._producer.abort_transaction(self._timeout_s)

    def close(self):
        self._producer.close()

    def consumer(self, *pairs):
        self.leave()
        self._consumer = Consumer(settings(pairs) | {"fetch.wait.max.ms": 100})

    def subscribe(self, *topics):
        self._consumer.subscribe(list(topics))

    def assign(self, *words):
        def place(topic, partition, offset):
            offset = OFFSET_STORED if int(offset) < 0 else int(offset)
            return TopicPartition(topic, int(partition), offset)

        self._consumer.assign([place(*each) for each in threes(words)])

    def poll(self, count, timeout_ms):
        return gather(self._next_record, count, timeout_ms)

    def assignment(self):
        return [held.partition for held in self._consumer.assignment()]

    def checkpoint(self):
        self._consumer.commit(asynchronous=False)

    def leave(self):
        if self._consumer is not None:
            self._consumer.close()
        self._consumer = None

    def share(self, topic, *pairs):
        self._consumer = ShareConsumer(settings(pairs))
        self.subscribe(topic)

    def take(self, timeout_ms):
        records = self._consumer.poll(int(timeout_ms) / 1000)
        taken = [word(*fields(record)) for record in records]
        for error in self._consumer.commit_sync().values():
            if error is not None:
                raise error
        return taken

    def _next_record(self, left_s):
        record = self._consumer.poll(left_s)
        return None if record is None else fields(record)


if __name__ == "__main__":
    serve(Driver(TIMEOUT_S), KafkaException, lambda: Driver(NO_TIMEOUT))
