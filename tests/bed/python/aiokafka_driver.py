"""aiokafka behind the commands of tests/bed/src/client.rs."""

import asyncio
import functools
import logging
import threading

import aiokafka
from aiokafka.errors import KafkaError
from commands import gather, serve
from keywords import keywords, only_record

# It runs between commands too, for the library's heartbeats and fetches.
LOOP = asyncio.new_event_loop()


def on_loop(method):
    @functools.wraps(method)
    def wait(*args):
        return asyncio.run_coroutine_threadsafe(method(*args), LOOP).result()

    return wait


class Driver:
    _producer = _consumer = _group = None
    _started = False

    def version(self):
        return [aiokafka.__version__]

    @on_loop
    async def producer(self, *pairs):
        if self._producer is not None:
            await self._producer.stop()
        self._producer = aiokafka.AIOKafkaProducer(**keywords(pairs))
        self._started = False

    @on_loop
    async def init(self):
        await self._start()

    @on_loop
    async def begin(self):
        await self._producer.begin_transaction()

    @on_loop
    async def send(self, topic, partition, value):
        await self._start()
        await self._producer.send_and_wait(
            topic, value.encode(), partition=int(partition)
        )

    @on_loop
    async def enqueue(self, topic, partition, value):
        await self._start()
        await self._producer.send(topic, value.encode(), partition=int(partition))

    @on_loop
    async def offsets(self, topic, partition, offset):
        offsets = {aiokafka.TopicPartition(topic, int(partition)): int(offset)}
        await self._producer.send_offsets_to_transaction(offsets, self._group)

    @on_loop
    async def commit(self):
        await self._producer.commit_transaction()

    @on_loop
    async def abort(self):
        await self._producer.abort_transaction()

    @on_loop
    async def close(self):
        await self._producer.stop()

    @on_loop
    async def consumer(self, *pairs):
        await self._leave()
        options = keywords(pairs)
        self._group = options["group_id"]
        self._consumer = aiokafka.AIOKafkaConsumer(**options)

    @on_loop
    async def subscribe(self, *topics):
        self._consumer.subscribe(topics)
        await self._consumer.start()

    def poll(self, count, timeout_ms):
        return gather(self._next_record, count, timeout_ms)

    @on_loop
    async def assignment(self):
        return [held.partition for held in self._consumer.assignment()]

    @on_loop
    async def checkpoint(self):
        await self._consumer.commit()

    @on_loop
    async def leave(self):
        await self._leave()

    async def _start(self):
        """Starting asks for the producer id, so that waits for the producer's first use."""
        if not self._started:
            await self._producer.start()
            self._started = True

    async def _leave(self):
        if self._consumer is not None:
            await self._consumer.stop()
        self._consumer = None

    @on_loop
    async def _next_record(self, left_s):
        batches = await self._consumer.getmany(timeout_ms=left_s * 1000, max_records=1)
        return only_record(batches)


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO)
    threading.Thread(target=LOOP.run_forever, daemon=True).start()
    serve(Driver(), KafkaError)
