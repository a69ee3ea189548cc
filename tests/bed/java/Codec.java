import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.io.InputStream;
import java.lang.reflect.Method;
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
  private static final ObjectMapper JSON =
      new ObjectMapper().enable(JsonParser.Feature.ALLOW_COMMENTS);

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
      case "request" -> request(api, version, args.subList(2, args.size()));
      case "response" -> response(api, version, args.subList(2, args.size()));
      case "decode" -> decode(api, version, args.get(2));
      default -> throw new IllegalArgumentException("unknown command " + command);
    };
  }

  /** Takes a correlation id, a client id and the body. */
  private static List<String> request(ApiKeys api, short version, List<String> args)
      throws Exception {
    RequestHeaderData header =
        new RequestHeaderData()
            .setRequestApiKey(api.id)
            .setRequestApiVersion(version)
            .setCorrelationId(Integer.parseInt(args.get(0)))
            .setClientId(args.get(1));
    ApiMessage body = read(api.messageType.newRequest(), version, args.get(2));
    return hex(RequestUtils.serialize(header, api.requestHeaderVersion(version), body, version));
  }

  /** Takes a correlation id and the body. */
  private static List<String> response(ApiKeys api, short version, List<String> args)
      throws Exception {
    ResponseHeaderData header =
        new ResponseHeaderData().setCorrelationId(Integer.parseInt(args.get(0)));
    ApiMessage body = read(api.messageType.newResponse(), version, args.get(1));
    return hex(RequestUtils.serialize(header, api.responseHeaderVersion(version), body, version));
  }

  private static ApiMessage read(ApiMessage blank, short version, String json) throws Exception {
    String name = blank.getClass().getSimpleName().replaceFirst("Data$", "");
    JsonNode body = JSON.readTree(json);
    try (InputStream schema = Codec.class.getResourceAsStream("/common/message/" + name + ".json")) {
      dropAbsentFields(body, JSON.readTree(schema), version);
    }
    Method read = converter(blank).getMethod("read", JsonNode.class, short.class);
    return (ApiMessage) read.invoke(null, body, version);
  }

  /** So that one body can serve for every version. */
  private static void dropAbsentFields(JsonNode value, JsonNode schema, short version) {
    if (value.isArray()) {
      value.forEach(item -> dropAbsentFields(item, schema, version));
    }
    if (!(value instanceof ObjectNode object)) {
      return;
    }
    for (JsonNode field : schema.path("fields")) {
      String name = field.get("name").asText();
      name = Character.toLowerCase(name.charAt(0)) + name.substring(1);
      String[] range = field.get("versions").asText().replace("+", "-32767").split("-");
      if (version < Short.parseShort(range[0]) || version > Short.parseShort(range[range.length - 1])) {
        object.remove(name);
      }
      dropAbsentFields(object.path(name), field, version);
    }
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

  private static List<String> hex(ByteBuffer buffer) {
    return List.of(HexFormat.of().formatHex(bytes(buffer)));
  }

  private static byte[] bytes(ByteBuffer buffer) {
    byte[] bytes = new byte[buffer.remaining()];
    buffer.get(bytes);
    return bytes;
  }
}
