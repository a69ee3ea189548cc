import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.sink.TransactionNamingStrategy;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.core.execution.SavepointFormatType;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.util.ExceptionUtils;

/**
 * A Flink job with the exactly-once Kafka sink, in a MiniCluster. The settings that start with
 * {@code job.} are its own, and the rest are Flink's.
 */
public final class FlinkCopy extends Copier {
  private JobClient client;

  private FlinkCopy() {}

  public static void main(String[] args) throws IOException {
    Commands.serve(new FlinkCopy());
  }

  /** The command {@code stop} replies with the path of its savepoint. */
  @Override
  public List<String> run(String command, List<String> args) throws Exception {
    if (!command.equals("stop")) {
      return super.run(command, args);
    }
    return List.of(client.stopWithSavepoint(false, null, SavepointFormatType.CANONICAL).get());
  }

  @Override
  void copy(String input, String output, Map<String, Object> settings) throws Exception {
    Configuration config = new Configuration();
    settings.forEach((key, value) -> config.setString(key, value.toString()));
    StreamExecutionEnvironment job = StreamExecutionEnvironment.createLocalEnvironment(config);
    job.fromSource(source(input, config), WatermarkStrategy.noWatermarks(), "input")
        .uid("input")
        .transform("pause", Types.STRING, new Pause())
        .uid("pause")
        .sinkTo(sink(output, config))
        .uid("output");
    client = job.executeAsync();
    client
        .getJobExecutionResult()
        .whenComplete((result, failure) -> failures.add(ExceptionUtils.stringifyException(failure)));
  }

  private static KafkaSource<String> source(String topic, Configuration config) {
    return KafkaSource.<String>builder()
        .setBootstrapServers(config.getString("job.bootstrap", null))
        .setTopics(topic)
        .setValueOnlyDeserializer(new SimpleStringSchema())
        .build();
  }

  private static KafkaSink<String> sink(String topic, Configuration config) {
    Properties producer = new Properties();
    String timeout = config.getString("job.transaction-timeout-ms", null);
    if (timeout != null) {
      producer.setProperty("transaction.timeout.ms", timeout);
    }
    return KafkaSink.<String>builder()
        .setKafkaProducerConfig(producer)
        .setBootstrapServers(config.getString("job.bootstrap", null))
        .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
        .setTransactionalIdPrefix(config.getString("job.prefix", null))
        .setTransactionNamingStrategy(
            TransactionNamingStrategy.valueOf(config.getString("job.naming", null)))
        .setRecordSerializer(
            KafkaRecordSerializationSchema.<String>builder()
                .setTopic(topic)
                .setValueSerializationSchema(new SimpleStringSchema())
                .build())
        .build();
  }

  /**
   * Can stop every subtask just after its snapshot for one checkpoint. Other threads complete the
   * checkpoint, but the committer shares the stopped one, and so never hears of it.
   */
  private static final class Pause extends AbstractStreamOperator<String>
      implements OneInputStreamOperator<String, String> {
    private static final long serialVersionUID = 1;
    private static final String POINT = "Checkpoint";

    /** The first subtask to reach a checkpoint decides for all. */
    private static final Map<Long, Boolean> STOPS = new ConcurrentHashMap<>();

    private boolean hasRecords;

    @Override
    public void processElement(StreamRecord<String> record) {
      hasRecords = true;
      output.collect(record);
    }

    @Override
    public void prepareSnapshotPreBarrier(long checkpoint) {
      if (STOPS.computeIfAbsent(checkpoint, key -> hasRecords && pausesAt(POINT))) {
        // Mail is read in order, once the snapshot is taken, and before any more input.
        getContainingTask()
            .getMailboxExecutorFactory()
            .createExecutor(0)
            .execute(() -> waitAt(POINT, Long.toString(checkpoint)), "pause");
      }
      hasRecords = false;
    }
  }
}
