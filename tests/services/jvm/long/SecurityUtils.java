package org.apache.hadoop.hive.metastore.utils;

import java.io.IOException;
import org.apache.hadoop.hive.common.auth.HiveAuthUtils;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.thrift.transport.TServerSocket;
import org.apache.thrift.transport.TTransportException;

/** As {@link HiveAuthUtils}, for Hive 3 without Kerberos. */
public class SecurityUtils {
  public static TServerSocket getServerSocket(String host, int port) throws TTransportException {
    return HiveAuthUtils.getServerSocket(host, port);
  }

  public static UserGroupInformation getUGI() throws IOException {
    return UserGroupInformation.getCurrentUser();
  }

  public static String getUser() throws IOException {
    return getUGI().getUserName();
  }
}
