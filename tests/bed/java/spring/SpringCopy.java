import java.io.IOException;
import java.util.Map;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.common.utils.Utils;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.DefaultTransactionIdSuffixStrategy;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.listener.KafkaMessageListenerContainer;
import org.springframework.kafka.listener.MessageListener;
import org.springframework.kafka.transaction.KafkaTransactionManager;
import org.springframework.transaction.TransactionExecution;
import org.springframework.transaction.TransactionExecutionListener;

/**
 * A Spring Kafka listener that forwards each record in a transaction of its own. The settings that
 * start with {@code spring.} are for its producer factory, and the rest for Kafka's clients.
 */
public final class SpringCopy extends Copier implements TransactionExecutionListener {
  private SpringCopy() {}

  public static void main(String[] args) throws IOException {
    Commands.serve(new SpringCopy());
  }

  @Override
  void copy(String input, String output, Map<String, Object> settings) {
    String prefix = (String) settings.remove("spring.prefix");
    int maxCache = Integer.parseInt((String) settings.remove("spring.max-cache"));
    DefaultKafkaProducerFactory<String, String> producers =
        new DefaultKafkaProducerFactory<>(settings, new StringSerializer(), new StringSerializer());
    producers.setTransactionIdPrefix(prefix);
    producers.setTransactionIdSuffixStrategy(new DefaultTransactionIdSuffixStrategy(maxCache));
    KafkaTemplate<String, String> template = new KafkaTemplate<>(producers);
    KafkaTransactionManager<String, String> transactions = new KafkaTransactionManager<>(producers);
    transactions.addListener(this);

    MessageListener<String, String> listener =
        record -> {
          try {
            template.send(output, record.value()).join();
          } catch (RuntimeException failure) {
            note(failure);
            throw failure;
          }
        };
    ContainerProperties container = new ContainerProperties(input);
    container.setKafkaAwareTransactionManager(transactions);
    container.setMessageListener(listener);
    DefaultKafkaConsumerFactory<String, String> consumers =
        new DefaultKafkaConsumerFactory<>(
            settings, new StringDeserializer(), new StringDeserializer());
    new KafkaMessageListenerContainer<>(consumers, container).start();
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
