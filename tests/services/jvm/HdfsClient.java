import com.google.gson.Gson;
import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.FileNotFoundException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.FsShell;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.protocol.LocatedBlock;
import org.apache.hadoop.hdfs.tools.DFSAdmin;
import org.apache.hadoop.hdfs.tools.DFSHAAdmin;
import org.apache.hadoop.hdfs.tools.ECAdmin;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.util.Tool;
import org.apache.hadoop.util.ToolRunner;

/**
 * Hadoop's own client, kept running to save a JVM for each call. Arguments: PORT [PRINCIPAL KEYTAB].
 * A connection brings one command as a JSON array, and gets {"result": ...} or {"error": ...}.
 */
public class HdfsClient {
  static final Configuration CONF = new HdfsConfiguration();

  public static void main(String[] arguments) throws Exception {
    if (arguments.length > 1) {
      UserGroupInformation.loginUserFromKeytab(arguments[1], arguments[2]);
    }
    Gson json = new Gson();
    int port = Integer.parseInt(arguments[0]);
    ServerSocket server = new ServerSocket(port, 16, InetAddress.getLoopbackAddress());
    while (true) {
      try (Socket caller = server.accept()) {
        var text = new InputStreamReader(caller.getInputStream(), StandardCharsets.UTF_8);
        String line = new BufferedReader(text).readLine();
        if (line == null) {
          continue;
        }
        Object answer;
        try {
          answer = Map.of("result", run(json.fromJson(line, String[].class)));
        } catch (Exception error) {
          answer = Map.of("error", error.toString());
        }
        caller.getOutputStream().write(json.toJson(answer).getBytes(StandardCharsets.UTF_8));
      }
    }
  }

  static Object run(String[] command) throws Exception {
    String[] rest = Arrays.copyOfRange(command, 1, command.length);
    switch (command[0]) {
      case "fs":
        return tool(FsShell::new, rest);
      case "dfsadmin":
        return tool(DFSAdmin::new, rest);
      case "haadmin":
        return tool(DFSHAAdmin::new, rest);
      case "ec":
        return tool(() -> new ECAdmin(CONF), rest);
      default:
    }
    Path path = new Path(rest[0]);
    // A client of its own, since one remembers the DataNodes that it has seen fail.
    DistributedFileSystem fs = (DistributedFileSystem) FileSystem.newInstance(path.toUri(), CONF);
    try (fs) {
      if (command[0].equals("recover-lease")) {
        return fs.recoverLease(path);
      }
      List<Object> found = new ArrayList<>();
      for (FileStatus file : filesUnder(fs, path)) {
        String name = fs.makeQualified(path).toUri().relativize(file.getPath().toUri()).getPath();
        switch (command[0]) {
          case "list" -> {
            try {
              found.add(describe(fs, name, file));
            } catch (FileNotFoundException gone) {
              // A running agent has published or removed it since the listing.
            }
          }
          case "fetch", "fetch-visible" -> {
            if (command[0].equals("fetch-visible") && name.matches("(.*/)?[._].*")) {
              continue;
            }
            java.nio.file.Path copy = java.nio.file.Path.of(rest[1], name);
            Files.createDirectories(copy.getParent());
            try (InputStream in = fs.open(file.getPath())) {
              Files.copy(in, copy);
            }
          }
          default -> throw new IllegalArgumentException(command[0]);
        }
      }
      return found;
    }
  }

  /** Hidden files are included. A folder that does not exist has none. */
  static List<FileStatus> filesUnder(FileSystem fs, Path folder) throws Exception {
    List<FileStatus> files = new ArrayList<>();
    FileStatus[] entries;
    try {
      entries = fs.listStatus(folder);
    } catch (FileNotFoundException absent) {
      return files;
    }
    for (FileStatus entry : entries) {
      files.addAll(entry.isFile() ? List.of(entry) : filesUnder(fs, entry.getPath()));
    }
    return files;
  }

  static Object describe(DistributedFileSystem fs, String name, FileStatus file) throws Exception {
    List<Integer> replicas = new ArrayList<>();
    var blocks = fs.getClient().getLocatedBlocks(file.getPath().toUri().getPath(), 0, Long.MAX_VALUE);
    if (blocks != null) {
      for (LocatedBlock block : blocks.getLocatedBlocks()) {
        replicas.add(block.isCorrupt() ? 0 : block.getLocations().length);
      }
    }
    return Map.of(
        "name", name,
        "size", file.getLen(),
        "owner", file.getOwner(),
        "replication", file.getReplication(),
        "block_size", file.getBlockSize(),
        "replicas", replicas,
        "is_open", blocks != null && blocks.isUnderConstruction(),
        "is_erasure_coded", file.isErasureCoded());
  }

  static String tool(Supplier<Tool> tool, String[] arguments) throws Exception {
    PrintStream out = System.out;
    PrintStream err = System.err;
    ByteArrayOutputStream said = new ByteArrayOutputStream();
    System.setOut(new PrintStream(said, true));
    System.setErr(System.out);
    try {
      // Made only now, since a tool keeps the streams that it finds.
      if (ToolRunner.run(new HdfsConfiguration(CONF), tool.get(), arguments) != 0) {
        throw new Exception(String.join(" ", arguments) + ": " + said);
      }
      return said.toString(StandardCharsets.UTF_8);
    } finally {
      System.setOut(out);
      System.setErr(err);
    }
  }
}
