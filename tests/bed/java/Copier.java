import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Future;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.consumer.ConsumerGroupMetadata;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serializer;

/** An application that copies a topic, behind the commands of tests/bed/src/frameworks/application.rs. */
abstract class Copier implements Commands {
  /** What each waiting thread has said. Static, since Flink serialises its operators. */
  private static final List<String> WAITING = new CopyOnWriteArrayList<>();

  private static volatile String pausePoint = "";

  /** Their stack traces. */
  final List<String> failures = new CopyOnWriteArrayList<>();

  /** Starts it, and returns while it runs. */
  abstract void copy(String input, String output, Map<String, Object> settings) throws Exception;

  @Override
  public List<String> run(String command, List<String> args) throws Exception {
    switch (command) {
      case "copy" -> copy(args.get(0), args.get(1), Driver.settings(args.subList(2, args.size())));
      case "failures" -> {
        return failures.stream().map(trace -> trace.replaceAll("\\s+", " ")).toList();
      }
      case "pause" -> pausePoint = args.get(0);
      case "waiting" -> {
        return WAITING;
      }
      case "resume" -> pausePoint = "";
      default -> throw new IllegalArgumentException("unknown command " + command);
    }
    return List.of();
  }

  static boolean pausesAt(String point) {
    return pausePoint.equals(point);
  }

  static void waitAt(String point, String note) {
    WAITING.add(note);
    while (pausesAt(point)) {
      LockSupport.parkNanos(10_000_000);
    }
    WAITING.remove(note);
  }

  /** Can wait before each call that follows a transaction's first record. It changes no outcome. */
  static final class PausingProducer<K, V> extends KafkaProducer<K, V> {
    private final String id;
    private boolean hasSent;

    PausingProducer(Map<String, Object> settings, Serializer<K> keys, Serializer<V> values) {
      super(settings, keys, values);
      id = (String) settings.get("transactional.id");
    }

    @Override
    public void beginTransaction() {
      hasSent = false;
      super.beginTransaction();
    }

    @Override
    public Future<RecordMetadata> send(ProducerRecord<K, V> record, Callback callback) {
      reach("Send");
      hasSent = true;
      return super.send(record, callback);
    }

    @Override
    public void sendOffsetsToTransaction(
        Map<TopicPartition, OffsetAndMetadata> offsets, ConsumerGroupMetadata group) {
      reach("Offsets");
      super.sendOffsetsToTransaction(offsets, group);
    }

    @Override
    public void commitTransaction() {
      reach("Commit");
      super.commitTransaction();
    }

    private void reach(String point) {
      if (hasSent && pausesAt(point)) {
        // So that the broker knows of the transaction.
        flush();
        waitAt(point, id);
      }
    }
  }
}
