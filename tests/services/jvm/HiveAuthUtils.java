package org.apache.hadoop.hive.common.auth;

import java.net.InetSocketAddress;
import org.apache.thrift.transport.TServerSocket;
import org.apache.thrift.transport.TTransportException;

/** Hive 2.3 has no setting for its address, so this stands in for the class that opens its socket. */
public class HiveAuthUtils {
  public static TServerSocket getServerSocket(String host, int port) throws TTransportException {
    return new TServerSocket(new InetSocketAddress("127.0.0.1", port));
  }
}
