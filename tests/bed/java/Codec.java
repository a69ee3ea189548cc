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
import java.util.HashMap;
import java.util.HexFormat;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.compress.Compression;
import org.apache.kafka.common.message.RequestHeaderData;
import org.apache.kafka.common.message.ResponseHeaderData;
import org.apache.kafka.common.protocol.ApiKeys;
import org.apache.kafka.common.protocol.ApiMessage;
import org.apache.kafka.common.protocol.ByteBufferAccessor;
import org.apache.kafka.common.protocol.Message;
import org.apache.kafka.common.protocol.types.RawTaggedField;
import org.apache.kafka.common.record.internal.MemoryRecords;
import org.apache.kafka.common.record.internal.SimpleRecord;
import org.apache.kafka.common.requests.RequestUtils;

/** Kafka's own encoder and decoder, as JSON, so that tests can speak every version of an API. */
public final class Codec implements Commands {
  private static final ObjectMapper JSON =
      new ObjectMapper().enable(JsonParser.Feature.ALLOW_COMMENTS);
  private static final Map<String, JsonNode> SCHEMAS = new HashMap<>();
  /** In any structure: tagged fields that no schema has, as pairs of a tag and its base64. */
  private static final String UNKNOWN_TAGS = "_tags";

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
      case "schema" -> List.of(schema(blank(api, args.get(2))).toString());
      case "encode" -> encode(api, version, args.subList(2, args.size()));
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

  /** Takes "Request" or "Response", the whole header and the body. */
  private static List<String> encode(ApiKeys api, short version, List<String> args)
      throws Exception {
    boolean isRequest = args.get(0).equals("Request");
    short headerVersion =
        isRequest ? api.requestHeaderVersion(version) : api.responseHeaderVersion(version);
    ApiMessage header = isRequest ? new RequestHeaderData() : new ResponseHeaderData();
    header = read(header, headerVersion, args.get(1));
    ApiMessage body = read(blank(api, args.get(0)), version, args.get(2));
    return hex(RequestUtils.serialize(header, headerVersion, body, version));
  }

  private static ApiMessage blank(ApiKeys api, String kind) {
    return kind.equals("Request") ? api.messageType.newRequest() : api.messageType.newResponse();
  }

  private static JsonNode schema(ApiMessage message) throws IOException {
    String name = message.getClass().getSimpleName().replaceFirst("Data$", "");
    if (!SCHEMAS.containsKey(name)) {
      try (InputStream in = Codec.class.getResourceAsStream("/common/message/" + name + ".json")) {
        SCHEMAS.put(name, JSON.readTree(in));
      }
    }
    return SCHEMAS.get(name);
  }

  private static ApiMessage read(ApiMessage blank, short version, String json) throws Exception {
    JsonNode body = JSON.readTree(json);
    dropAbsentFields(body, schema(blank), version);
    Method read = converter(blank).getMethod("read", JsonNode.class, short.class);
    ApiMessage message = (ApiMessage) read.invoke(null, body, version);
    if (body.findValue(UNKNOWN_TAGS) != null) {
      addUnknownTags(message, body);
    }
    return message;
  }

  /** Kafka's JSON converters know nothing of them. */
  private static void addUnknownTags(Object value, JsonNode json) throws Exception {
    if (value instanceof Iterable<?> items) {
      Iterator<JsonNode> each = json.elements();
      for (Object item : items) {
        addUnknownTags(item, each.next());
      }
    } else if (value instanceof Message message) {
      for (JsonNode tag : json.path(UNKNOWN_TAGS)) {
        RawTaggedField field = new RawTaggedField(tag.get(0).asInt(), tag.get(1).binaryValue());
        message.unknownTaggedFields().add(field);
      }
      for (Map.Entry<String, JsonNode> field : json.properties()) {
        if (field.getValue().isContainerNode() && !field.getKey().equals(UNKNOWN_TAGS)) {
          Object inner = message.getClass().getMethod(field.getKey()).invoke(message);
          addUnknownTags(inner, field.getValue());
        }
      }
    }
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
