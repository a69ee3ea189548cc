import java.io.IOException;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** The Java client behind the commands of tests/bed/src/client.rs. */
public final class Driver implements Commands {
  private final Fleet fleet = new Fleet();
  private KafkaProducer<String, String> producer;
  private KafkaConsumer<String, String> consumer;
  private ShareMember shareMember;

  Driver() {}

  public static void main(String[] args) throws IOException {
    Commands.serve(new Driver());
  }

  @Override
  public List<String> run(String command, List<String> args) throws Exception {
    switch (command) {
      case "version" -> {
        Properties build = new Properties();
        build.load(KafkaProducer.class.getResourceAsStream("/kafka/kafka-version.properties"));
        return List.of(build.getProperty("version"));
      }
      case "producer" -> {
        if (producer != null) {
          producer.close(Duration.ZERO);
        }
        producer =
            new KafkaProducer<>(settings(args), new StringSerializer(), new StringSerializer());
      }
      case "init" -> producer.initTransactions();
      case "begin" -> producer.beginTransaction();
      case "send" -> producer.send(record(args)).get();
      case "enqueue" -> producer.send(record(args));
      case "write" -> write(args);
      case "offsets" ->
          producer.sendOffsetsToTransaction(
              Map.of(partition(args), new OffsetAndMetadata(Long.parseLong(args.get(2)))),
              consumer.groupMetadata());
      case "commit" -> producer.commitTransaction();
      case "abort" -> producer.abortTransaction();
      case "close" -> producer.close();
      case "consumer" -> {
        leave();
        Map<String, Object> settings = settings(args);
        settings.putIfAbsent("max.poll.records", 1);
        consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
      }
      case "subscribe" -> consumer.subscribe(args);
      case "assign" -> assign(args);
      case "poll" -> {
        return poll(Integer.parseInt(args.get(0)), Long.parseLong(args.get(1)));
      }
      case "assignment" -> {
        return consumer.assignment().stream().map(held -> "" + held.partition()).toList();
      }
      case "checkpoint" -> consumer.commitSync();
      case "leave" -> leave();
      case "share" ->
          shareMember = new ShareMember(args.get(0), settings(args.subList(1, args.size())));
      case "take" -> {
        return shareMember.take(Duration.ofMillis(Long.parseLong(args.get(0))));
      }
      case "fleet" -> {
        return fleet.run(Driver::new, args);
      }
      default -> throw new IllegalArgumentException("unknown command " + command);
    }
    return List.of();
  }

  /** Takes a topic, a partition and a value for each record, and waits for them all. */
  private void write(List<String> args) throws Exception {
    List<Future<?>> sent = new ArrayList<>();
    for (int at = 0; at < args.size(); at += 3) {
      sent.add(producer.send(record(args.subList(at, at + 3))));
    }
    for (Future<?> answer : sent) {
      answer.get();
    }
  }

  /** Takes a topic, a partition and an offset for each. A negative one stands for the group's. */
  private void assign(List<String> args) {
    Map<TopicPartition, Long> offsets = new HashMap<>();
    for (int at = 0; at < args.size(); at += 3) {
      offsets.put(partition(args.subList(at, at + 3)), Long.parseLong(args.get(at + 2)));
    }
    consumer.assign(offsets.keySet());
    offsets.values().removeIf(offset -> offset < 0);
    offsets.forEach(consumer::seek);
  }

  private List<String> poll(int count, long timeoutMs) {
    List<String> records = new ArrayList<>();
    Instant deadline = Instant.now().plusMillis(timeoutMs);
    while (records.size() < count && Instant.now().isBefore(deadline)) {
      consumer.poll(Duration.ofMillis(50)).forEach(record -> records.add(word(record)));
    }
    return records;
  }

  private void leave() {
    if (consumer != null) {
      consumer.close();
    }
    consumer = null;
  }

  static String word(ConsumerRecord<String, String> record) {
    return record.partition() + ":" + record.offset() + ":" + record.value();
  }

  private static ProducerRecord<String, String> record(List<String> args) {
    return new ProducerRecord<>(args.get(0), Integer.valueOf(args.get(1)), null, args.get(2));
  }

  private static TopicPartition partition(List<String> args) {
    return new TopicPartition(args.get(0), Integer.parseInt(args.get(1)));
  }

  static Map<String, Object> settings(List<String> pairs) {
    Map<String, Object> settings = new HashMap<>();
    for (String pair : pairs) {
      String[] parts = pair.split("=", 2);
      settings.put(parts[0], parts[1]);
    }
    return settings;
  }
}
