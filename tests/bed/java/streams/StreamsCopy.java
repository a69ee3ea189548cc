import java.io.IOException;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Utils;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.processor.internals.DefaultKafkaClientSupplier;

/** A Kafka Streams application without state. */
public final class StreamsCopy extends Copier {
  private KafkaStreams streams;

  private StreamsCopy() {}

  public static void main(String[] args) throws IOException {
    Commands.serve(new StreamsCopy());
  }

  @Override
  public List<String> run(String command, List<String> args) throws Exception {
    if (!command.equals("stop")) {
      return super.run(command, args);
    }
    streams.close();
    return List.of();
  }

  @Override
  void copy(String input, String output, Map<String, Object> settings) {
    StreamsBuilder builder = new StreamsBuilder();
    builder.stream(input, Consumed.with(Serdes.String(), Serdes.String()))
        .to(output, Produced.with(Serdes.String(), Serdes.String()));
    DefaultKafkaClientSupplier clients =
        new DefaultKafkaClientSupplier() {
          @Override
          public Producer<byte[], byte[]> getProducer(Map<String, Object> config) {
            return new PausingProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer());
          }
        };
    streams = new KafkaStreams(builder.build(), new StreamsConfig(settings), clients);
    streams.setUncaughtExceptionHandler(
        failure -> {
          failures.add(Utils.stackTrace(failure));
          // This is what Streams does without a handler.
          return StreamThreadExceptionResponse.SHUTDOWN_CLIENT;
        });
    streams.start();
  }
}
