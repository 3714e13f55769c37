import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.Gson;
import java.io.File;
import java.io.FileInputStream;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.avro.file.DataFileReader;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.BinaryComparable;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.SequenceFile;
import org.apache.hadoop.io.Writable;
import org.apache.hadoop.io.compress.CompressionCodecFactory;
import org.apache.hadoop.util.ReflectionUtils;

/**
 * {@code FlumeRecords FILE...} reads each file with Hadoop or Avro, and prints one JSON object: for
 * each file a list of its kind, and then its records.
 */
public class FlumeRecords {
  static final Configuration CONF = new Configuration();

  public static void main(String[] files) throws Exception {
    var all = new TreeMap<String, List<Object>>();
    for (String file : files) {
      var records = new ArrayList<Object>();
      try (InputStream in = new FileInputStream(file)) {
        switch (new String(in.readNBytes(3), UTF_8)) {
          case "SEQ" -> readSequenceFile(file, records);
          case "Obj" -> readAvro(file, records);
          default -> readText(file, records);
        }
      }
      all.put(file, records);
    }
    System.out.write(new Gson().toJson(all).getBytes(UTF_8));
    System.out.flush();
  }

  static void readText(String file, List<Object> records) throws Exception {
    var codec = new CompressionCodecFactory(CONF).getCodec(new Path(file));
    records.add(codec == null ? "text" : "text " + codec.getClass().getSimpleName());
    try (InputStream stored = new FileInputStream(file)) {
      byte[] text = (codec == null ? stored : codec.createInputStream(stored)).readAllBytes();
      records.addAll(List.of(new String(text, UTF_8).split("(?<=\n)")));
    }
  }

  static void readSequenceFile(String file, List<Object> records) throws Exception {
    try (var reader = new SequenceFile.Reader(CONF, SequenceFile.Reader.file(new Path(file)))) {
      var codec = reader.getCompressionCodec();
      String extension = codec == null ? "" : codec.getDefaultExtension();
      String valueClass = reader.getValueClass().getSimpleName();
      records.add("sequence " + valueClass + " " + reader.getCompressionType() + extension);
      var key = new LongWritable();
      var value = (BinaryComparable) ReflectionUtils.newInstance(reader.getValueClass(), CONF);
      while (reader.next(key, (Writable) value)) {
        records.add(List.of(key.get(), new String(value.getBytes(), 0, value.getLength(), UTF_8)));
      }
    }
  }

  static void readAvro(String file, List<Object> records) throws Exception {
    try (var reader = new DataFileReader<>(new File(file), new GenericDatumReader<GenericRecord>())) {
      records.add("avro " + reader.getMetaString("avro.codec") + " " + reader.getSchema());
      for (GenericRecord event : reader) {
        var headers = new TreeMap<String, String>();
        ((Map<?, ?>) event.get("headers")).forEach((k, v) -> headers.put("" + k, "" + v));
        records.add(List.of(headers, UTF_8.decode((ByteBuffer) event.get("body")).toString()));
      }
    }
  }
}
