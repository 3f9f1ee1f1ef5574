import java.net.ConnectException;
import java.net.Socket;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hive.metastore.HMSHandler;
import org.apache.hadoop.hive.metastore.HMSHandlerProxyFactory;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.conf.MetastoreConf;
import org.apache.hadoop.hive.metastore.conf.MetastoreConf.ConfVars;
import org.apache.hadoop.hive.metastore.security.HadoopThriftAuthBridge;

/** Hive 4's own server, without its background tasks. */
final class Hive4 {
  public static void main(String[] arguments) {
    Commands.serve(Hive4::start);
  }

  private static Commands start() throws Exception {
    Configuration settings = MetastoreConf.newMetastoreConf();
    int port = MetastoreConf.getIntVar(settings, ConfVars.SERVER_PORT);
    new Thread(() -> serve(port, settings)).start();
    while (true) {
      try {
        new Socket("127.0.0.1", port).close();
        var handler = new HMSHandler("test", settings);
        return new Catalog(HMSHandlerProxyFactory.getProxy(settings, handler, true));
      } catch (ConnectException notYet) {
        Thread.sleep(50);
      }
    }
  }

  private static void serve(int port, Configuration settings) {
    try {
      HiveMetaStore.startMetaStore(port, HadoopThriftAuthBridge.getBridge(), settings);
    } catch (Throwable error) {
      error.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
  }
}
