package tutti;

import java.io.*;
import java.util.*;
import java.util.function.Function;
import java.util.zip.*;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.util.ModelSerializer;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.shade.jackson.databind.JsonNode;

/** A loaded model. */
interface Model {
  /** Returns what the Go type description holds. */
  Map<String, Object> describe();

  /** Returns at least the wanted outputs. */
  Map<String, INDArray> run(Map<String, INDArray> inputs, List<String> wanted);

  /** Why a model does not load, in words that need no type. */
  final class Refusal extends RuntimeException {
    Refusal(String message) {
      super(message);
    }
  }

  /** Describes a tensor. Its shape is null if even the number of axes is open. */
  static Map<String, Object> tensor(String name, DataType type, long[] shape) {
    Map<String, Object> described = new HashMap<>(Map.of("name", name, "dtype", Link.nameOf(type)));
    described.put("shape", shape);
    return described;
  }

  /** Returns the shape that covers two others, or null. */
  static long[] common(long[] a, long[] b) {
    if (a == null || b == null || a.length != b.length) {
      return null;
    }
    long[] shape = a.clone();
    Arrays.setAll(shape, axis -> a[axis] == b[axis] ? a[axis] : -1);
    return shape;
  }

  static Model load(String path, JsonNode args) throws Exception {
    File file = new File(path);
    String loader = args.path("loader").asText();
    Object loaded = loader.isEmpty() ? restore(file) : construct(loader).apply(path);
    if (loaded instanceof SameDiff) {
      if (args.path("normalize").asBoolean()) {
        throw new Refusal("a SameDiff graph has no normalizer");
      }
      return new Graph((SameDiff) loaded, args.path("outputs").asText());
    }
    if (loaded instanceof MultiLayerNetwork || loaded instanceof ComputationGraph) {
      return new Network(loaded, entry(file, "normalizer.bin") == null ? null : file, args.path("normalize"));
    }
    throw new Refusal(loader + " gave no MultiLayerNetwork, ComputationGraph or SameDiff");
  }

  @SuppressWarnings("unchecked")
  private static Function<String, Object> construct(String loader) {
    try {
      return (Function<String, Object>) Class.forName(loader).getConstructor().newInstance();
    } catch (ClassNotFoundException error) {
      throw new Refusal("the class " + loader + " is not on the classpath");
    } catch (ReflectiveOperationException | ClassCastException error) {
      throw new Refusal(loader + " must be a public Function<String, Object> that takes no arguments: " + Worker.cause(error));
    }
  }

  private static Object restore(File file) throws IOException {
    byte[] configuration = entry(file, "configuration.json");
    if (configuration != null) {
      return Link.JSON.readTree(configuration).has("vertices")
          ? ModelSerializer.restoreComputationGraph(file, false)
          : ModelSerializer.restoreMultiLayerNetwork(file, false);
    }
    try {
      return SameDiff.load(file, false);
    } catch (RuntimeException | OutOfMemoryError error) {
      throw new Refusal(file.getName() + " is no Deeplearning4j .zip or SameDiff .fb, or it is cut short (" + Worker.cause(error) + ")");
    }
  }

  /** Returns null if the file is no zip, or lacks the entry. */
  private static byte[] entry(File file, String name) {
    try (ZipFile zip = new ZipFile(file)) {
      ZipEntry entry = zip.getEntry(name);
      return entry == null ? null : zip.getInputStream(entry).readAllBytes();
    } catch (IOException noZip) {
      return null;
    }
  }
}
