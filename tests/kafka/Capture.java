import io.confluent.connect.avro.AvroConverter;
import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import io.debezium.transforms.ExtractNewRecordState;
import java.io.FileReader;
import java.util.Map;
import java.util.Properties;
import java.util.function.Supplier;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.storage.Converter;

/**
 * Does what a Kafka Connect worker does with Debezium's changes, in three forms at once: each has its own topics.
 * Its arguments are the connector's properties file, the brokers and the schema registry.
 */
public class Capture {
    record Form(String name, Converter keys, Converter values) {
        static Form of(String name, Supplier<Converter> kind, Map<String, String> settings) {
            var form = new Form(name, kind.get(), kind.get());
            form.keys.configure(settings, true);
            form.values.configure(settings, false);
            return form;
        }

        void send(KafkaProducer<byte[], byte[]> producer, SourceRecord change) {
            if (change == null) {
                return;
            }
            var topic = name + "." + change.topic();
            var key = keys.fromConnectData(topic, change.keySchema(), change.key());
            var value = values.fromConnectData(topic, change.valueSchema(), change.value());
            producer.send(new ProducerRecord<>(topic, key, value));
        }
    }

    public static void main(String[] arguments) throws Exception {
        var connector = new Properties();
        connector.load(new FileReader(arguments[0]));
        var bytes = new ByteArraySerializer();
        var producer = new KafkaProducer<>(Map.<String, Object>of("bootstrap.servers", arguments[1]), bytes, bytes);
        var envelope = Form.of("envelope", JsonConverter::new, Map.of());
        var avro = Form.of("avro", AvroConverter::new, Map.of("schema.registry.url", arguments[2]));
        var flattened = Form.of("flattened", JsonConverter::new, Map.of("schemas.enable", "false"));
        var flatten = new ExtractNewRecordState<SourceRecord>();
        flatten.configure(Map.of());
        DebeziumEngine.create(Connect.class).using(connector).notifying(event -> {
            envelope.send(producer, event.value());
            avro.send(producer, event.value());
            flattened.send(producer, flatten.apply(event.value()));
            producer.flush();
        }).build().run();
    }
}
