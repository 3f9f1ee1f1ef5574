import java.net.InetSocketAddress;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.conf.HiveConf.ConfVars;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.IHMSHandler;
import org.apache.hadoop.hive.metastore.MetaStoreUtils;
import org.apache.hadoop.hive.metastore.RetryingHMSHandler;
import org.apache.hadoop.hive.metastore.TUGIBasedProcessor;
import org.apache.hadoop.hive.metastore.api.ThriftHiveMetastore;
import org.apache.hadoop.hive.shims.ShimLoader;
import org.apache.hadoop.hive.thrift.TUGIContainingTransport;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;

/** Serves Hive 2's own handler as its main does, which can only listen on every interface. */
final class Hive2 {
  public static void main(String[] arguments) {
    Commands.serve(Hive2::start);
  }

  private static Commands start() throws Exception {
    var settings = new HiveConf(HiveMetaStore.HMSHandler.class);
    int port = settings.getIntVar(ConfVars.METASTORE_SERVER_PORT);
    var socket = new TServerSocket(new InetSocketAddress("127.0.0.1", port));
    var server = new TThreadPoolServer.Args(socket);
    var sasl =
        settings.getBoolVar(ConfVars.METASTORE_USE_THRIFT_SASL)
            ? ShimLoader.getHadoopThriftAuthBridge()
                .createServer(
                    settings.getVar(ConfVars.METASTORE_KERBEROS_KEYTAB_FILE),
                    settings.getVar(ConfVars.METASTORE_KERBEROS_PRINCIPAL))
            : null;
    IHMSHandler handler =
        RetryingHMSHandler.getProxy(
            settings, new HiveMetaStore.HMSHandler("test", settings, false), false);
    if (sasl == null) {
      server.transportFactory(new TUGIContainingTransport.Factory());
      server.processor(new TUGIBasedProcessor<>(handler));
    } else {
      var properties = MetaStoreUtils.getMetaStoreSaslProperties(settings);
      server.transportFactory(sasl.createTransportFactory(properties));
      server.processor(sasl.wrapProcessor(new ThriftHiveMetastore.Processor<>(handler)));
    }
    new Thread(new TThreadPoolServer(server)::serve).start();
    return new Catalog(handler);
  }
}
