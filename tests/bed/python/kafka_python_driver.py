"""kafka-python behind the commands of tests/bed/src/client.rs."""

import logging

import kafka
from commands import gather, serve
from kafka.errors import KafkaError
from keywords import keywords, only_record


class Driver:
    _producer = _consumer = None

    def version(self):
        return [kafka.__version__]

    def producer(self, *pairs):
        if self._producer is not None:
            self._producer.close(timeout=0)
        self._producer = kafka.KafkaProducer(**keywords(pairs))

    def init(self):
        self._producer.init_transactions()

    def begin(self):
        self._producer.begin_transaction()

    def send(self, topic, partition, value):
        self._producer.send(topic, value.encode(), partition=int(partition)).get()

    def enqueue(self, topic, partition, value):
        self._producer.send(topic, value.encode(), partition=int(partition))

    def offsets(self, topic, partition, offset):
        where = kafka.TopicPartition(topic, int(partition))
        self._producer.send_offsets_to_transaction(
            {where: kafka.OffsetAndMetadata(int(offset), "", -1)},
            self._consumer.group_metadata(),
        )

    def commit(self):
        self._producer.commit_transaction()

    def abort(self):
        self._producer.abort_transaction()

    def close(self):
        self._producer.close()

    def consumer(self, *pairs):
        self.leave()
        self._consumer = kafka.KafkaConsumer(**keywords(pairs))

    def subscribe(self, *topics):
        # It can stall for good if it joins before it knows a topic's partitions, and a poll
        # then times out while it joins again.
        for topic in topics:
            self._consumer.partitions_for_topic(topic)
        self._consumer.subscribe(topics)

    def poll(self, count, timeout_ms):
        return gather(self._next_record, count, timeout_ms)

    def assignment(self):
        return [held.partition for held in self._consumer.assignment()]

    def checkpoint(self):
        self._consumer.commit()

    def leave(self):
        if self._consumer is not None:
            self._consumer.close()
        self._consumer = None

    def _next_record(self, left_s):
        return only_record(self._consumer.poll(timeout_ms=left_s * 1000, max_records=1))


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO)
    serve(Driver(), KafkaError)
