"""An old librdkafka behind some of the commands of tests/bed/src/client.rs.

Its binding was not built for today's Python, so this calls the C library. The argument is the
folder into which the binding's wheel was unpacked.
"""

import ctypes
import sys
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path

from commands import serve, settings

TIMEOUT_MS = 30_000
PRODUCER, CONSUMER = 0, 1
COPY_THE_VALUE = 2
ANY_PARTITION = -1
# A record's value or key is a pointer and a length.
BYTES = (c_char_p, c_size_t)
# These are each function's result and arguments.
SIGNATURES = {
    "rd_kafka_version_str": (c_char_p,),
    "rd_kafka_conf_new": (c_void_p,),
    "rd_kafka_conf_set": (c_int, c_void_p, c_char_p, c_char_p, c_char_p, c_size_t),
    "rd_kafka_new": (c_void_p, c_int, c_void_p, c_char_p, c_size_t),
    "rd_kafka_destroy": (None, c_void_p),
    "rd_kafka_init_transactions": (c_void_p, c_void_p, c_int),
    "rd_kafka_begin_transaction": (c_void_p, c_void_p),
    "rd_kafka_commit_transaction": (c_void_p, c_void_p, c_int),
    "rd_kafka_topic_new": (c_void_p, c_void_p, c_char_p, c_void_p),
    "rd_kafka_topic_destroy": (None, c_void_p),
    "rd_kafka_produce": (c_int, c_void_p, c_int, c_int, *BYTES, *BYTES, c_void_p),
    "rd_kafka_flush": (c_int, c_void_p, c_int),
    "rd_kafka_topic_partition_list_new": (c_void_p, c_int),
    "rd_kafka_topic_partition_list_add": (c_void_p, c_void_p, c_char_p, c_int),
    "rd_kafka_subscribe": (c_int, c_void_p, c_void_p),
    "rd_kafka_err2name": (c_char_p, c_int),
    "rd_kafka_error_name": (c_char_p, c_void_p),
    "rd_kafka_error_string": (c_char_p, c_void_p),
}


class KafkaError(Exception):
    pass


class Driver:
    def __init__(self, folder: str) -> None:
        (path,) = Path(folder).rglob("librdkafka*.so.1")
        self._library = ctypes.CDLL(path)
        for name, (result, *arguments) in SIGNATURES.items():
            function = getattr(self._library, name)
            function.restype, function.argtypes = result, arguments
        self._producer = None
        self._consumer = None

    def version(self) -> list[str]:
        return [self._library.rd_kafka_version_str().decode()]

    def producer(self, *pairs: str) -> None:
        self._producer = self._new_client(PRODUCER, pairs)

    def init(self) -> None:
        self._check(
            self._library.rd_kafka_init_transactions(self._producer, TIMEOUT_MS)
        )

    def begin(self) -> None:
        self._check(self._library.rd_kafka_begin_transaction(self._producer))

    def send(self, topic: str, partition: str, value: str) -> None:
        """Waits until the write has ended. Only a commit tells whether it has succeeded."""
        library, data = self._library, value.encode()
        handle = library.rd_kafka_topic_new(self._producer, topic.encode(), None)
        failed = library.rd_kafka_produce(
            handle, int(partition), COPY_THE_VALUE, data, len(data), None, 0, None
        )
        library.rd_kafka_topic_destroy(handle)
        if failed:
            raise KafkaError("the producer did not take the record")
        self._check_code(library.rd_kafka_flush(self._producer, TIMEOUT_MS))

    def commit(self) -> None:
        self._check(
            self._library.rd_kafka_commit_transaction(self._producer, TIMEOUT_MS)
        )

    def close(self) -> None:
        self._library.rd_kafka_destroy(self._producer)

    def consumer(self, *pairs: str) -> None:
        self._consumer = self._new_client(CONSUMER, pairs)

    def subscribe(self, topic: str) -> None:
        library = self._library
        topics = library.rd_kafka_topic_partition_list_new(1)
        library.rd_kafka_topic_partition_list_add(topics, topic.encode(), ANY_PARTITION)
        self._check_code(library.rd_kafka_subscribe(self._consumer, topics))

    def leave(self) -> None:
        self._library.rd_kafka_destroy(self._consumer)

    def _new_client(self, role: int, pairs: tuple[str, ...]) -> int:
        library, why = self._library, ctypes.create_string_buffer(512)
        config = library.rd_kafka_conf_new()
        for key, value in settings(pairs).items():
            pair = key.encode(), value.encode()
            if library.rd_kafka_conf_set(config, *pair, why, len(why)):
                raise KafkaError(why.value.decode())
        if client := library.rd_kafka_new(role, config, why, len(why)):
            return client
        raise KafkaError(why.value.decode())

    def _check(self, error: int | None) -> None:
        if error:
            name = self._library.rd_kafka_error_name(error).decode()
            raise KafkaError(
                f"{name}: {self._library.rd_kafka_error_string(error).decode()}"
            )

    def _check_code(self, code: int) -> None:
        if code:
            raise KafkaError(self._library.rd_kafka_err2name(code).decode())


if __name__ == "__main__":
    serve(Driver(sys.argv[1]), KafkaError)
