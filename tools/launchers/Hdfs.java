import java.io.File;
import org.apache.commons.io.FileUtils;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.ha.HAServiceProtocol.RequestSource;
import org.apache.hadoop.ha.HAServiceProtocol.StateChangeRequestInfo;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.namenode.EditLogFileOutputStream;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;

/** Two name nodes and a data node. A command is the index of the name node to make active. */
final class Hdfs implements Commands {
  private final NameNode[] nameNodes = new NameNode[2];

  public static void main(String[] arguments) {
    Commands.serve(Hdfs::new);
  }

  private Hdfs() throws Exception {
    DefaultMetricsSystem.setMiniClusterMode(true);
    // No test cuts this machine's power, and each change would wait for the disk.
    EditLogFileOutputStream.setShouldSkipFsyncForTesting(true);
    NameNode.format(nameNodeSettings(0));
    FileUtils.copyDirectory(new File("name0"), new File("name1"));
    for (int i = 0; i < nameNodes.length; i++) {
      nameNodes[i] = NameNode.createNameNode(new String[0], nameNodeSettings(i));
    }
    activate(0);
    DataNode dataNode = DataNode.createDataNode(new String[0], settings());
    while (!dataNode.isDatanodeFullyStarted(true) || !hasStorage(0) || !hasStorage(1)) {
      Thread.sleep(20);
    }
  }

  @Override
  public String answer(String[] words) throws Exception {
    activate(Integer.parseInt(words[0]));
    return "null";
  }

  private void activate(int index) throws Exception {
    var request = new StateChangeRequestInfo(RequestSource.REQUEST_BY_USER);
    nameNodes[1 - index].getRpcServer().transitionToStandby(request);
    nameNodes[index].getRpcServer().transitionToActive(request);
  }

  private boolean hasStorage(int index) {
    return nameNodes[index].getNamesystem().getCapacityTotal() > 0;
  }

  private static Configuration settings() {
    Configuration settings = new HdfsConfiguration();
    settings.addResource("server-site.xml");
    return settings;
  }

  private static Configuration nameNodeSettings(int index) {
    Configuration settings = settings();
    settings.set("dfs.ha.namenode.id", "nn" + index);
    settings.set("dfs.namenode.name.dir", new File("name" + index).toURI().toString());
    return settings;
  }
}
