import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.HexFormat;
import java.util.List;
import org.apache.kafka.common.compress.Compression;
import org.apache.kafka.common.message.RequestHeaderData;
import org.apache.kafka.common.message.ResponseHeaderData;
import org.apache.kafka.common.protocol.ApiKeys;
import org.apache.kafka.common.protocol.ApiMessage;
import org.apache.kafka.common.protocol.ByteBufferAccessor;
import org.apache.kafka.common.record.internal.MemoryRecords;
import org.apache.kafka.common.record.internal.SimpleRecord;
import org.apache.kafka.common.requests.RequestUtils;

/** Kafka's own encoder and decoder, as JSON, so that tests can speak every version of an API. */
public final class Codec implements Commands {
  private Codec() {}

  public static void main(String[] args) throws IOException {
    Commands.serve(new Codec());
  }

  @Override
  public List<String> run(String command, List<String> args) throws Exception {
    if (command.equals("batch")) {
      return List.of(batch(args));
    }
    ApiKeys api = ApiKeys.forId(Integer.parseInt(args.get(0)));
    short version = Short.parseShort(args.get(1));
    return switch (command) {
      case "encode" -> encode(api, version, args.subList(2, args.size()));
      case "decode" -> decode(api, version, args.get(2));
      default -> throw new IllegalArgumentException("unknown command " + command);
    };
  }

  /** Takes a correlation id, a client id and the body. */
  private static List<String> encode(ApiKeys api, short version, List<String> args)
      throws Exception {
    RequestHeaderData header =
        new RequestHeaderData()
            .setRequestApiKey(api.id)
            .setRequestApiVersion(version)
            .setCorrelationId(Integer.parseInt(args.get(0)))
            .setClientId(args.get(1));
    ApiMessage body =
        (ApiMessage)
            converter(api.messageType.newRequest())
                .getMethod("read", JsonNode.class, short.class)
                .invoke(null, new ObjectMapper().readTree(args.get(2)), version);
    ByteBuffer frame =
        RequestUtils.serialize(header, api.requestHeaderVersion(version), body, version);
    return List.of(HexFormat.of().formatHex(bytes(frame)));
  }

  private static List<String> decode(ApiKeys api, short version, String hex) throws Exception {
    ByteBufferAccessor frame = new ByteBufferAccessor(ByteBuffer.wrap(HexFormat.of().parseHex(hex)));
    ResponseHeaderData header = new ResponseHeaderData(frame, api.responseHeaderVersion(version));
    ApiMessage body = api.messageType.newResponse();
    body.read(frame, version);
    if (frame.remaining() > 0) {
      throw new IllegalStateException(frame.remaining() + " bytes after the response");
    }
    Object json =
        converter(body).getMethod("write", body.getClass(), short.class).invoke(null, body, version);
    return List.of(String.valueOf(header.correlationId()), json.toString());
  }

  /** Takes a producer id (-1 for a plain batch), an epoch, a sequence number and a value. */
  private static String batch(List<String> args) {
    long producerId = Long.parseLong(args.get(0));
    SimpleRecord record = new SimpleRecord(args.get(3).getBytes(StandardCharsets.UTF_8));
    MemoryRecords records =
        producerId < 0
            ? MemoryRecords.withRecords(Compression.NONE, record)
            : MemoryRecords.withTransactionalRecords(
                Compression.NONE,
                producerId,
                Short.parseShort(args.get(1)),
                Integer.parseInt(args.get(2)),
                record);
    return Base64.getEncoder().encodeToString(bytes(records.buffer()));
  }

  private static Class<?> converter(ApiMessage message) throws ClassNotFoundException {
    return Class.forName(message.getClass().getName() + "JsonConverter");
  }

  private static byte[] bytes(ByteBuffer buffer) {
    byte[] bytes = new byte[buffer.remaining()];
    buffer.get(bytes);
    return bytes;
  }
}
