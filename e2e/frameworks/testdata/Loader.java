import java.io.*;
import java.util.function.Function;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;

/** Loads the network beside a file that is none. */
public class Loader implements Function<String, Object> {
  @Override
  public Object apply(String path) {
    try {
      return MultiLayerNetwork.load(new File(path.replace(".json", ".zip")), false);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }
}
