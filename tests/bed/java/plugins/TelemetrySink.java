import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.metrics.KafkaMetric;
import org.apache.kafka.common.metrics.MetricsReporter;
import org.apache.kafka.server.telemetry.ClientTelemetryExporter;
import org.apache.kafka.server.telemetry.ClientTelemetryExporterProvider;

/** A broker's telemetry plugin. It prints the client id and the words of each push. */
public final class TelemetrySink implements MetricsReporter, ClientTelemetryExporterProvider {
  @Override
  public ClientTelemetryExporter clientTelemetryExporter() {
    return (context, push) -> {
      String metrics = StandardCharsets.ISO_8859_1.decode(push.data().duplicate()).toString();
      String clientId = context.authorizableRequestContext().clientId();
      System.out.println("pushed by " + clientId + ": " + metrics.replaceAll("[^\\w.-]+", " "));
    };
  }

  @Override
  public void configure(Map<String, ?> configs) {}

  @Override
  public void init(List<KafkaMetric> metrics) {}

  @Override
  public void metricChange(KafkaMetric metric) {}

  @Override
  public void metricRemoval(KafkaMetric metric) {}

  @Override
  public void close() {}
}
