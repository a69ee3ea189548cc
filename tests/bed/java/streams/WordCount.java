import java.io.IOException;
import java.util.List;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Produced;

/**
 * A Kafka Streams application with a repartition topic, a store and its changelog, behind the one
 * command of tests/bed/src/frameworks/streams.rs.
 */
public final class WordCount implements Commands {
  private WordCount() {}

  public static void main(String[] args) throws IOException {
    Commands.serve(new WordCount());
  }

  @Override
  public List<String> run(String command, List<String> args) {
    if (!command.equals("count")) {
      throw new IllegalArgumentException("unknown command " + command);
    }
    StreamsBuilder builder = new StreamsBuilder();
    builder.stream(args.get(0), Consumed.with(Serdes.String(), Serdes.String()))
        .groupBy((key, word) -> word, Grouped.with(Serdes.String(), Serdes.String()))
        .count()
        .toStream()
        .mapValues((word, count) -> word + "=" + count)
        .to(args.get(1), Produced.with(Serdes.String(), Serdes.String()));
    StreamsConfig config = new StreamsConfig(Driver.settings(args.subList(2, args.size())));
    new KafkaStreams(builder.build(), config).start();
    return List.of();
  }
}
