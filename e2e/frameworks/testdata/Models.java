import java.io.File;
import java.util.*;
import org.deeplearning4j.nn.conf.*;
import org.deeplearning4j.nn.conf.graph.MergeVertex;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.*;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.util.ModelSerializer;
import org.nd4j.autodiff.samediff.*;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.dataset.api.preprocessor.NormalizerStandardize;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.shade.jackson.databind.ObjectMapper;

/** Makes and saves Deeplearning4j's and SameDiff's models in a folder, each with its own answers for three rows. */
public class Models {
  static File folder;

  public static void main(String[] args) throws Exception {
    folder = new File(args[0]);
    Nd4j.getRandom().setSeed(1);

    MultiLayerNetwork dense = stack("dense", InputType.feedForward(4), new DenseLayer.Builder().nOut(5).build(), classes());
    INDArray x = numbers(3, 4), scaled = x.dup();
    answers("dense", Map.of("input", x), Map.of("output", dense.output(x)));
    NormalizerStandardize normalizer = new NormalizerStandardize();
    normalizer.fit(new DataSet(numbers(20, 4).mul(3).add(2), numbers(20, 3)));
    dense.save(new File(folder, "normalized.zip"));
    ModelSerializer.addNormalizerToModel(new File(folder, "normalized.zip"), normalizer);
    normalizer.transform(scaled);
    answers("normalized", Map.of("input", x), Map.of("output", dense.output(scaled)));

    NormalizerStandardize labelled = new NormalizerStandardize();
    labelled.fitLabel(true);
    labelled.fit(new DataSet(numbers(20, 4), numbers(20, 3).mul(2).add(1)));
    dense.save(new File(folder, "labelled.zip"));
    ModelSerializer.addNormalizerToModel(new File(folder, "labelled.zip"), labelled);
    labelled.transform(scaled = x.dup());
    INDArray predicted = dense.output(scaled);
    labelled.revertLabels(predicted);
    answers("labelled", Map.of("input", x), Map.of("output", predicted));

    for (String name : List.of("image", "flat")) {
      InputType type = name.equals("flat") ? InputType.convolutionalFlat(6, 5, 2) : InputType.convolutional(6, 5, 2);
      MultiLayerNetwork image = stack("dl4j-" + name, type, new ConvolutionLayer.Builder(3, 3).nOut(2).build(), new BatchNormalization(), classes());
      x = numbers(3, 2, 6, 5);
      answers("dl4j-" + name, Map.of("input", x), Map.of("output", image.output(x)));
    }

    MultiLayerNetwork series = stack("series", InputType.recurrent(2), new LSTM.Builder().nOut(4).build(), new RnnOutputLayer.Builder().nOut(3).build());
    x = numbers(3, 2, 5);
    answers("series", Map.of("input", x), Map.of("output", series.output(x)));

    ComputationGraph graph = new ComputationGraph(new NeuralNetConfiguration.Builder().seed(1).graphBuilder()
        .addInputs("left", "right").setInputTypes(InputType.feedForward(2), InputType.feedForward(2))
        .addLayer("l", new DenseLayer.Builder().nOut(3).build(), "left")
        .addLayer("r", new DenseLayer.Builder().nOut(3).build(), "right")
        .addVertex("both", new MergeVertex(), "l", "r")
        .addLayer("main", classes(), "both").addLayer("aside", classes(), "r")
        .setOutputs("main", "aside").build());
    graph.init();
    graph.save(new File(folder, "graph.zip"));
    INDArray left = numbers(3, 2), right = numbers(3, 2);
    INDArray[] results = graph.output(left, right);
    answers("graph", Map.of("left", left, "right", right), Map.of("main", results[0], "aside", results[1]));

    SameDiff sd = SameDiff.create();
    SDVariable logits = sd.placeHolder("x", DataType.FLOAT, -1, 4).mmul(sd.var("w", numbers(4, 3))).add("logits", sd.var("b", numbers(3)));
    sd.argmax("best", sd.nn.softmax("probabilities", logits), 1);
    sd.loss.softmaxCrossEntropy("loss", sd.placeHolder("labels", DataType.FLOAT, -1, 3), logits, null);
    sd.asFlatFile(new File(folder, "softmax.fb"));
    x = numbers(3, 4);
    answers("softmax", Map.of("x", x), sd.output(Map.of("x", x), "probabilities", "best"));
  }

  static INDArray numbers(long... shape) {
    return Nd4j.randn(DataType.FLOAT, shape);
  }

  static Layer classes() {
    return new OutputLayer.Builder().nOut(3).activation(Activation.SOFTMAX).build();
  }

  static MultiLayerNetwork stack(String name, InputType type, Layer... layers) throws Exception {
    MultiLayerNetwork network = new MultiLayerNetwork(new NeuralNetConfiguration.Builder().seed(1).list(layers).setInputType(type).build());
    network.init();
    network.save(new File(folder, name + ".zip"));
    return network;
  }

  static void answers(String name, Map<String, INDArray> inputs, Map<String, INDArray> outputs) throws Exception {
    new ObjectMapper().writeValue(new File(folder, name + ".json"), Map.of("inputs", plain(inputs), "outputs", plain(outputs)));
  }

  static Map<String, Object> plain(Map<String, INDArray> arrays) {
    Map<String, Object> lists = new TreeMap<>();
    arrays.forEach((name, array) -> lists.put(name, nested(array)));
    return lists;
  }

  static Object nested(INDArray array, long... at) {
    if (at.length == array.rank()) {
      return array.dataType().isIntType() ? (Object) array.getLong(at) : (Object) array.getDouble(at);
    }
    List<Object> items = new ArrayList<>();
    long[] inner = Arrays.copyOf(at, at.length + 1);
    for (; inner[at.length] < array.size(at.length); inner[at.length]++) {
      items.add(nested(array, inner));
    }
    return items;
  }
}
