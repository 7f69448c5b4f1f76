package tutti;

import java.util.*;
import java.util.function.Function;
import java.util.stream.Collectors;
import org.deeplearning4j.nn.conf.*;
import org.deeplearning4j.nn.conf.graph.*;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.*;
import org.deeplearning4j.nn.conf.layers.misc.FrozenLayer;
import org.deeplearning4j.nn.conf.layers.recurrent.*;
import org.deeplearning4j.nn.conf.layers.wrapper.BaseWrapperLayer;
import org.deeplearning4j.nn.conf.preprocessor.*;
import org.nd4j.linalg.api.buffer.DataType;

/**
 * Works out a network's shapes, which its file does not have. An input's comes from the layer that reads it. The
 * outputs' come from the library's own inference, for two sizes of whatever is open.
 */
final class Shapes {
  private static final long SMALL = 512, LARGE = 1024;
  /** The library's own layers and vertices that work along the first axis, or run a user's code. */
  private static final Set<String> MIXING = Set.of("StackVertex", "UnstackVertex", "ReshapeVertex", "PreprocessorVertex", "SpaceToBatchLayer");

  private final DataType type;
  private final List<Object> parts = new ArrayList<>(); // layers, vertices and preprocessors
  private final List<LayerVertex> readers = new ArrayList<>(); // for each input, or null
  private final Function<InputType[], List<InputType>> infer;

  Shapes(MultiLayerConfiguration stack) {
    type = stack.getDataType();
    stack.getConfs().forEach(conf -> parts.add(conf.getLayer()));
    parts.addAll(stack.getInputPreProcessors().values());
    readers.add(new LayerVertex(stack.getConf(0), stack.getInputPreProcess(0)));
    infer = inputs -> List.of(stack.clone().getLayerActivationTypes(inputs[0]).get(stack.getConfs().size() - 1));
  }

  Shapes(ComputationGraphConfiguration graph) {
    type = graph.getDataType();
    for (GraphVertex vertex : graph.getVertices().values()) {
      parts.add(vertex instanceof LayerVertex ? ((LayerVertex) vertex).getLayerConf().getLayer() : vertex);
      if (vertex instanceof LayerVertex && ((LayerVertex) vertex).getPreProcessor() != null) {
        parts.add(((LayerVertex) vertex).getPreProcessor());
      }
    }
    for (String input : graph.getNetworkInputs()) {
      readers.add((LayerVertex) graph.getVertices().entrySet().stream()
          .filter(entry -> entry.getValue() instanceof LayerVertex && graph.getVertexInputs().get(entry.getKey()).equals(List.of(input)))
          .map(Map.Entry::getValue).findFirst().orElse(null));
    }
    infer = inputs -> graph.getNetworkOutputs().stream().map(graph.clone().getLayerActivationTypes(false, inputs)::get).collect(Collectors.toList());
  }

  boolean keepsRowsApart() {
    return parts.stream().map(part -> (part instanceof Layer ? unwrap((Layer) part) : part).getClass())
        .allMatch(kind -> kind.getName().startsWith("org.deeplearning4j.nn.conf.") && !MIXING.contains(kind.getSimpleName()));
  }

  Map<String, Object> input(int index, String name) {
    LayerVertex reader = readers.get(index);
    Map<String, Object> described = Model.tensor(name, type, Model.common(shapeOf(typeOf(reader, SMALL)), shapeOf(typeOf(reader, LARGE))));
    if (reader != null && reader.getPreProcessor() instanceof FeedForwardToCnnPreProcessor) {
      FeedForwardToCnnPreProcessor flat = (FeedForwardToCnnPreProcessor) reader.getPreProcessor();
      described.put("unflattened", new long[] {-1, flat.getNumChannels(), flat.getInputHeight(), flat.getInputWidth()});
    }
    return described;
  }

  Map<String, Object> output(int index, String name) {
    return Model.tensor(name, type, Model.common(outputShape(index, SMALL), outputShape(index, LARGE)));
  }

  private long[] outputShape(int index, long open) {
    try {
      return shapeOf(infer.apply(readers.stream().map(reader -> typeOf(reader, open)).toArray(InputType[]::new)).get(index));
    } catch (RuntimeException notForThisSize) {
      return null;
    }
  }

  private static long[] shapeOf(InputType type) {
    return type == null ? null : type.getShape(true);
  }

  /** Returns what a layer takes, with some size for the axes that it leaves open, or null if it does not say. */
  private static InputType typeOf(LayerVertex reader, long open) {
    if (reader == null) {
      return null;
    }
    InputPreProcessor before = reader.getPreProcessor();
    Layer layer = unwrap(reader.getLayerConf().getLayer());
    long size = layer instanceof FeedForwardLayer ? ((FeedForwardLayer) layer).getNIn() : 0;
    if (before instanceof FeedForwardToCnnPreProcessor) {
      FeedForwardToCnnPreProcessor flat = (FeedForwardToCnnPreProcessor) before;
      return InputType.feedForward(flat.getNumChannels() * flat.getInputHeight() * flat.getInputWidth());
    } else if (before instanceof CnnToFeedForwardPreProcessor) {
      CnnToFeedForwardPreProcessor image = (CnnToFeedForwardPreProcessor) before;
      return InputType.convolutional(image.getInputHeight(), image.getInputWidth(), image.getNumChannels(), image.getFormat());
    } else if (before != null || size <= 0) {
      return null;
    } else if (layer instanceof EmbeddingSequenceLayer) {
      return InputType.feedForward(open);
    } else if (layer instanceof EmbeddingLayer) {
      return InputType.feedForward(1);
    } else if (layer instanceof BaseRecurrentLayer) {
      return InputType.recurrent(size, open, ((BaseRecurrentLayer) layer).getRnnDataFormat());
    } else if (layer instanceof Convolution1DLayer) {
      return InputType.recurrent(size, open, ((Convolution1DLayer) layer).getRnnDataFormat());
    } else if (layer instanceof Convolution3D) {
      return InputType.convolutional3D(((Convolution3D) layer).getDataFormat(), open, open, open, size);
    } else if (layer instanceof ConvolutionLayer && !(layer instanceof Deconvolution3D)) {
      return InputType.convolutional(open, open, size, ((ConvolutionLayer) layer).getCnn2dDataFormat());
    }
    boolean dense = layer instanceof DenseLayer || layer instanceof OutputLayer || layer instanceof BasePretrainNetwork;
    return dense && !(reader.getLayerConf().getLayer() instanceof TimeDistributed) ? InputType.feedForward(size) : null;
  }

  private static Layer unwrap(Layer layer) {
    if (layer instanceof BaseWrapperLayer) {
      return unwrap(((BaseWrapperLayer) layer).getUnderlying());
    } else if (layer instanceof FrozenLayer) {
      return unwrap(((FrozenLayer) layer).getLayer());
    }
    return layer instanceof Bidirectional ? unwrap(((Bidirectional) layer).getFwd()) : layer;
  }
}
