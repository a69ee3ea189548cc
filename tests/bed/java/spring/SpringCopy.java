import java.io.IOException;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.common.utils.Utils;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.DefaultTransactionIdSuffixStrategy;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.listener.BatchMessageListener;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.listener.KafkaMessageListenerContainer;
import org.springframework.kafka.listener.MessageListener;
import org.springframework.kafka.transaction.KafkaTransactionManager;
import org.springframework.transaction.TransactionExecution;
import org.springframework.transaction.TransactionExecutionListener;

/**
 * A Spring Kafka listener that forwards each record, or each poll, in a transaction of its own. The
 * settings that start with {@code spring.} are its own, and the rest are for Kafka's clients.
 */
public final class SpringCopy extends Copier implements TransactionExecutionListener {
  /** How long the record that {@code spring.slow-value} names takes, at each try. */
  private static final long SLOW_MS = 4_000;

  private DefaultKafkaProducerFactory<String, String> producers;
  private KafkaMessageListenerContainer<String, String> container;

  private SpringCopy() {}

  public static void main(String[] args) throws IOException {
    Commands.serve(new SpringCopy());
  }

  @Override
  public List<String> run(String command, List<String> args) throws Exception {
    if (!command.equals("stop")) {
      return super.run(command, args);
    }
    // An application context that closes does the same.
    container.stop();
    producers.destroy();
    return List.of();
  }

  @Override
  void copy(String input, String output, Map<String, Object> settings) {
    String prefix = (String) settings.remove("spring.prefix");
    int maxCache = Integer.parseInt((String) settings.remove("spring.max-cache"));
    boolean batches = Boolean.parseBoolean((String) settings.remove("spring.batches"));
    Object slowValue = settings.remove("spring.slow-value");
    producers =
        new DefaultKafkaProducerFactory<>(settings) {
          @Override
          protected Producer<String, String> createRawProducer(Map<String, Object> config) {
            return new PausingProducer<>(config, new StringSerializer(), new StringSerializer());
          }
        };
    producers.setTransactionIdPrefix(prefix);
    producers.setTransactionIdSuffixStrategy(new DefaultTransactionIdSuffixStrategy(maxCache));
    KafkaTemplate<String, String> template = new KafkaTemplate<>(producers);
    KafkaTransactionManager<String, String> transactions = new KafkaTransactionManager<>(producers);
    transactions.addListener(this);

    MessageListener<String, String> listener =
        record -> {
          try {
            template.send(output, record.value()).join();
            if (record.value().equals(slowValue)) {
              Utils.sleep(SLOW_MS);
            }
          } catch (RuntimeException failure) {
            note(failure);
            throw failure;
          }
        };
    BatchMessageListener<String, String> batchListener = poll -> poll.forEach(listener::onMessage);
    ContainerProperties properties = new ContainerProperties(input);
    properties.setKafkaAwareTransactionManager(transactions);
    properties.setMessageListener(batches ? batchListener : listener);
    DefaultKafkaConsumerFactory<String, String> consumers =
        new DefaultKafkaConsumerFactory<>(
            settings, new StringDeserializer(), new StringDeserializer());
    container = new KafkaMessageListenerContainer<>(consumers, properties);
    container.start();
  }

  @Override
  public void afterBegin(TransactionExecution transaction, Throwable failure) {
    note(failure);
  }

  @Override
  public void afterCommit(TransactionExecution transaction, Throwable failure) {
    note(failure);
  }

  /** Spring reports some failed commits only as the rollback that follows them. */
  @Override
  public void afterRollback(TransactionExecution transaction, Throwable failure) {
    note(failure == null ? new IllegalStateException("rolled back") : failure);
  }

  private void note(Throwable failure) {
    if (failure != null) {
      failures.add(Utils.stackTrace(failure));
    }
  }
}
