package tutti;

import java.io.*;
import java.util.*;
import java.util.stream.*;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.util.ModelSerializer;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.MultiDataSet;
import org.nd4j.linalg.dataset.api.preprocessor.*;
import org.nd4j.shade.jackson.databind.JsonNode;

/** A MultiLayerNetwork or a ComputationGraph. */
final class Network implements Model {
  private final MultiLayerNetwork stack; // one of these is null
  private final ComputationGraph graph;
  private final List<String> inputs, outputs;
  private final Normalizer<?> normalizer; // null unless it is applied

  /** Takes the model's file if that has a normalizer, and otherwise null. */
  Network(Object model, File normalized, JsonNode normalize) throws IOException {
    stack = model instanceof MultiLayerNetwork ? (MultiLayerNetwork) model : null;
    graph = stack == null ? (ComputationGraph) model : null;
    inputs = stack == null ? graph.getConfiguration().getNetworkInputs() : List.of("input");
    outputs = stack == null ? graph.getConfiguration().getNetworkOutputs() : List.of("output");
    if (normalize.asBoolean() && normalized == null) {
      throw new Refusal("the file has no normalizer to apply");
    }
    normalizer = normalize.asBoolean() ? ModelSerializer.restoreNormalizerFromFile(normalized) : null;
  }

  @Override
  public Map<String, Object> describe() {
    Shapes shapes = stack == null ? new Shapes(graph.getConfiguration()) : new Shapes(stack.getLayerWiseConfigurations());
    return Map.of(
        "inputs", IntStream.range(0, inputs.size()).mapToObj(i -> shapes.input(i, inputs.get(i))).collect(Collectors.toList()),
        "outputs", IntStream.range(0, outputs.size()).mapToObj(i -> shapes.output(i, outputs.get(i))).collect(Collectors.toList()),
        "rows", shapes.keepsRowsApart());
  }

  @Override
  public Map<String, INDArray> run(Map<String, INDArray> given, List<String> wanted) {
    INDArray[] arrays = inputs.stream().map(given::get).toArray(INDArray[]::new);
    if (normalizer instanceof MultiDataNormalization) {
      ((MultiDataNormalization) normalizer).preProcess(new MultiDataSet(arrays, new INDArray[0]));
    } else if (normalizer != null) {
      ((DataNormalization) normalizer).transform(arrays[0]);
    }
    INDArray[] results = stack == null ? graph.output(false, arrays) : new INDArray[] {stack.output(arrays[0], false)};
    if (normalizer instanceof MultiDataNormalization) {
      ((MultiDataNormalization) normalizer).revertLabels(results);
    } else if (normalizer != null && ((DataNormalization) normalizer).isFitLabel()) {
      ((DataNormalization) normalizer).revertLabels(results[0]);
    }
    Map<String, INDArray> named = new HashMap<>();
    for (int i = 0; i < results.length; i++) {
      named.put(outputs.get(i), results[i]);
    }
    return named;
  }
}
