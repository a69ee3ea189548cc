import java.io.IOException;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Utils;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;

/**
 * A Kafka Streams application without state, behind the commands of
 * tests/bed/src/frameworks/application.rs.
 */
public final class StreamsCopy implements Commands {
  private final List<String> failures = new CopyOnWriteArrayList<>();

  private StreamsCopy() {}

  public static void main(String[] args) throws IOException {
    Commands.serve(new StreamsCopy());
  }

  @Override
  public List<String> run(String command, List<String> args) {
    switch (command) {
      case "copy" -> copy(args.get(0), args.get(1), args.subList(2, args.size()));
      case "failures" -> {
        return failures.stream().map(trace -> trace.replaceAll("\\s+", " ")).toList();
      }
      default -> throw new IllegalArgumentException("unknown command " + command);
    }
    return List.of();
  }

  private void copy(String input, String output, List<String> settings) {
    StreamsBuilder builder = new StreamsBuilder();
    builder.stream(input, Consumed.with(Serdes.String(), Serdes.String()))
        .to(output, Produced.with(Serdes.String(), Serdes.String()));
    KafkaStreams streams =
        new KafkaStreams(builder.build(), new StreamsConfig(Driver.settings(settings)));
    streams.setUncaughtExceptionHandler(
        failure -> {
          failures.add(Utils.stackTrace(failure));
          return StreamThreadExceptionResponse.SHUTDOWN_CLIENT;
        });
    streams.start();
  }
}
