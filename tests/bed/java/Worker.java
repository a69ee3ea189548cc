import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.Future;
import java.util.concurrent.Semaphore;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.Metric;
import org.apache.kafka.common.MetricName;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** One client under load. Each batch, and so each Produce and each Fetch, holds one record. */
abstract class Worker {
  static final int PARTITIONS = 3;
  /** About what a Produce request takes besides its one value. */
  private static final int OVERHEAD_BYTES = 160;
  /** Records in each partition of a topic that is fetched. */
  private static final int FILL = 32;

  final int number;

  Worker(int number) {
    this.number = number;
  }

  static Worker of(String work, Properties route, String topic, int bytes, String prefix, int n) {
    Properties settings = (Properties) route.clone();
    settings.put("client.id", prefix + n);
    if (work.equals("fetch")) {
      return new Reader(settings, new TopicPartition(topic, n % PARTITIONS), n);
    }
    settings.put("transactional.id", prefix + n);
    return new Writer(settings, topic, bytes, n, work.equals("transact"));
  }

  static void fill(Properties route, String topic, int bytes) throws Exception {
    try (KafkaProducer<byte[], byte[]> producer = producer((Properties) route.clone(), bytes)) {
      for (int n = 0; n < FILL * PARTITIONS; n++) {
        producer.send(record(topic, n, bytes)).get();
      }
    }
  }

  private static ProducerRecord<byte[], byte[]> record(String topic, int n, int bytes) {
    return new ProducerRecord<>(topic, n % PARTITIONS, null, new byte[bytes - OVERHEAD_BYTES]);
  }

  private static KafkaProducer<byte[], byte[]> producer(Properties settings, int bytes) {
    settings.put("acks", "all");
    settings.put("linger.ms", "0");
    settings.put("compression.type", "none");
    settings.put("batch.size", String.valueOf(bytes - OVERHEAD_BYTES + 90));
    settings.put("max.request.size", "2097152");
    return new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
  }

  void start() {}

  /** Before a run, and untimed. */
  void begin() throws Exception {}

  /** Runs `done` when the broker has answered, which may be after this returns. */
  abstract void operate(Runnable done) throws Exception;

  /** Waits for every answer. */
  void settle() throws Exception {}

  void end() {}

  abstract void close();

  abstract Map<MetricName, ? extends Metric> metrics();

  double metric(String name) {
    return metrics().values().stream()
        .filter(it -> it.metricName().name().equals(name))
        .filter(it -> !it.metricName().tags().containsKey("node-id"))
        .mapToDouble(it -> (Double) it.metricValue())
        .sum();
  }

  /** Writes inside one transaction for the whole run, or commits each record. */
  private static final class Writer extends Worker {
    /** As many as an idempotent producer may have with a broker. */
    private static final int IN_FLIGHT = 5;

    private final KafkaProducer<byte[], byte[]> producer;
    private final ProducerRecord<byte[], byte[]> record;
    private final boolean commitsEach;
    private final Semaphore room = new Semaphore(IN_FLIGHT);
    private Future<?> last;

    Writer(Properties settings, String topic, int bytes, int number, boolean commitsEach) {
      super(number);
      settings.put("transaction.timeout.ms", "300000");
      // A transaction that follows another at once is told to retry.
      settings.put("retry.backoff.ms", "1");
      producer = producer(settings, bytes);
      record = record(topic, number, bytes);
      this.commitsEach = commitsEach;
    }

    @Override
    void start() {
      producer.initTransactions();
    }

    @Override
    void begin() throws Exception {
      if (!commitsEach) {
        producer.beginTransaction();
        producer.send(record).get();
      }
    }

    @Override
    void operate(Runnable done) throws Exception {
      if (commitsEach) {
        producer.beginTransaction();
        // The client's sender thread looks for unsent records, and only then for an EndTxn. Paused
        // between the two, it sends the EndTxn first, which under protocol v2 is a fatal error.
        producer.send(record).get();
        producer.commitTransaction();
        done.run();
        return;
      }
      room.acquire();
      last =
          producer.send(
              record,
              (written, error) -> {
                done.run();
                room.release();
              });
    }

    @Override
    void settle() throws Exception {
      if (last != null) {
        last.get();
      }
    }

    @Override
    void end() {
      if (!commitsEach) {
        producer.commitTransaction();
      }
    }

    @Override
    void close() {
      producer.close();
    }

    @Override
    Map<MetricName, ? extends Metric> metrics() {
      return producer.metrics();
    }
  }

  /** Reads the same records round and round. */
  private static final class Reader extends Worker {
    private final KafkaConsumer<byte[], byte[]> consumer;
    private final TopicPartition partition;

    Reader(Properties settings, TopicPartition partition, int number) {
      super(number);
      settings.remove("group.id");
      settings.put("isolation.level", "read_committed");
      // A broker always sends one whole batch.
      settings.put("max.partition.fetch.bytes", "1");
      consumer =
          new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
      this.partition = partition;
    }

    @Override
    void start() {
      consumer.assign(List.of(partition));
      consumer.seek(partition, 0);
    }

    @Override
    void operate(Runnable done) {
      if (consumer.poll(Duration.ofSeconds(30)).isEmpty()) {
        throw new IllegalStateException("no record came from " + partition + " in 30 s");
      }
      // Short of the end, where the fetch that it has already sent would wait for more.
      if (consumer.position(partition) >= FILL - 1) {
        consumer.seek(partition, 0);
      }
      done.run();
    }

    @Override
    void close() {
      consumer.close();
    }

    @Override
    Map<MetricName, ? extends Metric> metrics() {
      return consumer.metrics();
    }
  }
}
